"""Packet captures as a source: pcap and pcapng files, folders of them, or a pipe."""

from collections.abc import Callable, Iterator, Set
from typing import TYPE_CHECKING

import numpy as np

from flowwarden.errors import InputError
from flowwarden.io.files import Inputs, expand
from flowwarden.io.read_ahead import read_ahead
from flowwarden.packets import engine_state
from flowwarden.packets.engine import Exported, Exporter
from flowwarden.packets.frame_decoder import FrameDecoder
from flowwarden.packets.packet import Skipped
from flowwarden.protocols.mqtt.mqtt import MQTT
from flowwarden.protocols.registry import PROTOCOLS
from flowwarden.records import NO_ROWS, Batch, RowKind, SourceInfo, Summary
from flowwarden.sources.pcap.capture_file import CaptureFile, in_time_order
from flowwarden.sources.pcap.capture_notes import describe
from flowwarden.sources.pcap.frame_parser import BUFFER_BYTES, Chunk, unreadable_link
from flowwarden.sources.pcap.row_engine import detecting_engine
from flowwarden.sources.secrets.masking import masked
from flowwarden.text import counted

if TYPE_CHECKING:
    import polars as pl


class CaptureSource:
    """Reads its inputs once, as batches for detection or as the frames of one export.

    With `bodies`, PUBLISH events carry the start of their body. `rows` are for trained detectors.
    """

    info = SourceInfo("capture")

    def __init__(
        self,
        inputs: Inputs,
        bodies: bool = False,
        *,
        rows: Set[RowKind] = NO_ROWS,
        buffer_bytes: int = BUFFER_BYTES,
        batch_rows: int = engine_state.MAX_BATCH_ROWS,
        faults: list[str] | None = None,
    ) -> None:
        self.summary = Summary("packet")
        self._files = [CaptureFile(path, buffer_bytes, faults) for path in expand(inputs)]
        self._piped = any(file.piped for file in self._files)
        self._size = sum(file.size for file in self._files)
        self._bodies, self._rows, self._batch_rows = bodies, rows, batch_rows
        self.on_frames: Callable[[np.ndarray, np.ndarray], None] | None = None  # as `Engine`'s

    def chunks(self) -> Iterator[Chunk]:
        """The frames in time order, for a caller that drives an `Engine` itself."""
        for chunk in in_time_order(self._files):
            self.summary.read += len(chunk.frames)
            yield chunk
        self.refuse_if_all_cut()

    def refuse_if_all_cut(self) -> None:
        for file in self._files:
            if file.cut and not self.summary.read:
                raise InputError(f"{file.name}: is cut off before its first whole packet")

    def batches(self) -> Iterator[Batch]:
        return masked(self._unmasked_batches())

    def _unmasked_batches(self) -> Iterator[Batch]:
        engine = detecting_engine(self._bodies, self._rows, self._batch_rows)
        engine.on_frames = self.on_frames
        for chunk in self.chunks():
            for batch in engine.feed(*chunk):
                self.note_progress()
                yield batch
            if self._piped:
                yield from engine.flush()
        yield from engine.finish()
        self.conclude(engine)

    def flow_frames(self) -> Iterator["pl.DataFrame"]:
        """One row for each flow, in the order in which they expire."""
        from flowwarden.sources.pcap.export_frames import flow_frame

        return map(flow_frame, read_ahead(self._export(engine_state.EXPORTING_FLOWS)))

    def mqtt_frames(self) -> Iterator["pl.DataFrame"]:
        """One row for each MQTT message."""
        from flowwarden.sources.pcap.message_frames import mqtt_frame
        from flowwarden.sources.secrets.masked_frames import masked_messages

        rows = read_ahead(self._export(engine_state.EXPORTING_MESSAGES))
        return masked_messages(map(mqtt_frame, rows))

    def packet_frames(self) -> Iterator["pl.DataFrame"]:
        """One row for each TCP packet, with the fields of the MQTTset data set."""
        from flowwarden.sources.pcap.message_frames import packet_frame

        return map(packet_frame, read_ahead(self._export(engine_state.EXPORTING_SEGMENTS)))

    def _export(self, purpose: int) -> Iterator[Exported]:
        """At least one set of rows, if only an empty one."""
        exporter = Exporter(PROTOCOLS, purpose, MQTT)
        for chunk in self.chunks():
            for rows in exporter.feed(*chunk):
                self.note_progress()
                yield rows
        yield from exporter.finish()
        self.conclude(exporter)

    def note_progress(self) -> None:
        if not self._piped:
            self.summary.share_done = sum(file.bytes_read for file in self._files) / self._size

    def conclude(self, engine: FrameDecoder) -> None:
        """Complete the summary, and refuse an input of which no packet could be read."""
        summary, skipped = self.summary, engine.skipped
        describe(engine, summary)
        name = self._files[0].name + (" and the other inputs" if len(self._files) > 1 else "")
        if skipped[Skipped.UNKNOWN_LINK]:
            refusal = unreadable_link(name, engine.unknown_link)
            if skipped[Skipped.UNKNOWN_LINK] == summary.read:
                raise refusal
            summary.unread.append(str(refusal))
        if summary.read == summary.skipped.total():
            summary.notes.append(f"There is no IP traffic that could be read in {name}.")
            if engine.unknown_ethertype:
                kind = f"EtherType 0x{engine.unknown_ethertype:04x}"
                summary.unread.append(
                    f"{name}: holds only frames that are not read, such as {kind}"
                )
        if mended := sum(file.steady.mended for file in self._files):
            stamps = counted(mended, "wild timestamp")
            summary.notes.append(f"The time of the packet before was used in place of {stamps}.")
        summary.unread += [
            f"{file.name}: is cut off, so its last packets are missing; the rest was read"
            for file in self._files
            if file.cut
        ]
