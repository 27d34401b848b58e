"""Incidents as Suricata EVE alerts, which SIEMs already know how to read."""

import zlib
from ipaddress import ip_address
from typing import Any

from flowwarden.incidents.incident import Incident
from flowwarden.incidents.kinds import Kind
from flowwarden.network.detections.catalogue import kind_named
from flowwarden.text import moment

_PRIORITIES = {"high": 1, "medium": 2, "low": 3}
_PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP"}
_FIRST_LOCAL_SIGNATURE = 1_000_000  # ids from here to 1,999,999 are for local rules


def to_eve(incident: Incident) -> dict[str, Any]:
    """The alert's addresses are those of a sample flow. The whole incident is in `flowwarden`."""
    kind = kind_named(incident.kind)
    offset = zlib.crc32(ascii(incident.kind).encode()) % _FIRST_LOCAL_SIGNATURE
    return {
        "timestamp": moment(incident.detected_at).strftime("%Y-%m-%dT%H:%M:%S.%f%z"),
        "event_type": "alert",
        **{name: value for name, value in _ends(incident).items() if value is not None},
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": _FIRST_LOCAL_SIGNATURE + offset,
            "rev": 1,
            "signature": f"flowwarden {incident.kind}",
            "category": kind.category,
            "severity": _PRIORITIES[incident.severity],
            **_metadata(kind, incident),
        },
        "flowwarden": incident.to_json(),
    }


def _metadata(kind: Kind, incident: Incident) -> dict[str, Any]:
    """The keys that the Emerging Threats rules use. The leading reason's technique is the first."""
    usual = " ".join(kind.technique or ())
    texts = [reason.technique or usual for reason in incident.reasons] or [usual]
    techniques = dict(text.partition(" ")[::2] for text in texts if text)
    if not techniques:
        return {}
    names = [name.replace(" ", "_") for name in techniques.values()]
    return {"metadata": {"mitre_technique_id": list(techniques), "mitre_technique_name": names}}


def _ends(incident: Incident) -> dict[str, Any]:
    if not incident.flows:
        return {"src_ip": _address(incident.sources), "dest_ip": _address(incident.targets)}
    flow = incident.flows[0]
    protocol = _PROTOCOLS.get(flow["protocol"], str(flow["protocol"]))
    has_ports = protocol.upper() in ("TCP", "UDP")
    return {
        "src_ip": _address([flow["src_ip"]]),
        "src_port": flow["src_port"] if has_ports else None,
        "dest_ip": _address([flow["dst_ip"]]),
        "dest_port": flow["dst_port"] if has_ports else None,
        "proto": protocol,
        "community_id": flow.get("community_id"),
    }


def _address(names: list[str]) -> str | None:
    """A SIEM refuses an event whose address field holds a sensor's name or a MAC address."""
    try:
        return str(ip_address(names[0]))
    except (IndexError, ValueError):
        return None
