"""Deciding whom to block. It touches no firewall: it writes to the store, and to list files."""

import time
from contextlib import suppress

from flowwarden.blocking.handshakes import Handshakes
from flowwarden.blocking.list_files import ListFiles
from flowwarden.blocking.own_evidence import OwnEvidence
from flowwarden.blocking.safeguards import SeenServers, declared_protection
from flowwarden.blocking.shared_addresses import SharedAddresses
from flowwarden.blocking.this_machine import local_protection
from flowwarden.incidents.incident import Incident, at_least
from flowwarden.incidents.parties import PRIVATE
from flowwarden.io.progress import log
from flowwarden.network.addresses import Networks
from flowwarden.records import Batch
from flowwarden.site.declared_devices import DeclaredDevices
from flowwarden.site.site_tables import BlockTable
from flowwarden.store import stored_blocks
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError
from flowwarden.store.stored_blocks import Block, BlockState
from flowwarden.text import DAY, SECOND, duration, is_address

MAX_AGE = 600 * SECOND  # of evidence, so that a backlog of files blocks nobody
MAX_SPARED = 20  # With more sources, only the first is recorded as spared for lack of a handshake.
AUTHOR = "flowwarden"
_CURRENT_STATES = (BlockState.ACTIVE, BlockState.WAITING)
_PRIVATE = Networks(PRIVATE)
_LOG_LINES = {
    BlockState.ACTIVE: "Blocked {address} for {long}",
    BlockState.WAITING: "A block of {address} waits for approval",
    BlockState.DRY_RUN: "Dry run: would block {address} for {long}",
    BlockState.SPARED: "Not blocking {address}",
}


class Blocker:
    def __init__(self, store: Store, devices: DeclaredDevices) -> None:
        """`devices` is the running judge's, and knows what that knows."""
        self._store, self._devices = store, devices
        self._tables: dict[str, BlockTable] = {}
        self._shared = SharedAddresses(store.fact("shared addresses"))
        self._handshakes = Handshakes(self._shared)
        self._servers = SeenServers(store.fact("servers") or {})
        self._lists = ListFiles()
        self._listed = store.fact("listed") or {}
        self._is_unenforced = False
        self.active = 0  # blocks

    def use(self, tables: dict[str, BlockTable]) -> None:
        self._tables = tables
        facts = {
            name: {"max_blocks": t.max_blocks, "needs_nftables": not (t.path or t.dry_run)}
            for name, t in tables.items()
        }
        self._store.set_fact("blockers", facts)
        self._lift_protected_blocks()
        self.follow_changes()

    def follow(self, batch: Batch, revisions: list[Incident]) -> None:
        if not self._tables:
            return
        self._handshakes.note(batch)
        self._shared.note(batch)
        if self._servers.note(batch, self._devices.knowledge.inside):
            self._store.set_fact("servers", self._servers.roles)
            self._lift_protected_blocks()
        for incident in {revision.id: revision for revision in revisions}.values():
            with self._store.transaction():
                for name, table in self._tables.items():
                    self._consider(incident, name, table)
        if revisions:
            self.follow_changes()

    def follow_changes(self) -> None:
        store = self._store
        if self._shared.has_changed:
            store.set_fact("shared addresses", self._shared.since)
            self._shared.has_changed = False
        if normal := stored_blocks.labelled_normal(store):
            stored_blocks.lift_blocks(store, normal, AUTHOR, "its incident was labelled normal")
        active = [b for b in stored_blocks.current_blocks(store) if b.state == BlockState.ACTIVE]
        self.active = len({block.address for block in active})
        self._lists.write(
            {
                table.path: [block.address for block in active if block.blocker == name]
                for name, table in self._tables.items()
                if table.path and not table.dry_run
            }
        )
        self._note_lists()
        was_unenforced, self._is_unenforced = (
            self._is_unenforced,
            stored_blocks.is_unenforced(store),
        )
        if self._is_unenforced and not was_unenforced:
            log.warning(
                "Blocks reach nftables only while `flowwarden enforce --state %s` runs, "
                "and it does not.",
                store.folder,
            )

    def close(self) -> None:
        """Nothing would take an expired block off a list, so they stay empty until a restart."""
        self._lists.write({})
        with suppress(StoreError):
            self._note_lists()

    def _note_lists(self) -> None:
        """So that the console shows what is enforced, and not what was decided."""
        listed = {name: self._lists.describe(t.path) for name, t in self._tables.items() if t.path}
        if listed != self._listed:
            self._store.set_fact("listed", listed)
            self._listed = listed

    def _consider(self, incident: Incident, name: str, table: BlockTable) -> None:
        kinds = {incident.kind, incident.detector_kind}
        if incident.is_provisional or not at_least(incident.severity, table.min_severity):
            return
        if table.kind and kinds.isdisjoint(table.kind):
            return
        sources = list(filter(is_address, [*incident.sources, *incident.more_sources]))
        evidence = OwnEvidence(incident, sources, self._handshakes)
        for index, source in enumerate(sources):
            # A forged flood names other sources in every revision.
            is_recorded = incident.source_count <= MAX_SPARED
            if not (is_recorded or index == 0 or evidence.tallies[source]):
                continue
            earlier = stored_blocks.blocks_of(self._store, name, source)
            if self._is_settled(incident, source, table, earlier):
                continue
            state, why = self._verdict(incident, source, (name, table), evidence)
            is_repeat = any(
                (block.incident, block.state) == (incident.id, state) for block in earlier
            )
            if not (state == BlockState.SPARED and is_repeat):
                self._record(incident, source, (name, table), state, why)

    def _is_settled(
        self, incident: Incident, source: str, table: BlockTable, earlier: list[Block]
    ) -> bool:
        """A lift holds for the whole incident. After an expiry it takes new evidence."""
        now = time.time_ns()
        for block in earlier:
            is_pretended = block.state == BlockState.DRY_RUN and table.dry_run
            if block.state in _CURRENT_STATES or (is_pretended and block.expires > now):
                return True
            if block.incident != incident.id:
                continue
            if block.state == BlockState.LIFTED:
                return True
            if block.state == BlockState.EXPIRED or is_pretended:
                # A later end may be another source's doing, or one ordinary connection.
                is_own = self._handshakes.keeps_coming(
                    source, incident.targets, block.expires // SECOND
                )
                if incident.end <= block.expires or not is_own:
                    return True
        return False

    def _verdict(
        self,
        incident: Incident,
        source: str,
        blocker: tuple[str, BlockTable],
        evidence: OwnEvidence,
    ) -> tuple[BlockState, str]:
        name, table = blocker
        doubt = evidence.doubt(source)
        if not evidence.tallies[source] and "capture" not in self._devices.knowledge.source.name:
            doubt = "flow logs do not show that an address is not forged"
        if why := self._protection(source, table) or doubt:
            return BlockState.SPARED, why
        if not table.dry_run and time.time_ns() - incident.end > MAX_AGE:
            return BlockState.SPARED, f"its evidence is over {duration(MAX_AGE / SECOND)} old"
        waits = self._need_of_approval(incident, source, table) or evidence.need_of_approval(source)
        state = BlockState.WAITING if waits else BlockState.ACTIVE
        counted_as = BlockState.DRY_RUN if table.dry_run else state
        if stored_blocks.count_unexpired(self._store, name, counted_as) >= table.max_blocks:
            return BlockState.SPARED, f"there are {table.max_blocks} blocks already (max_blocks)"
        if table.dry_run:
            return BlockState.DRY_RUN, "it would wait for approval" if waits else ""
        return state, waits

    def _need_of_approval(self, incident: Incident, source: str, table: BlockTable) -> str:
        if table.devices == "ask" and self._is_device(source):
            return "it is a device of the site"
        if self._shared.was_shared(source, incident):
            return "several clients logged in through it before the incident"
        return ""

    def _protection(self, address: str, table: BlockTable) -> str | None:
        if role := self._servers.roles.get(address):
            return f"it is a {role}"
        if table.devices == "never" and self._is_device(address):
            return "it is a device of the site"
        declared, never = self._devices.declared(address), Networks(table.never)
        return declared_protection(address, declared, never) or local_protection(address)

    def _is_device(self, address: str) -> bool:
        """Where the site file has no networks of its family, a MAC address here will do."""
        knowledge, devices = self._devices.knowledge, self._devices
        is_told = any((":" in each) == (":" in address) for each in knowledge.site.networks)
        is_declared = bool(devices.declared(address).called)
        is_near = not is_told and (address in _PRIVATE or bool(devices.judge.mac_of(address)))
        return knowledge.is_inside(address) or is_declared or is_near

    def _record(
        self,
        incident: Incident,
        source: str,
        blocker: tuple[str, BlockTable],
        state: BlockState,
        why: str,
    ) -> None:
        (name, table), now = blocker, time.time_ns()
        seconds = round(table.duration.total_seconds())
        lasts = {BlockState.WAITING: DAY, BlockState.SPARED: 0}.get(state, seconds * SECOND)
        about = name, source, incident.id, incident.summary
        stored_blocks.add_block(
            self._store, Block(0, *about, state, why, seconds, now, now + lasts)
        )
        text = _LOG_LINES[state].format(address=source, long=duration(seconds))
        log.info("%s (%s, incident %s)%s.", text, name, incident.id, f": {why}" if why else "")

    def _lift_protected_blocks(self) -> None:
        """Also whatever belongs to a table that is gone, or is now a dry run."""
        for block in stored_blocks.current_blocks(self._store):
            table = self._tables.get(block.blocker)
            why: str | None = "its [[block]] table is off"
            if table and not table.dry_run:
                why = self._protection(block.address, table)
            if why:
                stored_blocks.lift_blocks(self._store, [block.id], AUTHOR, why)
                log.info("Lifted the block of %s: %s.", block.address, why)
