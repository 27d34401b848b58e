"""The records of followed logs, which wait a little for those that began before them."""

import copy

import numpy as np
import polars as pl

from flowwarden.packing import Packed
from flowwarden.records import Batch, EventKind
from flowwarden.sources.logs.converting import Records
from flowwarden.sources.logs.mosquitto_sessions import MosquittoSessions
from flowwarden.sources.secrets.masking import Masker
from flowwarden.sources.timeline.log_events import as_events
from flowwarden.sources.timeline.preparing import as_frame, given_of, prepared
from flowwarden.sources.timeline.timeline import Timeline, bytes_frame, frame_bytes
from flowwarden.text import SECOND

REPLAY_SECONDS = 600  # the most of a long record that is judged, if it began too long ago
_COUNTS = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")


class HeldRecords:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.masker = Masker()  # It knows the logins that have left the timeline.
        self.flows = pl.DataFrame(schema={"order": pl.Int64})
        self.events = pl.DataFrame(schema={"start": pl.Int64})
        self.until = 0  # Records before this time have been linked, and no more can be.
        self.last_moved = 0  # the latest time that a record was moved to

    def __len__(self) -> int:
        return self.flows.height + self.events.height

    def middle(self) -> int:
        """Half of them begin before this time."""
        return int(np.median(np.concatenate([self.flows["order"], self.events["start"]])))

    def add_flows(self, part: Records, later_starts: np.ndarray) -> None:
        """One that began before `until` begins at its later start, and runs on at its own rate."""
        assert part.flows is not None
        flows = prepared(part.flows, part.format, part.sampling_rate)
        given, order = given_of(flows).copy(), flows["order"].to_numpy().copy()
        early = given["start"] < self.until
        late, starts = given[early], self._moved(later_starts[early])
        length = late["end"] - late["start"]
        kept = np.minimum(length, REPLAY_SECONDS * SECOND)
        for name in _COUNTS:
            late[name] = np.ceil(late[name] * ((kept + 1) / (length + 1)))
        late["start"], late["end"] = starts, starts + kept
        given[early], order[early] = late, starts // 4 * 4 + order[early] % 4
        self.flows = pl.concat([self.flows, as_frame(given, pl.Series(order))], how="diagonal")

    def add_events(self, events: pl.DataFrame, later_starts: np.ndarray) -> None:
        starts = events["start"].to_numpy().copy()
        early = starts < self.until
        starts[early] = self._moved(later_starts[early])
        self.events = pl.concat([self.events, events.with_columns(start=starts)], how="diagonal")

    def _moved(self, starts: np.ndarray) -> np.ndarray:
        self.last_moved = int(starts.max(initial=self.last_moved))
        return starts

    def release(self, until: int) -> None:
        self.until = max(self.until, until // SECOND * SECOND)
        if (ready := self.flows["order"] < self.until).any():
            self.timeline.add_flows(self.flows.filter(ready).sort("order", maintain_order=True))
            self.flows = self.flows.filter(~ready)
        if (ready := self.events["start"] < self.until).any():
            self.timeline.add_events(self.events.filter(ready))
            self.events = self.events.filter(~ready)

    def go_back(self, time: int) -> None:
        self.until, self.last_moved = max(0, time // SECOND * SECOND), 0
        self.timeline.watermark = self.until // SECOND

    def pack(self) -> Packed:
        """Waiting events may hold secrets, so copies read and mask them ahead of their time."""
        timeline, masker = copy.copy(self.timeline), Masker(self.masker.saved())
        if self.events.height:
            timeline.mosquitto = MosquittoSessions.from_facts(timeline.mosquitto.facts())
            timeline.add_events(self.events)
        if timeline.events.height:
            timeline.events = _without_secrets(timeline.events, masker)
        packed = Packed(
            {"until": self.until, "last_moved": self.last_moved, "logins": masker.saved()},
            {"flows": frame_bytes(self.flows), "events": frame_bytes(self.events.clear())},
        )
        packed.put("timeline", timeline.pack())
        return packed

    def restore(self, packed: Packed) -> None:
        self.until, self.last_moved = packed.facts["until"], packed.facts["last_moved"]
        self.flows, self.events = (bytes_frame(packed.arrays[n]) for n in ("flows", "events"))
        self.masker = Masker(packed.facts.get("logins"))
        self.timeline.restore(packed.part("timeline"))


def _without_secrets(frame: pl.DataFrame, masker: Masker) -> pl.DataFrame:
    """With masked texts, and no user names."""
    events, text = as_events(frame)
    batch = masker.mask(Batch(0, events=events, text=text))
    changed = np.flatnonzero(events["text_start"] >= len(text))  # New texts are appended.
    spans = events[["text_start", "text_size"]][changed].tolist()
    texts = pl.Series([batch.text[at : at + size].tobytes() for at, size in spans], dtype=pl.Binary)
    is_login = pl.col("kind") == EventKind.CONNECT.value
    return frame.with_columns(
        frame["text"].clone().scatter(changed, texts),
        detail=pl.when(is_login).then(pl.lit(b"")).otherwise("detail"),
    )
