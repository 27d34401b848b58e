"""Keeping what a `scan` found."""

import math
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from flowwarden.incidents.incident import Incident, incident_id
from flowwarden.incidents.packet_file import Absence, PacketFile
from flowwarden.io.files import PathLike
from flowwarden.learning.model_file import Model
from flowwarden.store.database import open_store
from flowwarden.store.fingerprints import read_counted
from flowwarden.store.rescans import replace_earlier
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_incidents import incident_parties, save_incidents
from flowwarden.store.stored_labels import read_lessons
from flowwarden.store.stored_models import add_model, choose_model
from flowwarden.store.stored_packets import incidents_with_packets, prune_packets, save_packets
from flowwarden.store.traffic import TrafficTally


class ScanRecord:
    """Make one before the scan, so that a bad state folder is refused at once."""

    def __init__(self, state: PathLike, site: str = "", is_one_of_many: bool = False) -> None:
        self.store = open_store(state, create=True, site=site, is_one_of_many=is_one_of_many)
        weakref.finalize(self, self.store.close)  # of a scan that fails
        self.traffic = TrafficTally(self.store)
        self.lessons = read_lessons(self.store)

    def detached_traffic(self) -> TrafficTally:
        """One that needs no store until it is written, and so can be filled on another machine."""
        return TrafficTally(read_counted(self.store))

    def close(self) -> None:
        self.store.close()

    def save(
        self,
        incidents: Sequence[Incident],
        model: Model,
        devices: Iterable[Mapping[str, Any]] = (),
        packets: Mapping[str, PacketFile | Absence] | None = None,
    ) -> None:
        """Store the whole scan, or nothing, and close the store.

        A second scan of the same traffic adds none, and its incidents replace the first one's.
        """
        with closing(self.store):
            before = incidents_with_packets(self.store)
            self._save(incidents, model, devices, packets or {})
            prune_packets(self.store, math.inf, before)  # of the incidents that were replaced

    def _save(
        self,
        incidents: Sequence[Incident],
        model: Model,
        devices: Iterable[Mapping[str, Any]],
        packets: Mapping[str, PacketFile | Absence],
    ) -> None:
        with (store := self.store).transaction():
            found = [self._with_own_id(incident) for incident in incidents]
            save_incidents(store, found)
            knows_site = getattr(model, "knows_site", False)
            replace_earlier(store, found, self.traffic.seen, clears=knows_site)
            save_devices(store, devices)
            if packets:
                ids = zip(incidents, found, strict=True)
                save_packets(store, {stored.id: packets[each.id] for each, stored in ids})
            self.traffic.write(store)
            version = add_model(store, model, "used by scan")
            # A scan must not change the model under a `watch` that shares the folder.
            if store.fact("health") is None:
                choose_model(store, version)

    def _with_own_id(self, incident: Incident) -> Incident:
        """An id is made of a time and an address, which may be the target's.

        Another capture of that second may show another attacker.
        """
        sources, _ = incident_parties(self.store, incident.id)
        if sources and incident.sources and sources.isdisjoint(incident.sources):
            return replace(incident, id=incident_id(0, f"{incident.id} {incident.sources[0]}"))
        return incident
