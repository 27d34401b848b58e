"""What the engine makes of a capture, in a form that is easy to assert on."""

from functools import cached_property

import numpy as np
import polars as pl

from flowwarden.records import ACTIVITY, EventKind, address_text
from flowwarden.sources.pcap.capture_source import CaptureSource


def events_of(batches, of_frames=False):
    """Each as a dictionary, with its text and addresses spelled out.

    Who sent each frame is kept apart from what the messages said.
    """
    found = []
    for batch in batches:
        text = batch.text.tobytes()
        for event in batch.events[(batch.events["kind"] == EventKind.FRAME_SOURCE) == of_frames]:
            fields = dict(zip(event.dtype.names, event.item(), strict=True))
            for span in ("text", "detail"):
                start, size = fields.pop(f"{span}_start"), fields.pop(f"{span}_size")
                assert start + size <= len(text)
                fields[span] = text[start : start + size].decode(errors="replace")
            found.append(fields | {"src": address_text(event["src_high"], event["src_low"])})
    return found


def activity_of(batches):
    return np.concatenate([np.empty(0, ACTIVITY), *(batch.activity for batch in batches)])


class Reading:
    def __init__(self, paths, **options):
        self.paths, self.options = paths, options

    def source(self):
        return CaptureSource(self.paths, **self.options)

    @cached_property
    def _scanned(self):
        source = self.source()
        return list(source.batches()), source.summary

    batches = property(lambda self: self._scanned[0])
    summary = property(lambda self: self._scanned[1])
    notes = property(lambda self: " ".join(self.summary.notes))
    activity = cached_property(lambda self: activity_of(self.batches))
    events = cached_property(lambda self: events_of(self.batches))
    flows = cached_property(lambda self: pl.concat(self.source().flow_frames()).sort("start"))
    messages = cached_property(lambda self: pl.concat(self.source().mqtt_frames()))
    segments = cached_property(lambda self: pl.concat(self.source().packet_frames()))
    topics = property(lambda self: self.of(EventKind.PUBLISH, "text"))
    violations = property(lambda self: self.of(EventKind.VIOLATION, "text"))
    marks = property(lambda self: self.activity["marks"].tolist())

    @property
    def flow(self):
        (only,) = self.flows.to_dicts()
        return only

    def of(self, kind, *names):
        rows = [tuple(event[n] for n in names) for event in self.events if event["kind"] == kind]
        return [row[0] for row in rows] if len(names) == 1 else rows

    def same_as(self, other):
        return self.activity.tolist() == other.activity.tolist() and self.events == other.events
