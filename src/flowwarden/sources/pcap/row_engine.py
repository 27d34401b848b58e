"""An engine whose batches also bring rows for trained detectors, from the same pass."""

from collections.abc import Iterator, Set
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from flowwarden.cic.cic_meter import CicMeter
from flowwarden.packets.engine import Engine, Exported
from flowwarden.packets.engine_state import MAX_BATCH_ROWS
from flowwarden.protocols.mqtt.mqtt import MQTT
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import (
    NO_ROWS,
    ROW_HEAD,
    TCP,
    Batch,
    RowKind,
    RowsToJudge,
    end_to_end,
    taken,
    with_heads,
)

if TYPE_CHECKING:
    import polars as pl


def detecting_engine(
    bodies: bool, rows: Set[RowKind] = NO_ROWS, batch_rows: int = MAX_BATCH_ROWS
) -> Engine:
    return RowEngine(bodies, rows, batch_rows) if rows else Engine(PROTOCOLS, bodies, batch_rows)


class RowEngine(Engine):
    def __init__(self, bodies: bool, kinds: Set[RowKind], batch_rows: int) -> None:
        super().__init__(PROTOCOLS, bodies, batch_rows)
        packets = RowKind.PACKETS in kinds
        self._keep_rows(RowKind.FLOWS in kinds, packets, MQTT if packets else None)
        self._held: tuple[RowsToJudge, ...] = ()  # until their tick is complete
        self._cic = CicMeter() if RowKind.CIC in kinds else None
        self._cic_flows: list[np.ndarray] = []
        if self._cic:
            self._cic.warm_up()

    def _run_packets(self, data: np.ndarray, packets: np.ndarray) -> Iterator[None]:
        if self._cic:
            self._cic_flows += self._cic.feed(packets)
        yield from super()._run_packets(data, packets)

    def _due_cic_flows(self, watermark: int) -> Iterator[RowsToJudge]:
        """The meter runs a little ahead, perhaps past a jump of the clock."""
        if not self._cic_flows:
            return
        flows = end_to_end(*self._cic_flows)
        ticks = flows["tick"].copy()
        count = int(np.append(np.diff(ticks) < 0, True).argmax()) + 1
        if self._state["running"]:
            count = int(ticks[:count].searchsorted(watermark))
        self._cic_flows = [flows[count:]] if count < len(flows) else []
        if len(due := flows[:count]):
            heads = _heads(due["tick"], due["first"], due["last"], due["ends"])
            heads["protocol"] = due["protocol"]
            yield RowsToJudge(RowKind.CIC, heads, partial(_cic_table, due))

    def _take(self) -> Batch:
        rows = (*self._held, *_parts(self._take_rows()))
        batch = super()._take()

        def index(heads: np.ndarray) -> int:
            return int(heads["tick"].searchsorted(batch.watermark))

        self._held = with_heads(rows, lambda heads: heads[index(heads) :])
        due = with_heads(rows, lambda heads: heads[: index(heads)])
        return replace(batch, rows=(*due, *self._due_cic_flows(batch.watermark)))


def _parts(rows: Exported) -> Iterator[RowsToJudge]:
    if len(flows := rows.flows):
        flow, totals = flows["flow"], flows["statistics"]
        heads = _heads(flows["tick"], totals["first"], totals["last"], flow["ends"])
        heads["protocol"] = flow["protocol"]
        yield RowsToJudge(RowKind.FLOWS, heads, partial(_flow_table, rows))
    if len(segments := rows.segments):
        heads = _heads(segments["tick"], segments["time"], segments["time"], segments["ends"])
        heads["protocol"] = TCP
        yield RowsToJudge(RowKind.PACKETS, heads, partial(_packet_table, rows))


def _heads(ticks: np.ndarray, first: np.ndarray, last: np.ndarray, ends: np.ndarray) -> np.ndarray:
    heads = np.empty(len(ticks), ROW_HEAD)
    heads["tick"], heads["first"], heads["last"] = ticks, first, last
    heads["place"] = np.arange(len(heads))
    for name in ends.dtype.names or ():
        heads[name] = ends[name].clip(0) if name.endswith("port") else ends[name]
    return heads


def _flow_table(rows: Exported, indexes: np.ndarray, columns: Set[str]) -> "pl.DataFrame":
    from flowwarden.sources.pcap.export_frames import flow_frame

    return flow_frame(replace(rows, flows=taken(rows.flows, indexes)), columns)


def _cic_table(flows: np.ndarray, indexes: np.ndarray, columns: Set[str]) -> "pl.DataFrame":
    from flowwarden.sources.pcap.export_frames import cic_frame

    return cic_frame(taken(flows, indexes))


def _packet_table(rows: Exported, indexes: np.ndarray, columns: Set[str]) -> "pl.DataFrame":
    from flowwarden.sources.pcap.message_frames import packet_frame

    return packet_frame(replace(rows, segments=taken(rows.segments, indexes)), columns)
