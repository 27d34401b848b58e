"""A source that never ends: a growing log or capture, a folder of rotating ones, or a pipe."""

import re
from collections.abc import Callable, Iterator, Set
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, cast

from flowwarden.errors import InputError, noting
from flowwarden.io.files import STDIN, PathLike
from flowwarden.io.progress import log
from flowwarden.io.streams import HEAD_BYTES, heads, is_pipe, name_of
from flowwarden.records import NO_ROWS, Batch, RowKind, Sight, SourceInfo, Summary
from flowwarden.sources.following.rotation import FolderWatcher
from flowwarden.sources.following.tails import POLL_SECONDS
from flowwarden.sources.recognise import recognise

if TYPE_CHECKING:
    from flowwarden.packets.engine import Engine
    from flowwarden.sources.following.followed_captures import FollowedCaptures
    from flowwarden.sources.following.followed_logs import FollowedLogs

POSITION_VERSION = 2


class Follow:
    """Reads what is there, and then each new record once.

    If nothing is there yet to tell the kind of input by, the constructor waits, until `stop`.
    `batches` yields several times a second, until `stop` or the end of a pipe.
    """

    def __init__(
        self,
        path: PathLike,
        position: dict[str, Any] | None = None,
        bodies: bool = False,
        stop: Event | None = None,
        timezone: str | None = None,
        rows: Set[RowKind] = NO_ROWS,
    ) -> None:
        self.path = Path(path) if Path(path) == STDIN else Path(path).expanduser().absolute()
        self.info, self.summary = SourceInfo("log"), Summary("record")
        self.engine: Engine | None = None  # of captures
        self._stop, self._rows = stop or Event(), rows
        self._followed: FollowedCaptures | FollowedLogs | None = None
        saved = self._usable(position or {})
        self.is_resumed = bool(saved)
        if not (saved or self.path == STDIN or self.path.exists()):
            raise InputError(f"{path}: no such file or folder")
        if saved:
            self.info = SourceInfo(
                **saved["info"] | {"sees": frozenset(map(Sight, saved["info"]["sees"]))}
            )
        if self._holds_captures(saved):
            self._follow_captures(saved, bodies)
        else:
            self._follow_logs(saved, bodies, timezone)

    def batches(self) -> Iterator[Batch]:
        if self._followed:
            yield from self._followed.batches(self._stop)

    def take_turns(self) -> Callable[[], bool]:
        """For a log among several sources: `batches` no longer waits when it has nothing.

        Returns a test of whether the log is still catching up with what was already written.
        """
        logs = self._followed
        if self.engine or not logs:
            return lambda: False
        logs = cast("FollowedLogs", logs)
        logs.pause = 0
        return lambda: logs.is_catching_up

    def is_at_rest(self) -> bool:
        """Whether `position` may be asked for now, as it may several times a second."""
        return not self._followed or self._followed.is_at_rest

    def position(self) -> dict[str, Any]:
        """JSON from which another `Follow` goes on just after the last batch given."""
        if not self._followed:
            return {}
        info = vars(self.info) | {"sees": sorted(self.info.sees)}
        about = {"version": POSITION_VERSION, "path": str(self.path), "info": info}
        return about | self._followed.position()

    def _usable(self, position: dict[str, Any]) -> dict[str, Any]:
        if position.get("version", POSITION_VERSION) > POSITION_VERSION:
            raise InputError(f"{self.path}: was last followed by a newer flowwarden; upgrade")
        is_ours = position.get("path") == str(self.path) and not is_pipe(self.path)
        return dict(position) if is_ours and position["version"] == POSITION_VERSION else {}

    def _holds_captures(self, saved: dict[str, Any]) -> bool:
        if saved or is_pipe(self.path):
            return bool(saved) and self.info.name == "capture"
        if not (paths := list(FolderWatcher(self.path, float("inf")).changed())):
            return False
        with noting([]):
            return recognise(paths, []).kind == "capture"
        return False

    def _follow_captures(self, saved: dict[str, Any], bodies: bool) -> None:
        from flowwarden.sources.following.followed_captures import FollowedCaptures

        self.info, self.summary.unit = SourceInfo("capture"), "packet"
        self._followed = FollowedCaptures(self.path, self.summary, bodies, saved, self._rows)
        self.engine = self._followed.engine

    def _follow_logs(self, saved: dict[str, Any], bodies: bool, timezone: str | None) -> None:
        from flowwarden.sources.following.followed_logs import FollowedLogs

        logs = FollowedLogs(self.path, self.summary, timezone, saved)
        has_said = is_pipe(self.path)
        logs.look()
        while not (saved or logs.layouts):
            if not has_said:
                self._refuse_foreign()
                log.info("Waiting for a log or a capture in %s.", name_of(self.path))
            if self._stop.wait(POLL_SECONDS):
                return
            has_said = True
            if self._holds_captures({}):
                self.summary.unread.clear()
                self._follow_captures({}, bodies)
                return
            logs.look()
        self.info = self.info if saved else logs.info()
        logs.begin(self.info, self._rows)
        self._followed = logs

    def _refuse_foreign(self) -> None:
        """A file that already holds some lines of something else will never be a log."""
        from flowwarden.sources.logs.log_layout import Unfit, layout_of

        if not self.path.is_file():
            return
        found, head = layout_of(self.path), next(heads(self.path))
        has_lines = len(re.findall(rb"(?m)^[^#].*\n", head)) > 1 or len(head) == HEAD_BYTES
        if isinstance(found, Unfit) and (found.is_log or has_lines):
            raise InputError(f"{self.path}: {found.reason}")
