"""At a hub: taking a site's parcel, whole or not at all, and answering with its decisions."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

from pydantic import ValidationError

from flowwarden.hub.mirror import Mirror, site_id
from flowwarden.hub.parcels import MALFORMED, MAX_ITEMS, Decision, Parcel, Receipt, fault_of
from flowwarden.hub.shared_labels import as_shared, find_label
from flowwarden.store.connection import FORMAT_VERSION, Store
from flowwarden.store.database import StoreError
from flowwarden.store.site_links import read_link
from flowwarden.store.stored_health import save_health
from flowwarden.text import printable

# A site may take this share of a processor, and may save up so many seconds for catching up.
SHARE_OF_TIME, SECONDS_SAVED = 0.2, 5.0
MAX_NOTICES = 1000  # of a site: the latest
# In the store's facts. In the table `blocks`, this machine's own firewall would enforce them.
SITE_BLOCKS = "site's blocks"
_LEAST_SECONDS = 0.005  # that a request counts for: the web server's part is not measured
_RECEIPT_BYTES = 1 << 20


class ParcelRefused(Exception):
    def __init__(self, status: int, text: str, seconds: int = 0) -> None:
        super().__init__(text)
        self.status, self.seconds = status, seconds  # of HTTP; to wait before trying again


@dataclass
class _Visitor:
    busy_until: float = 0  # when the time that it has used will be paid off; monotonic
    last_request: tuple[str, int] = ("", 0)
    refusal_noted: float = -math.inf


class Reception:
    """Call `receive` and `note_refusal` from one thread."""

    def __init__(self, store: Store) -> None:
        self._store, self._mirror = store, Mirror(store)
        self._visitors: dict[int, _Visitor] = defaultdict(_Visitor)

    def admit(self, site: int) -> None:
        """Its cost is counted in time, which covers many requests, large ones and costly ones."""
        owed = self._visitors[site].busy_until - time.monotonic() - SECONDS_SAVED / SHARE_OF_TIME
        if owed > 0:
            text = f"this site sends more than its {SHARE_OF_TIME:.0%} of the hub's time can take"
            raise ParcelRefused(429, text, math.ceil(owed))

    def receive(self, site: int, content: bytes) -> Receipt:
        visitor, began = self._visitors[site], time.thread_time()
        try:
            parcel = _parsed(content)
            run, count = visitor.last_request
            if parcel.run == run and parcel.count <= count:
                raise ParcelRefused(409, "a later parcel has overtaken this one")
            visitor.last_request = parcel.run, parcel.count
            with self._store.at_site(site):
                return self._take(parcel)
        finally:
            cost = max(time.thread_time() - began, _LEAST_SECONDS) / SHARE_OF_TIME
            visitor.busy_until = max(visitor.busy_until, time.monotonic()) + cost

    def is_worth_noting(self, site: int, refusal: ParcelRefused) -> bool:
        """A flood must not become one of writes. And a site that is told to wait loses nothing."""
        visitor, now = self._visitors[site], time.monotonic()
        if refusal.status != 422 or now - visitor.refusal_noted < 10:
            return False
        visitor.refusal_noted = now
        return True

    def note_refusal(self, site: int, text: str) -> None:
        """For the Overview."""
        query = "UPDATE site_links SET refusal = ?, refused_at = ? WHERE site = ?"
        self._store.execute(query, (text, time.time_ns(), site))

    def _take(self, parcel: Parcel) -> Receipt:
        store, refused = self._store, []
        # One more is a parcel whose receipt was lost.
        if parcel.serial and read_link(store, store.site)["serial"] - parcel.serial not in (0, 1):
            return Receipt(resend=True)
        if parcel.items or parcel.taken or parcel.health or parcel.blocks is not None:
            with store.transaction():
                self._settle(parcel.taken)
                refused = self._store_items(parcel)
                if parcel.health:
                    self._store_health(parcel.health.model_dump())
                if parcel.blocks is not None:
                    store.set_fact(SITE_BLOCKS, [block.model_dump() for block in parcel.blocks])
        return Receipt(refused=refused, decisions=self._decisions())

    def _settle(self, taken: dict[str, str]) -> None:
        store = self._store
        for id, fault in taken.items():
            query = "DELETE FROM decisions WHERE site = ? AND id = ?"
            if store.execute(query, (store.site, id)).rowcount and fault:
                self.note_refusal(store.site, f"The site refused a decision: {fault[:300]}")

    def _store_items(self, parcel: Parcel) -> list[str]:
        """One that is refused is passed over, or it would hold up all that follow it."""
        store, refused = self._store, []
        last_decision = store.value("SELECT coalesce(max(position), 0) FROM decisions")
        for item in parcel.items:
            try:
                with store.savepoint():
                    self._mirror.take(item)
                    # What came from the site need not go back to it.
                    store.execute("DELETE FROM decisions WHERE position > ?", (last_decision,))
            except StoreError:
                raise
            except MALFORMED as error:
                refused.append(f"the {item.sort} {printable(item.key[:64])}: {fault_of(error)}")
        if refused:
            self.note_refusal(store.site, f"The hub refused {refused[0]}")
        if parcel.items:
            query = "UPDATE site_links SET serial = ? WHERE site = ?"
            store.execute(query, (parcel.serial + 1, store.site))
        return refused

    def _store_health(self, health: dict) -> None:
        store = self._store
        save_health(store, health, health.pop("notices"))
        query = "UPDATE site_links SET heard_at = ? WHERE site = ?"
        store.execute(query, (time.time_ns(), store.site))
        store.execute(
            "DELETE FROM notices WHERE rowid IN (SELECT rowid FROM notices WHERE site = ? "
            "AND until NOT NULL ORDER BY since DESC LIMIT -1 OFFSET ?)",
            (store.site, MAX_NOTICES),
        )

    def _decisions(self) -> list[Decision]:
        store, decisions, size = self._store, [], 0
        query = "SELECT * FROM decisions WHERE site = ? ORDER BY position LIMIT ?"
        for row in store.execute(query, (store.site, MAX_ITEMS)):
            body, incident = store.decoded(row["body"]), row["incident"]
            if "created" in body and (label := find_label(store, incident, body.pop("created"))):
                body["label"] = as_shared(label)
                size += len(label["evidence"])
            if "block" not in body:  # A block names its incident as the site does.
                incident = site_id(store, incident) or incident
            decisions.append(Decision(id=row["id"], incident=incident, body=body))
            if size > _RECEIPT_BYTES:
                break
        return decisions


def _parsed(content: bytes) -> Parcel:
    try:
        parcel = Parcel.model_validate_json(content)
    except ValidationError as error:
        raise ParcelRefused(422, f"this is no parcel of a site's ({fault_of(error)})") from None
    if parcel.format != FORMAT_VERSION:
        raise ParcelRefused(
            422,
            f"the site's store has format {parcel.format}, and the hub's {FORMAT_VERSION}; "
            "upgrade the older flowwarden",
        )
    return parcel
