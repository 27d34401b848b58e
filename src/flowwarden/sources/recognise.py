"""What kind of input some files are, by their contents. For captures, Polars is not imported."""

import re
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from flowwarden.errors import InputError, noting
from flowwarden.io.files import Inputs, expand, series_of
from flowwarden.io.progress import log
from flowwarden.io.streams import HEAD_BYTES, heads, is_pipe, name_of
from flowwarden.packets.magic import is_capture
from flowwarden.records import NO_ROWS, RowKind, Summary
from flowwarden.sources.pcap.evidence_files import is_evidence
from flowwarden.sources.source import Source
from flowwarden.text import counted

if TYPE_CHECKING:
    from flowwarden.sources.logs.log_layout import LogLayout, Unfit
    from flowwarden.sources.logs.logset import LogSet
    from flowwarden.sources.pcap.capture_source import CaptureSource

Kind = Literal["capture", "log", "table"]
MAX_NAMED = 8
_CAPTURE_NAME = re.compile(r"(?i)\.(pcap|pcapng|cap)[\d._-]*(\.(gz|bz2|xz|zst))?$")
_ADDRESS = rb"(?:\b\d{1,3}(?:\.\d{1,3}){3}\b|[0-9a-f]{4}:[0-9a-f]{0,4}:)"
_MAY_BE_LOG = re.compile(rb"\A(?:PAR1|\x0c\xa5|\xa5\x0c)|event_type|: Received P|" + _ADDRESS)
_TWO_ADDRESSES = re.compile(_ADDRESS + rb".{1,200}?" + _ADDRESS + rb".*")


@dataclass
class Found:
    """The files of one kind among the inputs."""

    kind: Kind
    paths: list[Path]
    passed_over: list[Path] = field(default_factory=list)  # They hold no traffic.
    layouts: "dict[Path, LogLayout]" = field(default_factory=dict)  # also of logs beside captures
    refusal: str = ""  # why these are not network traffic that can be read
    is_empty: bool = False
    faults: list[str] | None = None  # as given to `recognise`

    def source(
        self,
        bodies: bool = False,
        rows: Set[RowKind] = NO_ROWS,
        read_logs: "Callable[[Found], LogSet] | None" = None,
    ) -> Source:
        """All of it as one site's traffic. `read_logs` may spread the reading over workers."""
        sources: list[Source] = []
        if self.kind == "capture":
            sources.append(replace(self, layouts={}).captures(bodies, rows))
        for part in self._by_writer():
            logs = (read_logs or Found.logs)(part)
            from flowwarden.sources.logs.log_source import LogSource

            sources.append(LogSource(logs, rows))
        if len(sources) == 1:
            return sources[0]
        from flowwarden.sources.several_sources import SeveralSources

        return SeveralSources(sources)

    def _by_writer(self) -> list["Found"]:
        """The logs of each program, since two may tell of the same traffic. Brokers' come last."""
        writers: dict[tuple[bool, str], dict[Path, LogLayout]] = {}
        for path, layout in self.layouts.items():
            writer = bool(layout.format.sees), layout.format.name.split()[0]
            writers.setdefault(writer, {})[path] = layout
        if self.kind != "capture" and len(writers) < 2:
            return [self]
        parts = [
            Found("log", list(layouts), layouts=layouts, faults=self.faults)
            for _, layouts in sorted(writers.items())
        ]
        if self.kind != "capture":
            parts[0].passed_over = self.passed_over
        return parts

    def captures(self, bodies: bool = False, rows: Set[RowKind] = NO_ROWS) -> "CaptureSource":
        from flowwarden.sources.pcap.capture_source import CaptureSource

        return self.told(CaptureSource(self.paths, bodies, rows=rows, faults=self.faults))

    def told(self, source: "CaptureSource") -> "CaptureSource":
        """For a reader of the captures alone: it, and the user, are told what is left out."""
        source.summary.unread += map(log_among_captures, self.layouts)
        for sentence in self._notes():
            log.info("%s", sentence)
        return source

    def logs(self) -> "LogSet":
        from flowwarden.sources.logs.logset import LogSet

        if self.refusal:
            raise InputError(self.refusal)
        return LogSet(self.layouts, Summary("record", notes=self._notes()), self.faults)

    def _notes(self) -> list[str]:
        if not (names := [path.name for path in self.passed_over]):
            return []
        listed = ", ".join(names[:MAX_NAMED]) + (", ..." if len(names) > MAX_NAMED else "")
        return [f"Read only the {self.kind}s; passed over {counted(len(names), 'file')}: {listed}."]


def input_kind(paths: Inputs) -> Kind:
    """Whatever is neither a capture nor a log is left to be read as a table."""
    return recognise(paths).kind


def open_source(paths: Inputs) -> Source:
    """Finished captures or logs, in time order."""
    return recognise(paths).source()


def recognise(
    inputs: Inputs, faults: list[str] | None = None, timezone: str | None = None
) -> Found:
    """Captures come before logs, and logs before tables.

    A file among them that is damaged or cannot be opened is refused; or, if `faults` is given, it
    is added to them and the others are read. `timezone` is for times that name none.
    """
    captures, others = list[Path](), list[Path]()
    for path in expand(inputs, faults):
        with noting(faults):
            (captures if is_capture_file(path) else others).append(path)
    if not (captures or others):
        raise InputError((faults or [])[0])
    if (own := set(filter(is_evidence, captures))) and (own != set(captures) or logs_among(others)):
        log.info("Passed over %s of flowwarden's own evidence.", counted(len(own), "file"))
        captures = [path for path in captures if path not in own]
    found = _as_captures(captures, others, faults) if captures else _as_logs(others, faults)
    found.layouts = {path: replace(one, timezone=timezone) for path, one in found.layouts.items()}
    found.faults, series = faults, {series_of(path.name) for path in found.paths}
    for path in list(found.passed_over):
        with noting(faults):
            if is_damaged_member(path, series):
                found.passed_over.remove(path)
                raise damaged_member(path)
    return found


def is_capture_file(path: Path) -> bool:
    return is_capture(next((head for head in heads(path) if len(head) >= 4), b""))


def is_damaged_member(path: Path, series: set[str]) -> bool:
    """Whether a file that is no capture and no known log seems meant to be one of these series."""
    head = next(heads(path))
    if len(head) < 4 or re.match(rb"#separator|\{\s*.(ts|_path)\b", head):
        return False  # It has only just been begun, as by `tcpdump -G`; or is another Zeek log.
    if _CAPTURE_NAME.search(path.name) or series_of(path.name) in series:
        return True
    ending = series_of("".join(Path(path.name).suffixes))
    has_records = b"\0" in head or 2 * len(_TWO_ADDRESSES.findall(head)) > head.count(b"\n")
    return bool(ending) and has_records and any(name.endswith(ending) for name in series)


def damaged_member(path: Path) -> InputError:
    what = "a capture" if _CAPTURE_NAME.search(path.name) else "the other inputs"
    return InputError(f"{path}: is named like {what} but cannot be read as one; mend or remove it")


def _as_captures(captures: list[Path], others: list[Path], faults: list[str] | None) -> Found:
    logs = logs_among(others)
    if logs and not any(map(_has_packets, captures)):
        return _as_logs(others, None)
    passed_over = [path for path in others if path not in logs]
    found = Found("capture", captures, passed_over)
    with noting(faults):
        beside = _as_logs(logs, faults) if logs else found
        if beside.refusal:
            raise InputError(beside.refusal)
        found.layouts = beside.layouts
    return found


def logs_among(paths: list[Path]) -> list[Path]:
    layouts = _layouts([path for path in paths if _MAY_BE_LOG.search(next(heads(path)))])
    return [path for path, layout in layouts.items() if layout.holds_traffic]


def log_among_captures(path: Path) -> str:
    return f"{path}: is a log among captures; give it in a run of its own"


def _has_packets(path: Path) -> bool:
    from flowwarden.sources.pcap.frame_parser import Parser

    head = next(heads(path))
    return is_pipe(path) or len(head) == HEAD_BYTES or any(Parser(str(path)).push(head))


def _layouts(paths: list[Path]) -> "dict[Path, LogLayout | Unfit]":
    if not paths:
        return {}
    from flowwarden.sources.logs.log_layout import layout_of

    return {path: layout_of(path) for path in paths}


def _as_logs(paths: list[Path], faults: list[str] | None) -> Found:
    from flowwarden.sources.logs.log_layout import EMPTY, LogLayout

    found = _layouts(paths)
    layouts = {path: layout for path, layout in found.items() if isinstance(layout, LogLayout)}
    unfit = {path: why for path, why in found.items() if not isinstance(why, LogLayout)}
    faulty = [path for path, why in unfit.items() if why.holds_traffic]
    if layouts and (faults is not None or not faulty):
        if faults is not None:
            faults += [f"{path}: {unfit.pop(path).reason}" for path in faulty]
        return Found("log", list(layouts), list(unfit), layouts=layouts)
    path = (faulty or sorted(unfit, key=lambda path: not unfit[path].is_log))[0]
    kind: Kind = "log" if layouts or unfit[path].is_log else "table"
    refusal = f"{name_of(path)}: {unfit[path].reason}"
    return Found(kind, paths, refusal=refusal, is_empty=unfit[path] is EMPTY)
