"""Accepted and refused logins of FTP, SMTP, POP3 and IMAP, until TLS or a success ends them.

RFC 959, 4954, 1939 and 9051. A reply counts only after an attempt, since FTP's 530 also means
"log in first". Names and passwords are only hashed.
"""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import add_event, hash_secret
from flowwarden.packets.engine_state import HOLD
from flowwarden.packets.lines import has_text, next_line
from flowwarden.packets.packet import CLIENT, SERVER, Bytes, Record, layout
from flowwarden.packets.protocol import DONE_READING, KEEP_READING, UNSURE, Opening, Protocol
from flowwarden.packets.protocol_calls import claim
from flowwarden.packets.wire import be16, byte, constant, find_byte
from flowwarden.protocols.text_fields import decimal
from flowwarden.records import Application, EventKind, Service

_LOGIN_RESULT = EventKind.LOGIN_RESULT.value
_FTP, _SMTP = Application.FTP.value, Application.SMTP.value
_POP3, _IMAP = Application.POP3.value, Application.IMAP.value
_USER, _PASS, _AUTH = constant(b"user "), constant(b"pass"), constant(b"auth")
_LOGIN, _EHLO, _HELO = constant(b"login "), constant(b"ehlo"), constant(b"helo")
_APOP = constant(b"apop ")
_OK, _NO, _ERR, _DATA = constant(b"ok"), constant(b"no"), constant(b"-err"), constant(b"data")
_SPACE, _STAR, _PLUS = b" *+"
_TLS_HANDSHAKE = 0x1603
_ACCEPTED, _REFUSED, _NO_RESULT = 0, 1, -1
_STATE = layout(
    lines=(HOLD, 2),
    user="i8",  # a hash
    credentials="i8",  # a hash, while an attempt waits for its result
    has_password="?",
    has_begun="?",
)


@kernel
def _read_command(engine: Record, flow: Record, state: Record, line: Bytes) -> None:
    if flow.application == _IMAP and not state.credentials:
        line = line[find_byte(line, 0, _SPACE) + 1 :]  # after its tag
    if flow.application == _FTP and (has_text(line, 0, _EHLO) or has_text(line, 0, _HELO)):
        flow.application = _SMTP  # The two greet alike.
    elif has_text(line, 0, _USER):
        state.user = state.credentials = hash_secret(engine, 0, line)
        state.has_password = False
    elif has_text(line, 0, _PASS) or has_text(line, 0, _APOP) or has_text(line, 0, _LOGIN):
        state.credentials, state.has_password = hash_secret(engine, state.user, line), True
    elif flow.application != _FTP and (state.credentials or has_text(line, 0, _AUTH)):
        state.credentials, state.has_password = hash_secret(engine, state.credentials, line), True


@kernel
def _result(flow: Record, state: Record, line: Bytes) -> int:
    if flow.application == _POP3:
        if has_text(line, 0, _ERR):
            return _REFUSED
        return _ACCEPTED if state.has_password and has_text(line, 1, _OK) else _NO_RESULT
    if flow.application == _IMAP:
        status = find_byte(line, 0, _SPACE) + 1
        if not len(line) or byte(line, 0) in (_STAR, _PLUS):
            return _NO_RESULT
        if has_text(line, status, _NO):
            return _REFUSED
        return _ACCEPTED if has_text(line, status, _OK) else _NO_RESULT
    code = decimal(line)
    return _ACCEPTED if code in (230, 235) else _REFUSED if code in (430, 530, 535) else _NO_RESULT


@kernel
def read(engine: Record, flow: Record, state: Record, payload: Bytes, side: int) -> int:
    piece, hold = engine.piece, state.lines[side]
    if not state.has_begun:
        if len(payload) < 4:
            return UNSURE
        claim(engine, flow)
        state.has_begun = True
    if len(payload) >= 2 and be16(payload, 0) == _TLS_HANDSHAKE:
        return DONE_READING
    if piece.gap or piece.alone:
        hold.room = 0
    while piece.at < piece.end:
        is_whole, line = next_line(engine, hold, payload)
        if not is_whole and not piece.snapped:
            break
        hold.room = 0
        if side == CLIENT:
            if flow.application == _SMTP and has_text(line, 0, _DATA):
                return DONE_READING
            _read_command(engine, flow, state, line)
            continue
        result = _result(flow, state, line)
        if state.credentials and result != _NO_RESULT:
            event = add_event(engine, flow, _LOGIN_RESULT, SERVER, result)
            event.application, event.transaction = flow.application, state.credentials
            event.code = decimal(line) if flow.application in (_FTP, _SMTP) else 0
            state.credentials = 0
            if result == _ACCEPTED:
                return DONE_READING
    return KEEP_READING


def _greeted_by(application: Application, *greeting: bytes | tuple[int, ...]) -> Protocol:
    return Protocol(
        application.name.lower(),
        application,
        openings=(Opening(*greeting, sender=SERVER, first=True),),
        read=read,
        state=_STATE,
        service=Service.LOGIN,
        reports_gaps=False,
    )


FTP = _greeted_by(Application.FTP, b"220", tuple(b" -"))
POP3 = _greeted_by(Application.POP3, b"+OK")
IMAP = _greeted_by(Application.IMAP, b"* OK")
