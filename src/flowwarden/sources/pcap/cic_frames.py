"""A capture as the table that `flowwarden.fields.CIC_FIELDS` declares."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from flowwarden.cic.cic_meter import CicMeter
from flowwarden.io.read_ahead import read_ahead
from flowwarden.packets.frame_decoder import FrameDecoder
from flowwarden.packets.packet import END
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.sources.pcap.export_frames import cic_frame


def cic_frames(source: CaptureSource) -> Iterator[pl.DataFrame]:
    """One row for each CIC flow, in the order in which they end; at least one frame."""
    return map(cic_frame, read_ahead(_measured(source)))


def _measured(source: CaptureSource) -> Iterator[np.ndarray]:
    decoder, meter = FrameDecoder(), CicMeter()
    for chunk in source.chunks():
        for packets in decoder.decode(*chunk):
            for flows in meter.add(packets):
                source.note_progress()
                yield flows
    yield from meter.add(decoder.signal(END, 0))
    yield meter.take()
    source.conclude(decoder)
    source.summary.notes += meter.notes()
