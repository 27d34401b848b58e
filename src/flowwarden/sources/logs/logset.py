"""The logs among some files."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Literal, Self

from flowwarden.errors import InputError, noting
from flowwarden.io.streams import UNREADABLE, heads, is_pipe, name_of, open_input
from flowwarden.records import Summary
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.line_blocks import BLOCK_BYTES, whole_records
from flowwarden.sources.logs.log_layout import LogLayout
from flowwarden.sources.logs.log_reader import DAMAGED, FOREIGN, LogReader, note
from flowwarden.sources.logs.mosquitto import MOSQUITTO
from flowwarden.text import first_few

GROUP_BYTES = 1 << 20  # as stored


class LogSet:
    """Finished logs, to be read once. Given `faults`, one that is refused is added to them."""

    def __init__(
        self, layouts: dict[Path, LogLayout], summary: Summary, faults: list[str] | None = None
    ) -> None:
        self.layouts, self.summary, self.faults = layouts, summary, faults
        self.formats = [layout.format for layout in layouts.values()]

    @property
    def name(self) -> str:
        return first_few([name_of(path) for path in self.layouts], 1)

    def keeping(self, what: Literal["flows", "messages"]) -> Self:
        """Leave out the logs that cannot hold these."""
        kept = {path: found for path, found in self.layouts.items() if getattr(found.format, what)}
        if not kept:
            others = "Zeek's conn.log" if what == "flows" else "a capture, EVE or Zeek's mqtt logs"
            words = "flows" if what == "flows" else "MQTT messages"
            raise InputError(f"{self.name}: holds no {words}; give {others}")
        if what == "flows":  # The logs that name them come first.
            naming = {p: one for p, one in self.layouts.items() if one.has_only_events}
            kept = naming | kept
        self.layouts = kept
        return self

    def _groups(self, sizes: dict[Path, int]) -> Iterator[tuple[LogLayout, list[Path]]]:
        """Runs of small files with one layout. A bucket of VPC logs holds thousands."""
        for layout, run in groupby(sorted(self.layouts, key=self._rank), self.layouts.__getitem__):
            paths, size = list[Path](), 0
            for path in run:
                if paths and size + sizes[path] > GROUP_BYTES:
                    yield layout, paths
                    paths, size = [], 0
                paths.append(path)
                size += sizes[path] or GROUP_BYTES
            yield layout, paths

    def _rank(self, path: Path) -> int:
        """Mosquitto's lines mean something only in their order, and a rotation splits a second."""
        layout = self.layouts[path]
        if layout.format == MOSQUITTO and len(self.layouts) > 1 and not is_pipe(path):
            with suppress(InputError, *UNREADABLE):  # Reading it will say so.
                head, reader = next(heads(path)), LogReader(path, layout, Summary("record"))
                for part in reader.parse(head[: whole_records(head, layout.record_end)]):
                    if part.events is not None and part.events.height:
                        return int(part.events["start"][0])
        return 0

    def _each(self, paths: list[Path], layout: LogLayout) -> Iterator[Records]:
        for path in paths:
            with noting(self.faults):
                yield from LogReader(path, layout, self.summary).read()

    def _together(self, paths: list[Path], layout: LogLayout) -> list[Records]:
        """As one block, which is much quicker; nothing if a file needs attention of its own."""
        is_plain = layout.form in ("text", "json") and not layout.wrappers
        if len(paths) == 1 or not is_plain or any(map(is_pipe, paths)):
            return []
        parts, room, trial = list[bytes](), 2 * BLOCK_BYTES, Summary("record")
        try:
            for path in paths:
                with open_input(path) as stream:
                    data = stream.read(room)
                if (room := room - len(data)) <= 0 or not data.endswith(b"\n"):
                    return []
                parts.append(data.split(b"\n", layout.lines_above)[-1])
            records = list(
                LogReader(paths[0], layout, trial, layout.lines_above).parse(b"".join(parts))
            )
        except UNREADABLE:
            return []
        if trial.skipped[DAMAGED] or trial.skipped[FOREIGN]:
            return []
        self.summary.read += trial.read
        self.summary.skipped += trial.skipped
        for sentence in trial.notes:
            note(self.summary, sentence)
        return records

    def read(self) -> Iterator[Records]:
        sizes = {path: 0 if is_pipe(path) else path.stat().st_size for path in self.layouts}
        total, done = sum(sizes.values()), 0
        for layout, paths in self._groups(sizes):
            yield from self._together(paths, layout) or self._each(paths, layout)
            done += sum(sizes[path] for path in paths)
            self.summary.share_done = done / total if total and len(sizes) > 1 else None

    def records(self) -> Iterator[Records]:
        """As `read`, but logs that hold nothing of use are refused."""
        yield from self.read()
        skipped = +self.summary.skipped
        if skipped and skipped.total() >= self.summary.read and not self.faults:
            raise InputError(
                f"{self.name}: holds no flows or messages, only {' and '.join(skipped)}"
            )
