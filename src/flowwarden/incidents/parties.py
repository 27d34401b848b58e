"""Where an incident's parties are: on the internet or not, and in which networks."""

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_network

from flowwarden.text import is_address

PRIVATE = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "::1/128",
    "fc00::/7",
    "fe80::/10",
)
MAX_NETWORKS = 20  # that stand for an incident's targets; more could not be read
_PRIVATE = frozenset(PRIVATE)


def is_local(party: str) -> bool:
    """Whether it is anything but an address or a network on the internet."""
    return _as_network(party) is None or is_among(party, _PRIVATE)


def networks_of(parties: Iterable[str]) -> list[str]:
    """Their subnets, with neighbours merged. None if they are scattered, or not all addresses."""
    subnets = set(map(_subnet_of, parties))
    ipv4 = [each for each in subnets if isinstance(each, IPv4Network)]
    ipv6 = [each for each in subnets if isinstance(each, IPv6Network)]
    merged = [*map(str, collapse_addresses(ipv4)), *map(str, collapse_addresses(ipv6))]
    return merged if len(merged) <= MAX_NETWORKS and None not in subnets else []


@lru_cache(maxsize=1 << 14)  # Each revision of an incident has much the same targets.
def _subnet_of(party: str) -> IPv4Network | IPv6Network | None:
    return ip_network((party, 64 if ":" in party else 24), False) if is_address(party) else None


@lru_cache(maxsize=1 << 14)
def is_among(party: str, named: frozenset[str]) -> bool:
    """Whether an address or a network is one of these, or lies wholly in a network among them."""
    if party in named:
        return True
    if (inner := _as_network(party)) is None:
        return False
    networks = filter(None, (_as_network(each) for each in named if "/" in each))
    return any(inner[0] in outer and inner[-1] in outer for outer in networks)


@lru_cache(maxsize=1 << 10)
def _as_network(party: str) -> IPv4Network | IPv6Network | None:
    """None for a MAC address, or a sensor's name."""
    try:
        return ip_network(party)
    except ValueError:
        return None
