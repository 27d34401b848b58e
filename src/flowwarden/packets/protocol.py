"""What an application protocol declares, so that the engine hands it its traffic."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from flowwarden.packets.packet import Bytes, Record, layout
from flowwarden.records import TCP, Service

# What `read` returns
KEEP_READING = 0
DONE_READING = 1  # The flow is this protocol's, and has nothing more to tell.
NOT_MINE = -1  # The same bytes are offered to the other protocols.
UNSURE = -2  # The same, but this protocol is asked again at the next segment.
HAND_ON = -3  # Its header ends at `engine.piece.at`, and there another protocol's stream begins.
# `measure` returns a size, NOT_MINE or
NEED_MORE = 0

ANY_BYTE = range(256)
SEGMENT_END = (256,)  # in an opening: no byte follows
NO_FIELDS = layout()


class Opening:
    """How a segment or datagram begins that makes its flow worth offering, on any port.

    Each part is literal bytes, one byte's value, or the values that one byte may have: eight bytes
    at most. If only one side sends it, `sender` says which, and that also tells who is the client
    of a connection joined midway. `first` asks that it begin its side of a TCP connection.
    """

    def __init__(
        self,
        *parts: bytes | int | Iterable[int],
        sender: int | None = None,
        first: bool = False,
        transports: tuple[int, ...] = (TCP,),
    ) -> None:
        self.byte_values: list[list[int]] = []
        for part in parts:
            if isinstance(part, bytes):
                self.byte_values += [[value] for value in part]
            else:
                self.byte_values.append([part] if isinstance(part, int) else list(part))
        self.sender, self.first, self.transports = sender, first, transports


class EtherType(NamedTuple):
    """Frames without IP. Each is read as a datagram is, in a flow between two MAC addresses."""

    number: int
    starts: range = range(1 << 16)  # the first two bytes of those that are this protocol's


@dataclass(frozen=True)
class Protocol:
    """One application protocol. Its kernels are compiled when a flow is first offered to it.

    `read(engine, flow, state, message, side)` adds events and returns a verdict. It is given a
    datagram; or with `measure`, one message of a TCP stream; or without, the stream's next bytes,
    which `engine.piece` describes. A message may be only its first part, if the rest was not
    captured; `engine.piece.size` is its size as sent. With no `read`, flows are only named.

    `measure(head)` gives the size of the message that `head` begins; it may take the flow's `state`
    too. Protocols with the very same `measure` share a framing, and a message that is NOT_MINE to
    one is offered to the others.
    """

    name: str
    number: int  # of `records.Application`, or from 128 to 255
    _: KW_ONLY
    title: str = ""  # as the summary writes it, if not the name in capitals
    tcp: tuple[int, ...] = ()  # ports whose flows are offered whatever they begin with
    udp: tuple[int, ...] = ()
    ethertypes: tuple[EtherType, ...] = ()
    tls: tuple[int, ...] = ()  # ports on which it is encrypted, for the summary
    openings: tuple[Opening, ...] = ()
    read: Callable[[Record, Record, Record, Bytes, int], int] | None = None
    measure: Callable[[Bytes], int] | Callable[[Bytes, Record], int] | None = None
    measures_datagrams: bool = False  # A datagram may hold several messages.
    state: np.dtype = NO_FIELDS  # one for each flow, zero at first
    shared: np.dtype = NO_FIELDS  # one for the run; see `protocol_calls.shared_memory`
    service: Service = Service.UNKNOWN
    is_industrial: bool = False  # One lost message matters, so those it cannot read are counted.
    reads_close: bool = False  # `read` is given no bytes at the connection's first FIN or reset.
    reports_gaps: bool = True  # The summary counts the bytes that its streams lack.
