"""Who is never blocked, whatever the evidence."""

import numpy as np

from flowwarden.network.addresses import Networks
from flowwarden.records import ANSWERED, TCP, UDP, Batch, Service, address_text
from flowwarden.site.declared_devices import Declared
from flowwarden.site.site_file import GATEWAY_ROLES

PROTECTED_ROLES = (*GATEWAY_ROLES, "resolver", "dns", "broker")
MAX_SERVERS = 10_000
_SERVER_ROLES = {53: "resolver", 853: "resolver", 67: "DHCP server", 1883: "broker", 8883: "broker"}


class SeenServers:
    """The resolvers, DHCP servers and brokers that have answered devices of the site."""

    def __init__(self, roles: dict[str, str]) -> None:
        self.roles = roles  # by address

    def note(self, batch: Batch, inside: Networks) -> bool:
        """Whether there are new ones."""
        rows = batch.activity
        is_mqtt = (rows["service"] == Service.MQTT) & (rows["dst_bytes"] > 0)
        is_asked = (rows["marks"] & ANSWERED > 0) & np.isin(rows["dst_port"], list(_SERVER_ROLES))
        rows = rows[(is_asked | is_mqtt) & np.isin(rows["protocol"], (TCP, UDP))]
        is_ours = inside.hold(rows["src_high"], rows["src_low"])
        rows = rows[is_ours | inside.hold(rows["dst_high"], rows["dst_low"])]
        before = len(self.roles)
        columns = (rows[name].tolist() for name in ("dst_high", "dst_low", "dst_port"))
        for high, low, port in sorted(set(zip(*columns, strict=True))):
            if len(self.roles) < MAX_SERVERS:
                self.roles.setdefault(address_text(high, low), _SERVER_ROLES.get(port, "broker"))
        return len(self.roles) > before


def declared_protection(address: str, declared: Declared, never: Networks) -> str | None:
    if address in never:
        return "the site file says never to block it"
    if declared.critical:
        return "it is a critical device"
    role = next((role for role in PROTECTED_ROLES if role in declared.called), None)
    return f"it is a {role}" if role else None
