"""The sample flows of an incident."""

import logging
from functools import lru_cache
from operator import itemgetter
from typing import Any

from flowwarden.records import ARP, ICMP, ICMPV6, TCP, UDP
from flowwarden.text import SECOND, rfc3339

MAX_SAMPLES = 5
PROTOCOL_NAMES = {TCP: "tcp", UDP: "udp", ICMP: "icmp", ICMPV6: "icmpv6", ARP: "arp"}
_ends = itemgetter("protocol", "src_ip", "dst_ip", "src_port", "dst_port")


def sample_flow(
    time: int, addresses: tuple[str, str], ports: tuple[int, int], protocol: int
) -> dict[str, Any]:
    """Client first. For ICMP the ports are its type and code."""
    return {
        "start": f"{_whole_second(time // SECOND)}{time % SECOND // 1000:06}Z",
        "src_ip": addresses[0],
        "src_port": ports[0],
        "dst_ip": addresses[1],
        "dst_port": ports[1],
        "protocol": protocol,
    }


@lru_cache(maxsize=1 << 10)
def _whole_second(second: int) -> str:
    return rfc3339(second * SECOND).removesuffix("000000Z")


def distinct_samples(flows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each connection once, as it was first sampled."""
    first: dict[tuple[Any, ...], dict[str, Any]] = {}
    for flow in flows:
        first.setdefault(_ends(flow), flow)
    return list(first.values())[:MAX_SAMPLES]


def with_community_id(flow: dict[str, Any]) -> dict[str, Any]:
    return flow | {"community_id": _community_id(*_ends(flow))}


@lru_cache(maxsize=1 << 14)  # Each revision of an incident has the same flows.
def _community_id(protocol: int, source: str, target: str, *ports: int) -> str | None:
    import communityid

    logging.getLogger("communityid").setLevel(logging.WARNING)  # At INFO it dumps each field.
    known_ports = ports if protocol in PROTOCOL_NAMES else (None, None)
    try:
        ends = communityid.FlowTuple(protocol, source, target, *known_ports)
    except communityid.FlowTupleError:  # as for a log that pairs IPv4 with IPv6
        return None
    hasher = communityid.CommunityID()  # Its `calc` spends half its time on a line for its log.
    return hasher.render(hasher.hash(ends.in_nbo().in_order()))
