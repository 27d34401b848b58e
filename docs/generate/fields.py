"""The page of the exports' columns, from their declarations."""

from flowwarden import fields

INTRODUCTION = """\
# Fields

The source is always the connection's client. What was not seen, or does not apply, is null. The
CIC columns follow [rules of their own](classifiers.md#cic-flows)."""
EXPORTS = {
    "Flows: `flowwarden flows`": fields.FLOW_FIELDS,
    "Flows, as in the corrected CICIDS2017: `flowwarden flows --fields cic`": fields.CIC_FIELDS,
    "MQTT messages: `flowwarden mqtt`": fields.MQTT_FIELDS,
    "TCP packets, as in MQTTset: `flowwarden mqtt --per-packet`": fields.PACKET_FIELDS,
    "Requests to controllers: `flowwarden operations`": fields.OPERATION_FIELDS,
}


def page() -> str:
    lines = [INTRODUCTION]
    for title, columns in EXPORTS.items():
        lines += ["", f"## {title}", "", "| Field | Type | Unit | Meaning |", "|---|---|---|---|"]
        lines += [
            f"| `{f.name}` | {f.dtype.base_type()} | {f.unit} | {f.meaning} |" for f in columns
        ]
    return "\n".join(lines) + "\n"
