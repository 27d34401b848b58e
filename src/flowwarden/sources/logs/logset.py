"""The logs among some files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self

from flowwarden.errors import InputError
from flowwarden.records import Summary
from flowwarden.sources.logs.layout import Layout
from flowwarden.sources.logs.reader import LogReader, Records
from flowwarden.streams import is_pipe, name_of


class LogSet:
    """Finished logs, to be read once."""

    def __init__(self, layouts: dict[Path, Layout], notes: list[str]) -> None:
        self.layouts = layouts
        self.summary = Summary("record", notes=notes)
        self.formats = [layout.format for layout in layouts.values()]

    @property
    def name(self) -> str:
        first, *others = map(name_of, self.layouts)
        return first + (f" and {len(others):,} more" if others else "")

    def keeping(self, what: Literal["flows", "messages"]) -> Self:
        """Leave out the logs that cannot hold these."""
        kept = {path: found for path, found in self.layouts.items() if getattr(found.format, what)}
        if not kept:
            others = "Zeek's conn.log" if what == "flows" else "a capture, EVE or Zeek's mqtt logs"
            words = "flows" if what == "flows" else "MQTT messages"
            raise InputError(f"{self.name}: holds no {words}; give {others}")
        self.layouts = kept
        return self

    def records(self) -> Iterator[Records]:
        sizes = {path: 0 if is_pipe(path) else path.stat().st_size for path in self.layouts}
        total, done = sum(sizes.values()), 0
        for path, layout in self.layouts.items():
            yield from LogReader(path, layout, self.summary).read()
            done += sizes[path]
            self.summary.share_done = done / total if total and len(sizes) > 1 else None
        skipped = +self.summary.skipped
        if skipped and skipped.total() >= self.summary.read:
            raise InputError(
                f"{self.name}: holds no flows or messages, only {' and '.join(skipped)}"
            )
