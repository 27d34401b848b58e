"""A Linux network interface as a source."""

import time
from collections.abc import Iterator, Set
from threading import Event

import numpy as np

from flowwarden.jit import entry
from flowwarden.packets.link import LINK_ETHERNET, LINK_RAW
from flowwarden.packets.packet import FRAME
from flowwarden.records import NO_ROWS, Batch, RowKind, Summary
from flowwarden.sources.interface.ring import BLOCK_BYTES, BLOCK_MILLISECONDS, BLOCKS, Ring
from flowwarden.sources.pcap.capture_notes import describe
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.sources.pcap.row_engine import detecting_engine
from flowwarden.text import SECOND

# By then a packet is in a block that is ours: some kernels take two rounds to hand one over.
SETTLING = (2 * BLOCK_MILLISECONDS + 100) * 1_000_000
_BLOCKS_AT_ONCE = 8
_SMALLEST_FRAME = 64  # bytes in the ring, with its header
_VLAN_VALID = 1 << 4


class InterfaceSource:
    """Yields a batch each second, traffic or not, until `stop` is set."""

    info = CaptureSource.info

    def __init__(
        self, ring: Ring, stop: Event, bodies: bool = False, rows: Set[RowKind] = NO_ROWS
    ) -> None:
        self.summary = Summary("packet")
        self.engine = detecting_engine(bodies, rows)
        self.dropped = 0
        self.trouble: str | None = None
        self._ring, self._stop = ring, stop
        self._frames = np.zeros(_BLOCKS_AT_ONCE * BLOCK_BYTES // _SMALLEST_FRAME, FRAME)
        self._link = LINK_ETHERNET if ring.is_ethernet else LINK_RAW

    def batches(self) -> Iterator[Batch]:
        try:
            self._ring.take_drops()  # from before we were ready to watch
            for batch in self._until_stopped():
                self.dropped += self._ring.take_drops()
                self.trouble = self._ring.trouble()
                yield batch
        finally:
            self._ring.close()
        describe(self.engine, self.summary)
        self.summary.notes.append(
            f"The kernel dropped {f'{self.dropped:,}' if self.dropped else 'none'}."
        )

    def _until_stopped(self) -> Iterator[Batch]:
        settled_tick = None
        while not self._stop.is_set():
            settled = time.time_ns() - SETTLING
            if blocks := self._ring.ready(_BLOCKS_AT_ONCE):
                yield from self._feed(blocks)
            elif settled // SECOND != settled_tick:
                settled_tick = settled // SECOND
                yield from self.engine.heartbeat(settled)
            else:
                self._ring.wait(1 - settled % SECOND / SECOND)
        time.sleep(SETTLING / SECOND)
        for _ in range(BLOCKS // _BLOCKS_AT_ONCE + 1):  # once round, even if more keeps coming
            yield from self._feed(self._ring.ready(_BLOCKS_AT_ONCE))
        yield from self.engine.finish()

    def _feed(self, blocks: range) -> Iterator[Batch]:
        ring = self._ring
        count = _list_frames(ring.words, blocks.start, blocks.stop, self._link, self._frames)
        self.summary.read += count
        batches = [*self.engine.feed(ring.bytes, self._frames[:count]), *self.engine.flush()]
        ring.release(blocks)
        return iter(batches)


def warm_up() -> None:
    """Load or compile the kernel now, and not while packets wait."""
    _list_frames(np.empty(0, np.uint32), 0, 0, LINK_RAW, np.empty(0, FRAME))


@entry
def _list_frames(words: np.ndarray, first: int, end: int, link: int, frames: np.ndarray) -> int:
    """Walk blocks of the ring: `tpacket_hdr_v1` and `tpacket3_hdr` in linux/if_packet.h."""
    count = 0
    for block in range(first, end):
        start = block * BLOCK_BYTES // 4
        at = start + np.int64(words[start + 4]) // 4
        for _ in range(words[start + 3]):
            frame = frames[count]
            frame.time = np.int64(words[at + 1]) * SECOND + np.int64(words[at + 2])
            frame.captured, frame.wire, frame.link = words[at + 3], words[at + 4], link
            frame.offset = 4 * at + (np.int64(words[at + 6]) & 0xFFFF)  # little-endian
            frame.vlan = words[at + 8] & 0xFFF if words[at + 5] & _VLAN_VALID else 0
            at += np.int64(words[at]) // 4
            count += 1
    return count
