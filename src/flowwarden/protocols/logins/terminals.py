"""SSH and VNC, which are only named, and Telnet, where a refused login is said in words."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event
from flowwarden.packets.lines import lower
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record, layout
from flowwarden.packets.protocol import DONE_READING, KEEP_READING, UNSURE, Opening, Protocol
from flowwarden.packets.protocol_calls import claim
from flowwarden.packets.wire import byte, constant, fill_record
from flowwarden.records import Application, EventKind, Service

_LOGIN_RESULT = EventKind.LOGIN_RESULT.value
_REFUSALS = tuple(
    map(constant, (b"login incorrect", b"login invalid", b"login failed", b"authentication failed"))
)
_LOGIN_BYTES = 4096  # of the server's, after a refusal or the start; later text is a shell's


@kernel
def _completes_refusal(state: Record, letter: int) -> bool:
    """A slow terminal sends a few letters at a time, so each refusal's progress is kept."""
    index = 0
    for refusal in _REFUSALS:
        matched = state.matched[index]
        matched = (
            matched + 1 if letter == byte(refusal, matched) else int(letter == byte(refusal, 0))
        )
        if matched == len(refusal):
            return True
        state.matched[index], index = matched, index + 1
    return False


@kernel
def read_telnet(engine: Record, flow: Record, state: Record, payload: Bytes, side: int) -> int:
    if len(payload) < 3 and not flow.application:
        return UNSURE
    claim(engine, flow)
    if side == CLIENT:
        return KEEP_READING
    for at in range(min(len(payload), _LOGIN_BYTES)):
        if _completes_refusal(state, lower(byte(payload, at))):
            add_event(engine, flow, _LOGIN_RESULT, SERVER, 1)
            fill_record(state, 0)
            return KEEP_READING
    state.searched += len(payload)
    return KEEP_READING if state.searched < _LOGIN_BYTES else DONE_READING


TELNET = Protocol(
    "telnet",
    Application.TELNET,
    title="Telnet",
    tcp=(23, 2323),
    openings=(Opening(0xFF, range(0xFB, 0xFF), range(50), first=True),),  # RFC 854's negotiation
    read=read_telnet,
    state=layout(searched="i8", matched=("i2", len(_REFUSALS))),
    service=Service.LOGIN,
    reports_gaps=False,
)
SSH = Protocol(
    "ssh", Application.SSH, openings=(Opening(b"SSH-"),), service=Service.LOGIN, reports_gaps=False
)
VNC = Protocol(
    "vnc",
    Application.VNC,
    openings=(Opening(b"RFB ", sender=SERVER, first=True),),
    service=Service.LOGIN,
)
