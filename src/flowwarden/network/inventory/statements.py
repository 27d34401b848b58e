"""What each device has said about itself, and when that changes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flowwarden.bounded import put_newest
from flowwarden.protocols.descriptions import facts_in
from flowwarden.records import (
    GROUP_MAC_BIT,
    IPV4_PREFIX,
    Batch,
    EventKind,
    Stated,
    address_text,
    is_mac,
)

MAX_SPEAKERS = 20_000
MAX_TOPICS = 128  # of one speaker: a rack has a model, a version and a number for each module
MAX_SHOWN = 4  # different values of one field, in the inventory
# Two services, or two modules behind one address, may answer in turn under the same topic.
ALTERNATES_WITHIN = 3600  # seconds
WATCHED = (Stated.MODEL, Stated.FIRMWARE, Stated.SERIAL)
# Of several that a device states, the first here. A controller's second port makes it a switch too.
_ROLES = ("controller", "HMI", "engineering station", "phone", "camera", "printer")
_ROLES_IN_ORDER = (*_ROLES, "access point", "router", "switch", "field device")
_FIELDS = ["tick", "code", "value", "application", "unit", "area", "text_start"]
_FIELDS += ["text_size", "src_high", "src_low"]


class StatedTopic(NamedTuple):
    """Only values under one topic can be compared: protocols word the same fact differently."""

    field: Stated
    is_deduced: bool  # from a description or a model, and not given as such
    unit: int
    application: int
    area: int


@dataclass
class Said:
    text: str
    last: int  # tick
    earlier: dict[str, int] = field(default_factory=dict)  # a few texts, each with its last tick


class NewStatement(NamedTuple):
    """A model, firmware or serial number that is the first on its topic, or another than before."""

    tick: int
    sender: str
    speaker: str  # the sender's chassis, if it has named one
    address: str  # that the speaker has given as its own, if any
    topic: StatedTopic
    text: str
    old: str
    since: int  # the tick at which the old text was last said


@dataclass
class Statements:
    said: dict[str, dict[StatedTopic, Said]] = field(default_factory=dict)  # by IP or MAC address
    chassis: dict[str, str] = field(default_factory=dict)  # by the MAC address of a port
    addresses: dict[str, str] = field(default_factory=dict)  # IPv4, by the speaker that claims it

    def take(self, batch: Batch) -> Iterator[NewStatement]:
        if not len(events := batch.events_of(EventKind.STATEMENT)):
            return
        # Who is speaking comes first: its MAC address, then its IP address.
        rank = np.maximum(events["code"].astype(np.int64), Stated.ADDRESS - 1)
        events = events.take(np.lexsort((-rank, events["time"], events["tick"])))
        for tick, code, value, *source, at, size, high, low in events[_FIELDS].tolist():
            sender, (application, unit, area) = address_text(high, low), source
            speaker = self.chassis.get(sender, sender)
            if code == Stated.MAC:
                self._note_chassis(sender, value)
            elif code == Stated.ADDRESS:
                if value:
                    address = address_text(0, IPV4_PREFIX | value)
                    put_newest(self.addresses, speaker, address, MAX_SPEAKERS)
            else:
                raw = batch.text[at : at + size].tobytes()
                for name, text in facts_in(application, Stated(code), raw).items():
                    topic = StatedTopic(name, name != code, unit, application, area)
                    if before := self._note(speaker, topic, text, tick):
                        address = self.addresses.get(speaker, "")
                        yield NewStatement(tick, sender, speaker, address, topic, text, *before)

    def _note_chassis(self, port: str, mac: int) -> None:
        """Only one of the same maker, so that not any host can speak for any other."""
        chassis = mac.to_bytes(6).hex(":")
        if is_mac(port) and chassis[:8] == port[:8] and not mac & GROUP_MAC_BIT:
            put_newest(self.chassis, port, chassis, MAX_SPEAKERS)

    def _note(
        self, speaker: str, topic: StatedTopic, text: str, tick: int
    ) -> tuple[str, int] | None:
        """The old text, if any, and its last tick; or None if there is nothing to report."""
        if speaker not in self.said and len(self.said) >= MAX_SPEAKERS:
            return None  # A flood of strangers must not push out what is known.
        topics = self.said.setdefault(speaker, {})
        if (said := topics.get(topic)) is None:
            if len(topics) >= MAX_TOPICS:
                return None
            topics[topic] = Said(text, tick)
            return ("", tick) if topic.field in WATCHED else None
        old, since, said.text, said.last = said.text, said.last, text, tick
        if old == text:
            return None
        alternates = text in said.earlier and abs(tick - said.earlier[text]) < ALTERNATES_WITHIN
        put_newest(said.earlier, old, since, MAX_SHOWN)
        return (old, since) if topic.field in WATCHED and not alternates else None

    def facts(self, speakers: Iterable[str]) -> dict[str, str]:
        """For the inventory, from all that is one device."""
        texts: dict[Stated, list[str]] = {}
        entries = [entry for each in speakers for entry in self.said.get(each, {}).items()]
        # What one protocol has replaced is out of date in another that has not been heard since.
        replaced = {(t.field, old): said.last for t, said in entries for old in said.earlier}
        for topic, said in sorted(entries, key=lambda entry: (entry[0][2:], entry[1].text)):
            if said.text in said.earlier or said.last > replaced.get((topic.field, said.text), -1):
                texts.setdefault(topic.field, []).append(said.text)
        facts = {name.name.lower(): _joined(texts[name]) for name in WATCHED if name in texts}
        facts |= {n.name.lower(): texts[n][0] for n in (Stated.NAME, Stated.VENDOR) if n in texts}
        if roles := [role for role in _ROLES_IN_ORDER if role in texts.get(Stated.ROLE, ())]:
            facts["role"] = roles[0]
        return facts


def _joined(texts: list[str]) -> str:
    """Without those that another includes."""
    distinct = list(dict.fromkeys(texts))
    whole = [text for text in distinct if not any(text in o for o in distinct if o != text)]
    return "; ".join(whole[:MAX_SHOWN])
