"""A Linux packet socket whose frames the kernel writes to shared memory (TPACKET_V3)."""

import ctypes
import mmap
import select
import socket
import struct
from contextlib import ExitStack, suppress

import numpy as np

from flowwarden.errors import InputError

MAX_FILTER_LENGTH = 4096
_SO_ATTACH_FILTER = 26
_RAW_IP = 12
_SNAP_LENGTH = 262_144
_UNKNOWN_NETMASK = 0xFFFF_FFFF


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_uint), ("steps", ctypes.c_void_p))


class _KernelProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("steps", ctypes.c_void_p))


def attach_filter(link: socket.socket, interface: str, expression: str) -> None:
    if len(expression) > MAX_FILTER_LENGTH:
        raise InputError(f"--filter: longer than {MAX_FILTER_LENGTH:,} characters")
    pcap, program = _libpcap(), _Program()
    # Only for an open interface does libpcap know that `vlan` must ask the kernel for the tag.
    error = ctypes.create_string_buffer(256)
    is_ethernet = link.type == socket.SOCK_RAW
    opened = is_ethernet and pcap.pcap_open_live(interface.encode(), _SNAP_LENGTH, 0, 1, error)
    if is_ethernet and not opened:
        raise InputError(f"--filter needs the interface up: {error.value.decode(errors='replace')}")
    handle = ctypes.c_void_p(opened or pcap.pcap_open_dead(_RAW_IP, _SNAP_LENGTH))
    try:
        text = expression.encode(errors="replace")
        if pcap.pcap_compile(handle, ctypes.byref(program), text, 1, _UNKNOWN_NETMASK):
            cause = pcap.pcap_geterr(handle).decode(errors="replace")
            raise InputError(f'--filter: {cause}; write it as for tcpdump, such as "not port 22"')
        attached = _KernelProgram(program.length, program.steps)
        link.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, bytes(attached))
    finally:
        pcap.pcap_freecode(ctypes.byref(program))
        pcap.pcap_close(handle)


def _libpcap() -> ctypes.CDLL:
    for name in ("libpcap.so.1", "libpcap.so.0.8"):  # Debian keeps the older name.
        with suppress(OSError):
            pcap = ctypes.CDLL(name)
            pcap.pcap_open_live.restype = pcap.pcap_open_dead.restype = ctypes.c_void_p
            pcap.pcap_geterr.restype = ctypes.c_char_p
            return pcap
    raise InputError("--filter needs libpcap; install it, or tcpdump, which brings it")


BLOCK_BYTES, BLOCKS = 1 << 18, 256
BLOCK_MILLISECONDS = 100  # A part-filled block is handed over after this long.

# From linux/if_packet.h, if_arp.h, if.h, sockios.h and socket.h.
_SOL_PACKET = 263
_ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION, _IGNORE_OUTGOING = 1, 5, 6, 10, 23
_TPACKET_V3, _PROMISCUOUS, _ALL_PROTOCOLS = 2, 1, 3
_ETHERNET, _LOOPBACK = 1, 772
_GET_FLAGS, _GET_HARDWARE, _UP_AND_RUNNING = 0x8913, 0x8927, 0x41
_TIMESTAMP = 29
_KERNELS, _OURS = 0, 1  # whose a block is


class Ring:
    """Frames start at their Ethernet header or, where the interface has none, at IP."""

    def __init__(self, name: str, capture_filter: str | None = None) -> None:
        self.name = name
        with socket.socket(socket.AF_UNIX) as asker:
            hardware = _ask(asker, _GET_HARDWARE, name)
        self.is_ethernet = hardware in (_ETHERNET, _LOOPBACK)
        with ExitStack() as undo:
            self._socket = undo.enter_context(_packet_socket(name, self.is_ethernet))
            if hardware == _LOOPBACK:  # which shows each packet leaving, and then arriving
                self._set(_IGNORE_OUTGOING, 1)
            if capture_filter:
                attach_filter(self._socket, name, capture_filter)
            # Stamped once, on arrival, a packet has the same time here as in any recording.
            self._socket.setsockopt(socket.SOL_SOCKET, _TIMESTAMP, 1)
            self._map()
            self._bind()
            undo.pop_all()
        self._next = 0
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)

    def wait(self, seconds: float) -> None:
        if any(events & select.POLLERR for _, events in self._poll.poll(seconds * 1000)):
            self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)  # It went down; clear that.

    def ready(self, most: int) -> range:
        """The next blocks that are filled. They stay ours until they are released."""
        end, limit = self._next, min(self._next + most, BLOCKS)
        while end < limit and self._owners[end] & _OURS:
            end += 1
        return range(self._next, end)

    def release(self, blocks: range) -> None:
        self._owners[blocks.start : blocks.stop] = _KERNELS
        self._next = blocks.stop % BLOCKS

    def take_drops(self) -> int:
        """The packets that found the ring full, since the last call."""
        return struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))[1]

    def trouble(self) -> str | None:
        """Why nothing can arrive, if so. An interface that was plugged in anew is taken up."""
        try:
            flags = _ask(self._socket, _GET_FLAGS, self.name)
            if socket.if_nametoindex(self.name) != self._index:
                self._bind()
        except OSError:
            return f"{self.name} has disappeared"
        return None if flags & _UP_AND_RUNNING == _UP_AND_RUNNING else f"{self.name} is down"

    def close(self) -> None:
        del self.bytes, self.words, self._owners
        with suppress(BufferError):  # A traceback may still hold a view.
            self._memory.close()
        self._socket.close()

    def _map(self) -> None:
        self._set(_VERSION, _TPACKET_V3)
        self._set(_RX_RING, BLOCK_BYTES, BLOCKS, BLOCK_BYTES, BLOCKS, BLOCK_MILLISECONDS, 0, 0)
        self._memory = mmap.mmap(self._socket.fileno(), BLOCK_BYTES * BLOCKS)
        self.bytes = np.frombuffer(self._memory, np.uint8)
        self.words = self.bytes.view(np.uint32)
        self._owners = self.words[2 :: BLOCK_BYTES // 4]

    def _bind(self) -> None:
        self._index = socket.if_nametoindex(self.name)
        self._socket.bind((self.name, _ALL_PROTOCOLS))
        membership = struct.pack("iHH8x", self._index, _PROMISCUOUS, 0)
        self._socket.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)

    def _set(self, option: int, *numbers: int) -> None:
        self._socket.setsockopt(_SOL_PACKET, option, struct.pack(f"{len(numbers)}I", *numbers))


def _packet_socket(name: str, is_ethernet: bool) -> socket.socket:
    try:
        # Protocol 0 receives nothing until it is bound, so no packet slips past the filter.
        return socket.socket(
            socket.AF_PACKET, socket.SOCK_RAW if is_ethernet else socket.SOCK_DGRAM, 0
        )
    except PermissionError as error:
        raise InputError(
            f"{name}: capturing needs the right CAP_NET_RAW. Use sudo, give the service "
            f"AmbientCapabilities=CAP_NET_RAW, or pipe: sudo tcpdump -i {name} -U -w - | "
            "flowwarden watch - --state DIR"
        ) from error


def _ask(asker: socket.socket, request: int, name: str) -> int:
    import fcntl  # only here, since `watch` imports this module on every system

    answer = fcntl.ioctl(asker, request, struct.pack("16s24x", name.encode()))
    return struct.unpack_from("H", answer, 16)[0]
