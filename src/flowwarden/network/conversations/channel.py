"""A report of a channel, for Python."""

from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_network
from itertools import repeat
from typing import NamedTuple

import numpy as np

from flowwarden.network.conversations.channel_state import LOOKED_UP, NOT_LOOKED_UP, SHAPE_UNITS
from flowwarden.network.conversations.registered_domains import domain_texts
from flowwarden.records import ICMP, LOGIN_PORTS, TCP, UDP, Application, address_text

NTP_PORT = 123
NAME_SERVICE, TIME_SERVICE, PING = (UDP, 53), (UDP, NTP_PORT), (ICMP, 0)
HOUSEKEEPING = NAME_SERVICE, TIME_SERVICE, PING
NETBIOS_SESSION = (TCP, 139)
FIRST_HIGH_PORT = 1024

# A device is run or reprogrammed through these: remote shells and desktops, file sharing, and the
# plant's own protocols.
CONTROL_PORTS = frozenset(
    {*LOGIN_PORTS, 69, 135, 161, 445, 623, 830, 5555, 5985, 5986, 7547}
    | {102, 502, 789, 1911, 2404, 4840, 9600, 20000, 44818, 47808}
)
# Where the clouds of devices and apps listen: the web, MQTT, AMQP, XMPP and push, mail, STUN, VPNs.
CLOUD_PORTS = frozenset(
    {80, 443, 853, 8080, 8443, 1883, 8883, 5671, 5672, 5683, 5684, 5222, 5223, 5228}
    | {25, 465, 587, 993, 995, 3478, 3479, 5349, 19302, 5060, 5061, 500, 4500, 1194, 51820}
)
IRC_PORTS = frozenset({194, *range(6660, 6670), 6697})


def service_text(protocol: int, port: int) -> str:
    return (
        "by ping" if protocol == ICMP else f"on {'TCP' if protocol == TCP else 'UDP'} port {port}"
    )


LARGEST_TIME_PACKET = 128  # bytes, on average; more is not NTP, whatever its port


class Channel(NamedTuple):
    """See `CHANNEL` for the fields from `key` on."""

    client: str
    server: str
    domain: str
    shape: list[float]  # of `last_period`, as logarithms; empty if that is 0
    key: int
    first: int
    resumed: int
    tick: int
    time: int
    protocol: int
    dst_port: int
    src_port: int
    application: int
    patterns: int
    naming: int
    contacts: int
    failures: int
    failing_since: int
    served_at: int
    online_at: int
    held: int
    interval: float
    src_bytes: int
    dst_bytes: int
    packets: int
    last_period: int
    is_answered: bool
    is_joined_midway: bool
    is_client_near: bool
    is_server_near: bool
    is_client_inside: bool
    is_server_inside: bool
    is_news: bool

    @property
    def service(self) -> tuple[int, int]:
        return self.protocol, self.dst_port

    @property
    def asks_the_time(self) -> bool:
        is_ntp = self.dst_port == NTP_PORT and self.protocol == UDP
        return is_ntp and self.src_bytes <= LARGEST_TIME_PACKET * self.packets

    @property
    def is_housekeeping(self) -> bool:
        """Every device repeats these at a steady pace."""
        is_lookup = self.service == NAME_SERVICE and not self.is_disguised
        return self.asks_the_time or is_lookup or self.service == PING

    @property
    def is_like_a_cloud(self) -> bool:
        return self.naming == LOOKED_UP and self.dst_port in CLOUD_PORTS

    @property
    def is_disguised(self) -> bool:
        """The client's lookups can be read, but this, on their port, is something else."""
        is_readable = self.naming == NOT_LOOKED_UP and not self.is_server_inside
        return is_readable and self.application != Application.DNS


def channels_in(records: np.ndarray) -> Iterator[Channel]:
    clients, servers = (
        map(address_text, records[f"{end}_high"].tolist(), records[f"{end}_low"].tolist())
        for end in ("src", "dst")
    )
    domains = domain_texts(records)
    shapes: list[list[float]] = [[]] * len(records)
    ended = records["last_period"].nonzero()[0]
    logarithms = np.log1p(records["last_shape"][ended] / SHAPE_UNITS).round(2)
    for index, shape in zip(ended.tolist(), logarithms.tolist(), strict=True):
        shapes[index] = shape
    numbers = (records[name].tolist() for name in Channel._fields[4:])
    rows = zip(clients, servers, domains, shapes, *numbers, strict=True)
    return map(tuple.__new__, repeat(Channel), rows)


@lru_cache(maxsize=1 << 14)
def network_of(address: str) -> str:
    """What stands for an outside peer that has no name."""
    if ":" in address:
        return str(ip_network((address, 32), strict=False))
    return f"{address.rsplit('.', 2)[0]}.0.0/16"
