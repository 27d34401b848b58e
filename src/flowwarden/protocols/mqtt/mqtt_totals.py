"""What only exports and trained detectors count of MQTT."""

from flowwarden.jit import kernel
from flowwarden.packets.batch_writing import keep_text
from flowwarden.packets.engine_state import EXPORTING_MESSAGES
from flowwarden.packets.lines import lower
from flowwarden.packets.packet import Bytes, Record
from flowwarden.packets.wire import as_record, byte, copy_bytes, copy_record
from flowwarden.protocols.mqtt.mqtt_rules import CONNACK, CONNECT, PUBLISH, SUBSCRIBE
from flowwarden.protocols.mqtt.mqtt_state import MAX_CLIENT_ID, TOTALS
from flowwarden.records import Application

_MQTT = Application.MQTT.value


@kernel
def totals_of(engine: Record, flow: Record) -> Record:
    statistics = engine.statistics[flow.slot]
    statistics.totals_of = _MQTT
    return as_record(statistics.totals, TOTALS)


@kernel
def _find(text: Bytes, name: Record, secret: Record) -> tuple[int, int]:
    """Where the kept part of a client id repeats a secret, in any case; else an empty span."""
    for offset in range(min(name.size - secret.size + 1, MAX_CLIENT_ID) if secret.size > 0 else 0):
        size, start = 0, name.start + offset
        while size < secret.size and (
            lower(byte(text, start + size)) == lower(byte(text, secret.start + size))
        ):
            size += 1
        if size == secret.size:
            return offset, min(offset + size, MAX_CLIENT_ID)
    return 0, 0


@kernel
def _add_connect(engine: Record, totals: Record, message: Record) -> None:
    totals.connects += 1
    totals.keep_alive = message.keep_alive + 1
    size = min(message.client_id.size, MAX_CLIENT_ID)
    totals.client_id_size = size + 1
    if size > 0:
        copy_bytes(totals.client_id, 0, engine.text, message.client_id.start, size)
    repeated, totals.user_hash = totals.repeated, message.user_hash
    repeated[0], repeated[1] = _find(engine.text, message.client_id, message.user_name)
    repeated[2], repeated[3] = _find(engine.text, message.client_id, message.password)


@kernel
def add_message(engine: Record, flow: Record, message: Record, version: int) -> None:
    """Count a message, and keep it if messages are what is exported."""
    totals, kind = totals_of(engine, flow), message.first_byte >> 4
    totals.messages, totals.version = totals.messages + 1, version
    if kind == PUBLISH:
        totals.publishes += 1
        totals.published_bytes += max(message.payload_size, 0)
    elif kind == CONNECT:
        _add_connect(engine, totals, message)
    totals.subscribes += kind == SUBSCRIBE
    totals.refusals += kind == CONNACK and message.code > 0
    if not engine.keeps_messages:
        return
    if engine.purpose == EXPORTING_MESSAGES and kind != CONNECT and totals.client_id_size:
        span = message.client_id
        span.start, span.size = keep_text(engine, totals.client_id, 0, totals.client_id_size - 1)
    copy_record(message.ends, flow.ends)
    message.time, message.version = engine.packet_time, version
    engine.message_count += 1
