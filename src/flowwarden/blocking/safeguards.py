"""Who is never blocked, whatever the evidence."""

import numpy as np

from flowwarden.blocking.shared_addresses import LASTING
from flowwarden.network.addresses import Networks
from flowwarden.records import (
    ANSWERED,
    MIDSTREAM,
    OPENED,
    PROVEN,
    REPORTED,
    SERVER_PORTS,
    TCP,
    UDP,
    Batch,
    Service,
    address_text,
)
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
        is_served = (rows["service"] == Service.MQTT) | np.isin(
            rows["dst_port"], list(_SERVER_ROLES)
        )
        rows = rows[is_served & _was_asked_and_answered(rows)]
        is_ours = inside.hold(rows["src_high"], rows["src_low"])
        rows = rows[is_ours | inside.hold(rows["dst_high"], rows["dst_low"])]
        before = len(self.roles)
        columns = (rows[name].tolist() for name in ("dst_high", "dst_low", "dst_port"))
        for high, low, port in sorted(set(zip(*columns, strict=True))):
            if len(self.roles) < MAX_SERVERS:
                self.roles.setdefault(address_text(high, low), _SERVER_ROLES.get(port, "broker"))
        return len(self.roles) > before


def _was_asked_and_answered(rows: np.ndarray) -> np.ndarray:
    """Whoever sends from a server's port is taken for the server, so that alone must not count."""
    marks, is_tcp = rows["marks"], rows["protocol"] == TCP
    is_two_way = (rows["src_packets"] > 0) & (rows["dst_packets"] > 0)
    is_unasked = (marks & OPENED > 0) & ~is_two_way
    # A service that replies to a stranger's packet, such as NTP, would pass for a client.
    port = rows["src_port"]
    is_client = ((port >= 1024) & ~np.isin(port, SERVER_PORTS)) | np.isin(port, (53, 67, 68))
    has_answer = (marks & (ANSWERED | MIDSTREAM) == ANSWERED) & ~is_unasked
    is_lasting = is_tcp & is_two_way & (rows["age"] >= LASTING) & (marks == 0)
    has_handshake = is_tcp & (marks & (PROVEN | REPORTED) > 0)
    return is_client & (has_handshake | is_lasting | (has_answer & (rows["protocol"] == UDP)))


def declared_protection(address: str, declared: Declared, never: Networks) -> str | None:
    if address in never:
        return "the site file says never to block it"
    if declared.critical:
        return "it is a critical device"
    role = next((role for role in PROTECTED_ROLES if role in declared.called), None)
    return f"it is a {role}" if role else None
