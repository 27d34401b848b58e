"""The capture engine as Python sees it: frames go in, and batches or exported rows come out."""

import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from flowwarden.packets import engine_state, protocol_calls, recognition
from flowwarden.packets.decode import DECODER, decode_frames, release_fragments
from flowwarden.packets.ethertypes import install_ethertypes
from flowwarden.packets.frame_decoder import FrameDecoder
from flowwarden.packets.packet import END, FRAME, HEARTBEAT
from flowwarden.packets.protocol import Protocol
from flowwarden.packets.track import track_packets
from flowwarden.packets.wire import CACHE_LINE
from flowwarden.records import Batch, EventKind, end_to_end

_NO_BYTES = np.empty(0, np.uint8)
_SECRET_KEY = secrets.randbits(63)


def _aligned_zeros(kind: np.dtype) -> np.ndarray:
    """One record that begins a cache line."""
    memory = np.zeros(kind.itemsize + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + kind.itemsize].view(kind)


class _Stages(FrameDecoder):
    """Decoding and tracking. The generators pause whenever output must be taken."""

    def __init__(self, protocols: Sequence[Protocol], purpose: int) -> None:
        super().__init__(purpose == engine_state.DETECTING)
        self.protocols = tuple(protocols)
        self.unread_flows: Counter[str] = Counter()  # by the name of their protocol
        self._states = _aligned_zeros(engine_state.ENGINE)
        self._state = self._states[0]
        self._state["purpose"], self._state["seed"] = purpose, secrets.randbits(63)
        self._state["settled_tick"], self._state["batch_rows"] = -1, engine_state.MAX_BATCH_ROWS
        for queue in range(engine_state.QUEUES):
            self._state["links"][queue] = (queue, queue)
        self._state["secret_key"] = _SECRET_KEY
        recognition.install(self._state, self.protocols)
        if purpose == engine_state.DETECTING:
            install_ethertypes(self._decoder["ethertypes"], self.protocols)

    @property
    def counters(self) -> dict[str, int]:
        """Totals since the start, by the names in `COUNTERS`; and the flows now open."""
        totals = self._state["counters"]
        counts = dict(zip(totals.dtype.names, totals.item(), strict=True))
        return {**counts, "open_flows": int(self._state["queue_sizes"].sum())}

    def counts_by_protocol(self, name: str) -> Iterator[tuple[Protocol, int]]:
        """`name` is "gaps", "unread_messages", "encrypted_flows" or "stripped_flows"."""
        return zip(self.protocols, self._state["readers"][name][1:].tolist(), strict=False)

    def _run_frames(self, data: np.ndarray, frames: np.ndarray) -> Iterator[None]:
        if not data.flags.writeable:
            data = data.copy()  # Numba would compile everything again for a read-only array
        for packets in self.decode(data, frames):
            yield from self._run_packets(data, packets)

    def _run_signal(self, role: int, time: int) -> Iterator[None]:
        return self._run_packets(_NO_BYTES, self.signal(role, time))

    def _run_packets(self, data: np.ndarray, packets: np.ndarray) -> Iterator[None]:
        while (done := track_packets(self._states, data, self._reassembled, packets)) < len(
            packets
        ):
            packets = packets[done:]
            if self._state["wants_kernels"]:
                self._load_kernels(int(self._state["reader"]))
                self._state["wants_kernels"] = False
            else:
                yield

    def _keep_rows(self, flows: bool, segments: bool, messages_of: Protocol | None) -> None:
        """The messages are those that the protocol writes to `messages` in its shared record."""
        now = self._state
        now["keeps_flows"], now["keeps_segments"] = flows, segments
        now["keeps_messages"] = messages_of is not None
        now["has_statistics"] = flows or messages_of is not None
        self._messages = np.empty(0, np.uint8)
        if messages_of:
            reader = now["readers"][self.protocols.index(messages_of) + 1]
            shared = now["shared"][reader["shared_start"] : reader["shared_end"]]
            self._messages = shared.view(messages_of.shared)[0]["messages"]

    def _take_rows(self) -> "Exported":
        now = self._state
        rows = Exported(
            end_to_end(now["finished"][: now["flow_count"]]),
            end_to_end(self._messages[: now["message_count"]]),
            end_to_end(now["segments"][: now["segment_count"]]),
            now["text"][: now["filled"]["text"]].copy(),
        )
        now["flow_count"] = now["segment_count"] = now["message_count"] = 0
        return rows

    def _load_kernels(self, index: int) -> None:
        for each in recognition.same_framing(self.protocols, index):
            reader = self._state["readers"][each]
            reader["read"], reader["measure"] = protocol_calls.addresses(self.protocols[each - 1])


class Engine(_Stages):
    """Turns frames into batches. Each method is a generator, to be run to its end.

    `data` is a uint8 array, and `frames` an array of `FRAME` that points into it. Both may be
    reused once `feed` has ended.
    """

    def __init__(
        self,
        protocols: Sequence[Protocol],
        bodies: bool = False,
        batch_rows: int = engine_state.MAX_BATCH_ROWS,
    ) -> None:
        super().__init__(protocols, engine_state.DETECTING)
        self._state["keeps_bodies"] = bodies
        self._state["batch_rows"] = min(batch_rows, engine_state.MAX_BATCH_ROWS)
        self._watermark = 0  # of the last batch

    def warm_up(self) -> None:
        """Load or compile all kernels now, and not when frames wait."""
        decode_frames(self._decoders, _NO_BYTES, np.empty(0, FRAME), self._packets)
        release_fragments(np.zeros(1, DECODER), 0, self._packets)
        track_packets(self._states, _NO_BYTES, self._reassembled, self._packets[:0])
        for index in range(1, len(self.protocols) + 1):
            self._load_kernels(index)

    def feed(self, data: np.ndarray, frames: np.ndarray) -> Iterator[Batch]:
        """Yields batches as they fill. `flush` or `heartbeat` gets the complete ticks sooner."""
        return (self._take() for _ in self._run_frames(data, frames))

    def flush(self) -> Iterator[Batch]:
        """Yields the complete ticks, if time has moved on since the last batch."""
        if self._state["watermark"] != self._watermark:
            yield self._take()

    def heartbeat(self, time: int) -> Iterator[Batch]:
        """Say that all frames before `time`, in UTC nanoseconds, have been fed; then flush."""
        yield from (self._take() for _ in self._run_signal(HEARTBEAT, time))
        yield from self.flush()

    def finish(self) -> Iterator[Batch]:
        """The input has ended."""
        return (self._take() for _ in self._run_signal(END, 0))

    def _take(self) -> Batch:
        """Copy out what is sealed, and move the open tick to the front."""
        now = self._state
        taken = {}
        for name in ("rows", "events", "text"):
            array, sealed, filled = now[name], int(now["sealed"][name]), int(now["filled"][name])
            taken[name] = end_to_end(array[:sealed])
            array[: filled - sealed].view(np.uint8)[:] = array[sealed:filled].view(np.uint8)
            now["sealed"][name], now["filled"][name] = 0, filled - sealed
        if open_events := now["filled"]["events"]:
            for span in ("text_start", "detail_start"):
                now["events"][span][:open_events] -= len(taken["text"])
        now["rows_taken"] += len(taken["rows"])
        self._watermark = int(now["watermark"])
        if now["counters"]["unread_flows"] > self.unread_flows.total():
            self._count_unread(taken["events"], taken["text"])
        return Batch(self._watermark, taken["rows"], taken["events"], taken["text"])

    def _count_unread(self, events: np.ndarray, text: np.ndarray) -> None:
        unread = events[events["kind"] == EventKind.UNREAD_PROTOCOL.value]
        unread = unread[(unread["protocol"] != 0) & (unread["code"] == 0)]
        _, firsts, counts = np.unique(unread["text_hash"], return_index=True, return_counts=True)
        for event, count in zip(unread[firsts], counts.tolist(), strict=True):
            name = text[event["text_start"] :][: event["text_size"]].tobytes()
            self.unread_flows[name.decode(errors="replace")] += count


@dataclass(frozen=True)
class Exported:
    """Rows of one export; the arrays that it does not use are empty."""

    flows: np.ndarray
    messages: np.ndarray
    segments: np.ndarray
    text: np.ndarray


class Exporter(_Stages):
    """Turns frames into finished flows, messages, or TCP segments with their messages."""

    def __init__(self, protocols: Sequence[Protocol], purpose: int, messages_of: Protocol) -> None:
        super().__init__(protocols, purpose)
        flows = purpose == engine_state.EXPORTING_FLOWS
        segments = purpose == engine_state.EXPORTING_SEGMENTS
        self._keep_rows(flows, segments, None if flows else messages_of)

    def feed(self, data: np.ndarray, frames: np.ndarray) -> Iterator[Exported]:
        return (self._take() for _ in self._run_frames(data, frames) if self._is_full())

    def finish(self) -> Iterator[Exported]:
        """Yields at least once, if only no rows."""
        yield from (self._take() for _ in self._run_signal(END, 0) if self._is_full())
        yield self._take()

    def _is_full(self) -> bool:
        """The kernel also pauses at each jump of the clock, which is no reason for a new table."""
        now = self._state
        rows = max(now["flow_count"], now["segment_count"], now["message_count"])
        return (
            rows >= engine_state.MAX_BATCH_ROWS
            or now["filled"]["text"] >= engine_state.MAX_BATCH_TEXT
        )

    def _take(self) -> Exported:
        rows, now = self._take_rows(), self._state
        now["filled"]["text"] = now["sealed"]["text"] = 0
        return rows
