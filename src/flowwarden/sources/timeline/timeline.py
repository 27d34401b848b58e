"""Records go in by their start; batches of whole ticks come out."""

import io
from collections.abc import Iterator

import numpy as np
import polars as pl

from flowwarden.packing import Packed
from flowwarden.records import ACTIVITY, MAX_TICK_ROWS, Batch, end_to_end, taken
from flowwarden.sources.logs.broker_events import CONNECTION, MOSQUITTO_LINE, as_activity
from flowwarden.sources.logs.mosquitto_sessions import MosquittoSessions
from flowwarden.sources.timeline import spreading
from flowwarden.sources.timeline.flow_record import NEVER, RECORD
from flowwarden.sources.timeline.linking import Linker
from flowwarden.sources.timeline.log_events import as_events, kept_events
from flowwarden.sources.timeline.preparing import given_of
from flowwarden.text import SECOND

REPLY_SECONDS = 3
MAX_UNFINISHED = 1 << 20  # records; beyond this many, a new one is not spread


class Timeline:
    """Its state is whole after every batch, so `pack` may be called between any two."""

    def __init__(self, resolution: int, one_way: bool) -> None:
        self.wait = max(resolution, REPLY_SECONDS) if one_way else 0  # for the other direction
        self.step = resolution * SECOND
        self.linker = Linker(resolution)
        self.credit = spreading.FIRST_CREDIT
        self.unfinished = np.empty(0, RECORD)  # in order of serial
        self.events = pl.DataFrame(schema={"start": pl.Int64})
        self.mosquitto = MosquittoSessions()
        self.watermark = 0
        self.unspread = 0

    def add_flows(self, frame: pl.DataFrame) -> None:
        """From `prepared`, sorted, and starting no earlier than the watermark."""
        new = self.linker.link(given_of(frame))
        if len(self.unfinished) > MAX_UNFINISHED:
            self.unspread += len(new)
            new["end"] = new["start"]
            new["closes"] = np.where(new["closes"] == NEVER, NEVER, new["start"])
        first_new, self.unfinished = len(self.unfinished), end_to_end(self.unfinished, new)
        spreading.join(self.unfinished, first_new, self.wait * SECOND or -1)

    def add_events(self, frame: pl.DataFrame) -> None:
        """From `kept_events`, sorted, and no earlier than the watermark."""
        if (is_line := frame["kind"] == MOSQUITTO_LINE).any():
            lines = frame.filter(is_line)
            self._hold(frame.filter(~is_line))
            read = self.mosquitto.events(lines["start"], lines["text"].cast(pl.String))
            self._hold(kept_events(None, read))
        else:
            self._hold(frame)

    def _hold(self, events: pl.DataFrame | None) -> None:
        if events is not None and events.height:
            held = pl.concat([self.events, events], how="diagonal")
            self.events = held.sort("start", maintain_order=True)

    def batches(self, until: int, is_end: bool = False) -> Iterator[Batch]:
        """The ticks that are complete once all records before `until` have been added."""
        if len(self.unfinished) <= MAX_UNFINISHED // 2 and not is_end:
            until = max(until - self.wait, self.watermark)
        self._hold(kept_events(None, self.mosquitto.overdue(until * SECOND, is_end)))
        crowded = len(self.unfinished) > (MAX_UNFINISHED // 2 if self.wait else 2 * MAX_TICK_ROWS)
        planned = (until + crowded) * SECOND
        self.credit = spreading.plan(self.unfinished, planned, self.step, self.credit)
        while (first := self._first_tick()) < until:
            end = until
            while end > first + 1 and self._rows_before(end) > MAX_TICK_ROWS:
                end = (first + end + 1) // 2
            is_cut = end == first + 1 and self._rows_before(end) > MAX_TICK_ROWS
            yield self._batch(end, first if is_cut else end)
        while self._rows_before(until + 1) > 2 * MAX_TICK_ROWS:  # Even that tick must not pile up.
            yield self._batch(until + 1, until)
        self.watermark = max(self.watermark, until)

    def _first_tick(self) -> int:
        first = spreading.due(self.unfinished, 0)[1]
        return min([first, *self.events["start"].head(1)]) // SECOND

    def _rows_before(self, tick: int) -> int:
        return max(spreading.due(self.unfinished, tick * SECOND)[0], self._events_before(tick))

    def _events_before(self, tick: int) -> int:
        return int(self.events["start"].to_numpy().searchsorted(tick * SECOND))

    def _batch(self, end: int, watermark: int) -> Batch:
        count = spreading.due(self.unfinished, end * SECOND)[0]
        rows = np.zeros(min(count, MAX_TICK_ROWS), ACTIVITY)
        self.unfinished = self.unfinished[: spreading.spread(self.unfinished, end * SECOND, rows)]
        words = rows.view(np.uint64).reshape(len(rows), ACTIVITY.itemsize // 8)  # quicker to move
        rows = words.take(np.argsort(rows["tick"], kind="stable"), axis=0).ravel().view(ACTIVITY)
        self.watermark = watermark
        if not (count := min(self._events_before(end), MAX_TICK_ROWS)):
            return Batch(watermark, rows)
        events, self.events = self.events.head(count), self.events.slice(count)
        if (is_activity := events["kind"] == CONNECTION).any():
            rows = end_to_end(rows, as_activity(events.filter(is_activity)))
            rows = taken(rows, np.argsort(rows["tick"], kind="stable"))
            events = events.filter(~is_activity)
        return Batch(watermark, rows, *as_events(events)) if len(events) else Batch(watermark, rows)

    def notes(self) -> list[str]:
        overflows = {
            "connections were forgotten early": self.linker.forgotten,
            "records were not spread over their duration": self.unspread,
        }
        notes = [f"Too much at once: {n:,} {what}." for what, n in overflows.items() if n]
        return notes + self.mosquitto.notes()

    def pack(self) -> Packed:
        packed = Packed(
            {"wait": self.wait, "credit": self.credit, "watermark": self.watermark},
            {"unfinished": self.unfinished.view(np.uint8), "events": frame_bytes(self.events)},
        )
        packed.facts["mosquitto"] = self.mosquitto.facts()
        packed.put("linker", self.linker.pack(self.watermark * SECOND))
        return packed

    def restore(self, packed: Packed) -> None:
        self.credit, self.watermark = packed.facts["credit"], packed.facts["watermark"]
        self.wait = packed.facts["wait"]
        self.unfinished = packed.arrays["unfinished"].view(RECORD).copy()
        self.events = bytes_frame(packed.arrays["events"])
        if "mosquitto" in packed.facts:  # A released checkpoint has none.
            self.mosquitto = MosquittoSessions.from_facts(packed.facts["mosquitto"])
        self.linker.restore(packed.part("linker"))


def frame_bytes(frame: pl.DataFrame) -> np.ndarray:
    """As an Arrow stream."""
    stream = frame.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
    return np.frombuffer(stream.getvalue(), np.uint8)


def bytes_frame(data: np.ndarray) -> pl.DataFrame:
    return pl.read_ipc_stream(io.BytesIO(data.tobytes()))
