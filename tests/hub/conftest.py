"""A hub and its sites in one process. A test makes each call of a site's link itself."""

from contextlib import ExitStack, closing

import pytest
from fastapi.testclient import TestClient

from flowwarden.console.app import create_app
from flowwarden.console.guard import Guard
from flowwarden.hub import hub_link
from flowwarden.hub.hub_tables import HubTable
from flowwarden.hub.parcels import Receipt
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.store import accounts
from flowwarden.store.database import open_store
from flowwarden.store.site_links import add_site
from flowwarden.store.stored_health import save_health

HEALTH = {"status": "watching", "source": "eth1", "unit": "packet", "read": 5, "dropped": 0}
HEALTH |= {"started_at": 1, "learning": None}


class Hub(ExitStack):
    def __init__(self, folder, site_file=None):
        super().__init__()
        self.folder, self.site_file, self._running = folder, site_file, ExitStack()
        self.store = self.enter_context(closing(open_store(folder / "hub", create=True)))
        accounts.add_account(self.store, accounts.Account("ada", "admin"), None, "test")
        self.token = accounts.start_session(self.store, "ada")
        self.restart()
        self.callback(self._running.close)

    def restart(self):
        self._running.close()
        app = create_app(self.store.folder, Guard(), self.site_file)
        client = TestClient(app, "http://127.0.0.1/api")
        self.api = self._running.enter_context(client)
        self.api.headers["Authorization"] = f"Bearer {self.token}"

    def get(self, path, **query):
        return self.api.get(path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def add(self, name):
        return Site(self, name)


class Site:
    def __init__(self, hub, name):
        self.hub, self.name, self.key = hub, name, add_site(hub.store, name, "test")
        self.store = hub.enter_context(closing(open_store(hub.folder / name, create=True)))
        self.loses = None  # "parcel" or "receipt"
        save_health(self.store, HEALTH, {})
        (key_file := hub.folder / f"{name}.key").write_text(self.key)
        self._table = HubTable(url="http://127.0.0.1:1", key_file=key_file)
        self.restart()

    def restart(self):
        self.link = hub_link.HubLink(self._table, self.store, OwnTraffic())
        self.link._post = self._post
        self.hub.callback(self.link._store.close)

    def send(self, **options):
        headers = {"Authorization": f"Bearer {self.key}"}
        return self.hub.api.post("hub/exchange", headers=headers, **options)

    def _post(self, parcel):
        if self.loses != "parcel":
            reply = self.send(content=parcel).raise_for_status()
        if self.loses:
            raise ConnectionError
        self.receipt = Receipt.model_validate_json(reply.content)
        return self.receipt

    def sync(self):
        while self.link.exchange():
            pass


@pytest.fixture(autouse=True)
def no_pause_between_rounds(monkeypatch):
    monkeypatch.setattr(hub_link, "SECONDS_BETWEEN_ROUNDS", (0, 0))


@pytest.fixture
def hub(tmp_path):
    with Hub(tmp_path) as started:
        yield started
