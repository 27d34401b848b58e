"""What devices are called."""

from dataclasses import dataclass, field

from flowwarden.network.user_names import hashed, new_key
from flowwarden.network.windows.windows import Sighting
from flowwarden.records import EventKind

MAX_NAMED = 100_000


@dataclass
class Names:
    hosts: dict[str, str] = field(default_factory=dict)  # from DHCP or mDNS
    clients: dict[str, str] = field(default_factory=dict)  # the client id; empty if it has several
    user_key: str = ""

    def hashed_user(self, seen: Sighting) -> str:
        # The key is from the traffic, so that the same input gives the same model.
        self.user_key = self.user_key or new_key(f"{seen.time} {seen.address} {seen.src_port}")
        return hashed(seen.detail, self.user_key)

    def observe(self, seen: Sighting) -> None:
        if len(self.hosts) + len(self.clients) >= MAX_NAMED:
            return
        if seen.kind == EventKind.HOST_NAME:
            self.hosts[seen.address] = seen.text
        elif seen.kind == EventKind.CONNECT:
            is_same = self.clients.get(seen.address, seen.text) == seen.text
            self.clients[seen.address] = seen.text if is_same else ""

    def of(self, address: str, learned: str = "") -> str:
        """A learned name outranks a client id, which an attacker may have just made up."""
        return self.hosts.get(address) or learned or self.clients.get(address, "")
