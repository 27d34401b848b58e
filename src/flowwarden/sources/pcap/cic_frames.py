"""A capture as the table that `flowwarden.fields.CIC_FIELDS` declares."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from flowwarden.cic.cic_meter import CicMeter
from flowwarden.cic.cic_values import cic_values
from flowwarden.fields import CIC_FIELDS
from flowwarden.io.read_ahead import read_ahead
from flowwarden.packets.frame_decoder import FrameDecoder
from flowwarden.packets.packet import END
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.sources.pcap.record_columns import ends

_FLOW_ID = pl.concat_str("Src IP", "Dst IP", "Src Port", "Dst Port", "Protocol", separator="-")


def cic_frames(source: CaptureSource) -> Iterator[pl.DataFrame]:
    """One row for each CIC flow, in the order in which they end; at least one frame."""
    return map(cic_frame, read_ahead(_measured(source)))


def cic_frame(flows: np.ndarray) -> pl.DataFrame:
    addresses = ends(flows["ends"])
    numbers = {"Timestamp": flows["first"], **cic_values(flows)}
    columns = {name: pl.Series(np.ascontiguousarray(values)) for name, values in numbers.items()}
    columns |= {"Src IP": addresses["src_ip"], "Dst IP": addresses["dst_ip"]}
    # `conform` has a fixed cost, which tells on small captures and live traffic.
    flow_id, *rest = CIC_FIELDS
    frame = pl.DataFrame(
        [columns[field.name].cast(field.dtype).alias(field.name) for field in rest]
    )
    return frame.insert_column(0, frame.select(_FLOW_ID.alias(flow_id.name)).to_series())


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
