"""Keeping the packets of `watch`'s incidents, from a ring of the latest traffic."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flowwarden.errors import InputError, one_line
from flowwarden.evidence.incident_packets import Gathering, Selector, gather, mark_addresses
from flowwarden.evidence.packet_ring import PacketRing
from flowwarden.evidence.packet_sets import PacketSet
from flowwarden.evidence.pcapng_writing import packet_file, read_packets
from flowwarden.incidents.incident import Incident
from flowwarden.incidents.packet_file import Absence, EvidenceSettings, PacketFile
from flowwarden.io.progress import log
from flowwarden.packets.packet import FRAME
from flowwarden.store.connection import Store
from flowwarden.store.stored_packets import describe_packets, packets_path, save_packets
from flowwarden.text import SECOND

if TYPE_CHECKING:
    from flowwarden.packets.engine import Engine

# Seconds between the writes of an open incident's file. They double from the first to the second.
PAUSES = (5, 60)
_SHARE_OF_RING = 0.25  # Once so much is new, all is searched, before any of it can be pushed out.
_AT_ONCE = 32  # incidents whose packets are in memory together


@dataclass
class _Followed:
    selector: Selector
    is_closed: bool = False
    from_serial: int = 0
    due: float = 0
    pause: float = PAUSES[0]


def warm_up() -> None:
    """Load or compile the kernels now, and not while packets wait."""
    PacketRing(0, keeps_whole=False).add(np.empty(0, np.uint8), np.empty(0, FRAME))
    Selector((), (), 0, 0).among(PacketSet().at(np.empty(0, np.int64)))
    mark_addresses(PacketSet().packets, np.zeros(1, bool))


class PacketKeeper:
    """An incident's file is all that is held of its packets, so it goes on after a restart."""

    def __init__(self, store: Store, engine: "Engine | None") -> None:
        self._store, self._engine = store, engine
        self._keeping: EvidenceSettings | None = None
        self._ring: PacketRing | None = None
        self._followed: dict[str, _Followed] = {}
        self._searched_bytes = 0
        self._fault = ""

    def use(self, keeping: EvidenceSettings) -> None:
        before, self._keeping = self._keeping, keeping
        if not self._engine or keeping == before:
            return
        if self._ring and before and keeping.keep == before.keep:
            self._ring.size = keeping.ring_megabytes * 1e6
            return
        self.write(everything=True)
        self._ring, self._searched_bytes = None, 0
        if keeping.keep != "nothing":
            warm_up()
            self._ring = PacketRing(keeping.ring_megabytes * 1e6, keeping.keep == "packets")
            self._ring.judged_until = 0
        self._engine.on_frames = self._ring.add if self._ring else None
        for each in self._followed.values():
            each.from_serial = 0

    def follow(self, revisions: list[Incident], watermark: int = 0) -> None:
        """Call it after each batch, once its revisions are stored, with its watermark."""
        for incident in revisions:
            selector = Selector.of(incident)
            followed = self._followed.setdefault(incident.id, _Followed(selector))
            if selector != followed.selector:
                followed.from_serial = 0
            followed.selector, followed.is_closed = selector, incident.status == "closed"
        ring = self._ring
        if ring and ring.added_bytes - self._searched_bytes > _SHARE_OF_RING * ring.size:
            self.write(everything=True)
        if ring:
            ring.judged_until = watermark * SECOND

    def write(self, everything: bool = False) -> None:
        """The files that are due. A disk that takes none must not stop the watching."""
        if everything and self._ring:
            self._searched_bytes = self._ring.added_bytes
        now = time.monotonic()
        due = [
            id
            for id, each in self._followed.items()
            if everything or each.is_closed or each.due <= now
        ]
        try:
            for start in range(0, len(due), _AT_ONCE):
                self._write(due[start : start + _AT_ONCE])
        except (InputError, OSError) as error:
            if not self._fault:
                log.warning("Packets cannot be kept for now: %s.", one_line(error))
            self._fault = one_line(error)
        else:
            self._fault = "" if due else self._fault
        for id in due:
            each = self._followed[id]
            each.due, each.pause = now + each.pause, min(2 * each.pause, PAUSES[1])
            if each.is_closed:
                del self._followed[id]

    def _write(self, ids: list[str]) -> None:
        if not self._ring:
            absence: Absence = "turned off" if self._engine else "no packets"
            if new := [id for id in ids if not describe_packets(self._store, id)]:
                save_packets(self._store, dict.fromkeys(new, absence))
            return
        blocks, next_serial = self._ring.blocks()
        followed = [self._followed[id] for id in ids]
        gatherings = [Gathering(each.selector, each.from_serial) for each in followed]
        gather(blocks, gatherings)
        found: dict[str, PacketFile | Absence] = {}
        for id, each, gathering in zip(ids, followed, gatherings, strict=True):
            if gathering.parts or self._needs_a_look(id, each):
                found[id] = self._with_earlier(id, gathering, self._ring.keeps_whole) or "not found"
        if found:
            save_packets(self._store, found)
        for each in followed:
            each.from_serial = next_serial

    def _needs_a_look(self, id: str, followed: _Followed) -> bool:
        """Without new packets: to say that there are none, or to drop those past the end."""
        row = describe_packets(self._store, id)
        return not row or (row["last"] or 0) > followed.selector.until

    def _with_earlier(self, id: str, gathering: Gathering, is_whole: bool) -> PacketFile | None:
        path, earlier = packets_path(self._store, id), PacketSet()
        with suppress(FileNotFoundError, InputError):  # A damaged file is begun anew.
            earlier = read_packets(str(path), path.read_bytes(), is_whole)
        if not len(earlier) and not describe_packets(self._store, id):
            return packet_file(gathering, is_whole)
        earlier = earlier.at(np.flatnonzero(earlier.packets["time"] <= gathering.selector.until))
        new = gathering.result()
        gathering.parts = [new.at(np.flatnonzero(~np.isin(new.identities(), earlier.identities())))]
        earlier.packets["serial"] -= len(earlier)
        gathering.add(earlier)
        row = describe_packets(self._store, id)
        gathering.is_sampled |= bool(row and row["is_sampled"])
        return packet_file(gathering, is_whole)
