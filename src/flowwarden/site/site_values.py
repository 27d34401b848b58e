"""The values that the site file's keys take, each checked and put in one spelling."""

import difflib
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import cache
from ipaddress import ip_interface
from typing import Annotated, Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BeforeValidator, PlainValidator

from flowwarden.incidents.sample_flows import PROTOCOL_NAMES
from flowwarden.network.detections.catalogue import all_kinds
from flowwarden.records import TCP, UDP, is_mac
from flowwarden.site.schedules import WeeklyPeriod
from flowwarden.text import period

MAX_PORT = 65_535
_PROTOCOLS = {name: number for number, name in PROTOCOL_NAMES.items()}
# What /etc/services lacks on most machines.
_PORTS = {"mqtt": 1883, "mqtts": 8883, "modbus": 502, "dnp3": 20000, "s7": 102, "iec104": 2404}
_PORTS |= {"enip": 44818, "bacnet": 47808, "coap": 5683, "opcua": 4840, "dns": 53, "rdp": 3389}


class PortRange(NamedTuple):
    protocols: tuple[int, ...]
    first: int = 0
    last: int = MAX_PORT

    def holds(self, protocol: int, port: int) -> bool:
        return protocol in self.protocols and self.first <= port <= self.last


def nearest(word: str, known: Iterable[str]) -> str:
    """Advice for a word that is none of the known ones."""
    spelled = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(word.lower(), spelled, 1):
        return f"did you mean {spelled[close[0]]}?"
    return f"known: {', '.join(list(spelled.values())[:30]) or 'none'}"


def looks_like_address(text: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+\.[\d*./-]*|[\da-fA-F:.]*:[\da-fA-F:./]*", text))


def network_of(text: str) -> str:
    """An address is a network of one."""
    try:
        found = ip_interface(text)
    except ValueError:
        raise ValueError(f"{text} is no address, and no network such as 10.2.0.0/16") from None
    if found.ip != found.network.network_address:
        raise ValueError(f"{text} is ambiguous: write {found.ip} or {found.network}")
    return str(found.network)


def _party(text: str) -> str:
    if is_mac(text):
        return text.lower()
    return network_of(text) if looks_like_address(text) else text


def domain_above(party: str) -> str:
    """The registered domain of a name that lies under one, and else nothing."""
    name = party.casefold().removeprefix("*.")
    if looks_like_address(party) or name.count(".") < 2:
        return ""
    domain = _suffixes().privatesuffix(name) or name
    return "" if domain == name else domain


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


def _mac(text: str) -> str:
    digits = re.sub(r"[:.-]", "", text.lower())
    if not re.fullmatch(r"[\da-f]{12}", digits):
        raise ValueError(f"{text} is no MAC address, such as 00:1b:1b:0a:2c:4e")
    return bytes.fromhex(digits).hex(":")


def _service(text: str) -> PortRange:
    words = text.lower().split("/")
    protocols = tuple(_PROTOCOLS[word] for word in words if word in _PROTOCOLS)
    ports = "/".join(word for word in words if word not in _PROTOCOLS)
    if protocols and not ports:
        return PortRange(protocols)
    with suppress(OSError, ValueError):
        numbers = re.fullmatch(r"(\d+)(?:-(\d+))?", ports)
        first = int(numbers[1]) if numbers else _PORTS.get(ports) or socket.getservbyname(ports)
        last = int(numbers[2] or first) if numbers else first
        if first <= last <= MAX_PORT:
            return PortRange(protocols or (TCP, UDP), first, last)
    raise ValueError(f'{text} is no service; write 502, "tcp/502", "udp/5000-5010" or "icmp"')


def _kind(text: str) -> str:
    if text.lower() not in all_kinds():
        raise ValueError(f"{text} is no kind of incident ({nearest(text, all_kinds())})")
    return text.lower()


def _zone(text: str) -> str:
    try:
        return ZoneInfo(text).key
    except (LookupError, ValueError, OSError):
        # Abbreviations that are spelled alike lie hours apart.
        zones = [name for name in available_timezones() if "/" in name]
        close = difflib.get_close_matches(text, zones, 1, cutoff=0.5)
        raise ValueError(
            f"{text} is no time zone; write one such as {close[0] if close else 'Europe/Berlin'}"
        ) from None


def _last_moment(value: Any) -> datetime:
    """A day counts to its end."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = (datetime if ":" in value else date).fromisoformat(value.strip())
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time.max)
    raise ValueError("must be a date such as 2027-03-31, with or without a time")


def _from_text(parse: Callable[[str], Any]) -> PlainValidator:
    def check(value: Any) -> Any:
        if type(value) not in (str, int) or not str(value).strip():
            raise ValueError("must be a text in quotes, and not an empty one")
        return parse(str(value).strip())

    return PlainValidator(check)


def _listed(value: Any) -> Any:
    if value == []:  # It would mean "any", where the writer meant "none".
        raise ValueError("is an empty list; leave the key out, or name something")
    return value if isinstance(value, list) else [value]


_ONE_OR_MORE = BeforeValidator(_listed)
NetworkList = Annotated[tuple[Annotated[str, _from_text(network_of)], ...], _ONE_OR_MORE]
PartyList = Annotated[tuple[Annotated[str, _from_text(_party)], ...], _ONE_OR_MORE]
MacList = Annotated[tuple[Annotated[str, _from_text(_mac)], ...], _ONE_OR_MORE]
ServiceList = Annotated[tuple[Annotated[PortRange, _from_text(_service)], ...], _ONE_OR_MORE]
KindList = Annotated[tuple[Annotated[str, _from_text(_kind)], ...], _ONE_OR_MORE]
Schedule = Annotated[
    tuple[Annotated[WeeklyPeriod, _from_text(WeeklyPeriod.parse)], ...], _ONE_OR_MORE
]
ZoneName = Annotated[str, _from_text(_zone)]
LastMoment = Annotated[datetime, PlainValidator(_last_moment)]
Duration = Annotated[timedelta, _from_text(period)]
