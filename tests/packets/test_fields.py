from flowwarden import fields
from tests.packets.build import Connection, publish


def test_exports_have_the_declared_columns(read):
    reading = read(Connection().login().send(publish(qos=1)))
    assert reading.flows.schema == fields.schema(fields.FLOW_FIELDS)
    assert reading.messages.schema == fields.schema(fields.MQTT_FIELDS)
    assert reading.segments.schema == fields.schema(fields.PACKET_FIELDS)
    last = reading.messages.select(
        "type", "topic", "qos", "packet_id", "payload_bytes", "code"
    ).row(-1)
    assert last == ("PUBLISH", "plant/level", 1, 7, 2, None)
