"""At a site: the thread that calls its hub. `watch` never waits for it."""

import base64
import json
import secrets
import sqlite3
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pydantic import ValidationError

from flowwarden.hub import unsent
from flowwarden.hub.hub_decisions import carry_out
from flowwarden.hub.hub_tables import HubTable
from flowwarden.hub.parcels import (
    MALFORMED,
    MAX_ITEMS,
    MAX_MESSAGE_BYTES,
    MAX_SHORT_TEXT,
    Receipt,
    fault_of,
)
from flowwarden.io.progress import log
from flowwarden.outputs.delivery import FIRST_PAUSE, SECONDS_TO_FINISH
from flowwarden.outputs.destination import RetryLaterError
from flowwarden.outputs.http_posts import connection_to, post, retry_after
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.store.connection import FORMAT_VERSION, Store
from flowwarden.store.database import StoreError, open_store
from flowwarden.store.stored_health import read_health
from flowwarden.store.stored_packets import describe_packets, packets_path
from flowwarden.text import printable

SECONDS_BETWEEN_CALLS = 2.0  # with nothing to send
LEAST_PAUSE, LONGEST_PAUSE = 0.05, 10.0
PARCEL_BYTES = 128 << 10  # and one item more
# Devices and totals change all the time. They go in rounds, with pauses that hold them to a rate.
SECONDS_BETWEEN_ROUNDS, ROUND_BYTES_A_SECOND = (10, 300), 5_000
_SECONDS_FOR_A_CALL = 30
_SECONDS_BETWEEN_RESENDS = 60
_CLOSED = (BrokenPipeError, ConnectionResetError, ssl.SSLEOFError)
_TAKEN = "hub decisions"  # in the store's facts
_URGENT = "SELECT * FROM unsent WHERE sort = ? ORDER BY position DESC LIMIT ?"
_ROUND = """
SELECT * FROM unsent NOT INDEXED WHERE sort IN ('device', 'traffic') AND position > ?
ORDER BY position LIMIT ?
"""


class _Item(NamedTuple):
    sort: str
    encoded: bytes  # as it stands in a parcel


class HubLink(threading.Thread):
    def __init__(self, table: HubTable, store: Store, own: OwnTraffic) -> None:
        super().__init__(name="hub", daemon=True)
        unsent.start_following(store)
        self.table = table
        self.error: str | None = None
        self.waiting = 0  # incidents
        self._own, self._store = own, open_store(store.folder)
        self._store.site = store.site
        self._queued, self._stopping = threading.Event(), threading.Event()
        self._connection: HTTPConnection | None = None
        self._connected_to = table
        self._run, self._count = secrets.token_hex(8), 0
        self._health_sent: int | None = None  # its `updated_at`
        self._blocks_sent: list[unsent.Body] | None = None
        self._round_due, self._round_position, self._round_bytes = 0.0, 0, 0
        self._next_resend = 0.0
        self._upload: _Upload | None = None

    def wake(self) -> None:
        self._queued.set()

    def status(self) -> dict[str, Any]:
        error = self.error if self.is_alive() else "it has stopped"
        return {"name": self.name, "waiting": self.waiting, "error": error}

    def close(self) -> None:
        """Give it a last, short chance. What it misses waits for the next run."""
        self._stopping.set()
        self.wake()
        self.join(SECONDS_TO_FINISH)

    def run(self) -> None:
        pause, last_call = FIRST_PAUSE, float("inf")
        with closing(self._store):
            while time.monotonic() < last_call:
                if self._stopping.is_set() and last_call == float("inf"):
                    last_call = time.monotonic() + SECONDS_TO_FINISH
                    self._round_due = self._round_position = 0
                is_last = last_call < float("inf")
                self._queued.clear()
                was_open = bool(self._connection and self._connection.sock)
                try:
                    has_more = self.exchange()
                except (OSError, StoreError) as failure:
                    if was_open and isinstance(failure, _CLOSED):  # as servers do when it is idle
                        self._hang_up()
                        continue
                    self._note_failure(failure)
                    if is_last:
                        break
                    asked = failure.seconds if isinstance(failure, RetryLaterError) else 0
                    self._stopping.wait(min(asked, 60) or pause)
                    pause = min(2 * pause, LONGEST_PAUSE)
                    continue
                if is_last and not has_more:
                    break
                pause = FIRST_PAUSE
                time.sleep(LEAST_PAUSE)
                if not (has_more or self._stopping.is_set()):
                    self._queued.wait(SECONDS_BETWEEN_CALLS)
            self._hang_up()

    def _note_failure(self, failure: Exception) -> None:
        self._hang_up()
        self._blocks_sent = None  # The hub that answers next may not be the same.
        error = getattr(failure, "strerror", None) or str(failure) or type(failure).__name__
        if isinstance(failure, ssl.SSLCertVerificationError):
            why = failure.verify_message.rstrip(".")
            error = f"its certificate is not trusted ({why}); check url and ca_file in [hub]"
        if error != self.error:
            log.warning("The hub is not taking this site's news: %s. It waits here.", error)
        self.error = error

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def exchange(self) -> bool:
        """Send one parcel, and act on its receipt. Returns whether there may be more to send."""
        store = self._store
        self._count += 1
        store.execute("BEGIN")  # An entry's version must be that of the item as it is read.
        try:
            self.waiting = store.value("SELECT count(*) FROM unsent WHERE sort = 'incident'")
            serial, taken = store.fact(unsent.SERIAL) or 0, store.fact(_TAKEN) or {}
            health, (entries, items, is_full) = read_health(store), self._pack()
            blocks = unsent.block_bodies(store)
        finally:
            store.rollback()
        parcel = {"format": FORMAT_VERSION, "run": self._run, "count": self._count}
        parcel |= {"serial": serial, "taken": taken}
        parcel["blocks"] = None if blocks == self._blocks_sent else blocks
        # Only when `watch` has written it anew, so that one which hangs is silent at the hub too.
        if health.get("updated_at") != self._health_sent and health["status"] != "lost":
            notices = {each["cause"]: each["text"][:4000] for each in health["notices"]}
            parcel["health"] = health | {"notices": notices}
        listed = b",".join(item.encoded for item in items)
        receipt = self._post(b'{"items":[%b],%b' % (listed, _encoded(parcel).removeprefix(b"{")))
        if self.error:
            log.info("The hub takes this site's news again.")
        self.error, self._health_sent = None, health.get("updated_at")
        self._blocks_sent = blocks
        for refusal in receipt.refused[:3]:
            log.warning("The hub refused %s.", printable(refusal))
        if receipt.resend:
            if time.monotonic() < self._next_resend:  # which keeps `watch` from its store a while
                raise ConnectionError("it asks for everything again; do two sites use one key?")
            self._next_resend = time.monotonic() + _SECONDS_BETWEEN_RESENDS
            log.info("The hub lacks some of what it had, so everything is sent again.")
            unsent.mark_everything(store)
            self._round_due = self._round_position = 0
            return True
        if entries or items or taken or receipt.decisions:
            with store.transaction():
                unsent.confirm(store, entries)
                store.set_fact(unsent.SERIAL, serial + bool(items))
                store.set_fact(_TAKEN, self._carry_out(receipt))
        self._advance(entries, items, is_full)
        return is_full or bool(receipt.decisions or self._upload)

    def _carry_out(self, receipt: Receipt) -> dict[str, str]:
        """In one transaction with the note that they were taken, so each happens once."""
        taken = {}
        for decision in receipt.decisions:
            try:
                with self._store.savepoint():
                    carry_out(self._store, decision)
                taken[decision.id] = ""
            except StoreError:
                raise
            except MALFORMED as error:
                taken[decision.id] = fault_of(error) or "it is malformed"
                log.warning("A decision from the hub was refused: %s.", taken[decision.id])
        return taken

    def _pack(self) -> tuple[list[sqlite3.Row], list[_Item], bool]:
        """The entries that a receipt will confirm, the items, and whether the parcel is full."""
        entries, items, size = [], [], 0
        for entry in self._entries_due():
            sort, key = entry["sort"], entry["key"]
            if sort == "packets":
                body, is_done = self._next_part(key)
            else:
                body, is_done = unsent.item_body(self._store, sort, key), True
            encoded = _encoded({"sort": sort, "key": key, "body": body})
            entries += [entry] * is_done
            if len(encoded) > MAX_MESSAGE_BYTES * 3 // 4 or len(key) > MAX_SHORT_TEXT:
                log.warning("The %s %s is too large for the hub.", sort, printable(key[:64]))
                continue
            items.append(_Item(sort, encoded))
            size += len(encoded)
            if size >= PARCEL_BYTES or len(items) == MAX_ITEMS:
                return entries, items, True
        return entries, items, False

    def _entries_due(self) -> Iterator[sqlite3.Row]:
        """The newest incidents first, so that a backlog delays no alarm."""
        for sort, most in (("incident", MAX_ITEMS), ("packets", 1)):
            yield from self._store.execute(_URGENT, (sort, most))
        if time.monotonic() >= self._round_due:
            yield from self._store.execute(_ROUND, (self._round_position, MAX_ITEMS))

    def _next_part(self, id: str) -> tuple[dict[str, Any] | None, bool]:
        """The file is read once, since `watch` may replace it between two parts."""
        if not self._upload or self._upload.id != id:
            self._upload = None
            with suppress(OSError):
                if (row := describe_packets(self._store, id)) and not row["absence"]:
                    self._upload = _Upload(id, row, packets_path(self._store, id).read_bytes())
        return self._upload.part() if self._upload else (None, True)

    def _advance(self, entries: list[sqlite3.Row], items: list[_Item], is_full: bool) -> None:
        if self._upload and any(item.sort == "packets" for item in items):
            self._upload.offset += PARCEL_BYTES
            if self._upload.offset >= len(self._upload.content):
                self._upload = None
        if of_round := [entry for entry in entries if entry["sort"] in ("device", "traffic")]:
            self._round_position = of_round[-1]["position"]
            self._round_bytes += sum(len(item.encoded) for item in items[-len(of_round) :])
        if self._round_position and not is_full:
            least, most = SECONDS_BETWEEN_ROUNDS
            pause = min(max(self._round_bytes / ROUND_BYTES_A_SECOND, least), most)
            self._round_due = time.monotonic() + pause
            self._round_position = self._round_bytes = 0

    def _post(self, parcel: bytes) -> Receipt:
        table = self.table
        try:
            headers = {"Authorization": f"Bearer {table.key()}", "Content-Type": "application/json"}
        except ValueError as error:
            raise OSError(str(error)) from None
        if not (self._connection and self._connection.sock and self._connected_to == table):
            self._hang_up()
            self._connected_to = table
            self._connection = connection_to(
                table.url, table.proxy, table.tls, self._own, _SECONDS_FOR_A_CALL
            )
        path = f"{urlsplit(table.url).path.rstrip('/')}/api/hub/exchange"
        reply, content = post(self._connection, path, parcel, headers, MAX_MESSAGE_BYTES)
        if reply.status != 200:
            text = f"HTTP {reply.status}"
            with suppress(*MALFORMED, RecursionError):
                text += ", " + printable(json.loads(content)["detail"][:300])
            seconds = retry_after(reply.getheader("Retry-After", ""))
            raise RetryLaterError(text, seconds) if seconds else ConnectionError(text)
        try:
            return Receipt.model_validate_json(content)
        except ValidationError as error:
            raise ConnectionError(f"its answer is no receipt ({fault_of(error)})") from None


class _Upload:
    """An incident's packets go in parts, between which newer incidents get their turn."""

    def __init__(self, id: str, description: sqlite3.Row, content: bytes) -> None:
        self.id, self.content, self.offset = id, content, 0
        names = ("count", "first", "last", "is_whole", "is_sampled")
        self._described = {name: description[name] for name in names} | {"bytes": len(content)}

    def part(self) -> tuple[dict[str, Any], bool]:
        end = self.offset + PARCEL_BYTES
        data = base64.b64encode(self.content[self.offset : end]).decode()
        return self._described | {"offset": self.offset, "data": data}, end >= len(self.content)


def _encoded(value: object) -> bytes:
    """A name from a file or the wire may hold half a surrogate pair, which no JSON reader takes."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
