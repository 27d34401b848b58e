"""The decoder as Python sees it: frames go in, and packets come out."""

from collections.abc import Callable, Iterator

import numpy as np

from flowwarden.packets.decode import DECODER, decode_frames, release_fragments
from flowwarden.packets.fragments import FRAMES_AT_ONCE
from flowwarden.packets.packet import END, PACKET, Skipped
from flowwarden.packets.packet_limits import MAX_EARLY_FRAGMENTS
from flowwarden.packets.unread_frames import FRAME_NAMES

_END_OF_TIME = 1 << 62


class FrameDecoder:
    """With `detects`, ARP and other frames that are not IP are passed on too."""

    def __init__(self, detects: bool = False) -> None:
        self.on_frames: Callable[[np.ndarray, np.ndarray], None] | None = None  # sees all it is fed
        self._decoders = np.zeros(1, DECODER)
        self._decoder = self._decoders[0]
        self._decoder["detects"] = detects
        self._packets = np.empty(2 * FRAMES_AT_ONCE + MAX_EARLY_FRAGMENTS + 1, PACKET)
        self._reassembled = self._decoder["fragments"]["output"]  # what such packets point into

    @property
    def skipped(self) -> dict[Skipped, int]:
        return {reason: int(self._decoder["skipped"][reason]) for reason in Skipped}

    @property
    def not_ip(self) -> dict[str, int]:
        """The frames that were skipped as not IP, by what they are."""
        return dict(zip(FRAME_NAMES, self._decoder["unread"]["counts"].tolist(), strict=True))

    @property
    def unknown_ethertype(self) -> int:
        """The last one of a frame that was skipped without a name, or 0."""
        return int(self._decoder["unread"]["unknown_type"])

    @property
    def unknown_link(self) -> int:
        """The last link type that could not be read."""
        return int(self._decoder["unknown_link"])

    @property
    def incomplete_datagrams(self) -> int:
        return int(self._decoder["fragments"]["incomplete"])

    def decode(self, data: np.ndarray, frames: np.ndarray) -> Iterator[np.ndarray]:
        """Each array of packets is valid until the next is asked for."""
        for start in range(0, len(frames), FRAMES_AT_ONCE):
            some = frames[start : start + FRAMES_AT_ONCE]
            if self.on_frames:
                self.on_frames(data, some)
            yield self._packets[: decode_frames(self._decoders, data, some, self._packets)]

    def signal(self, role: int, time: int) -> np.ndarray:
        """A heartbeat or the end, after the fragments that have waited too long by then."""
        count = release_fragments(
            self._decoders, _END_OF_TIME if role == END else time, self._packets
        )
        packets = np.zeros(count + 1, PACKET)
        packets[:count] = self._packets[:count]
        packets[count]["role"], packets[count]["time"] = role, time
        return packets
