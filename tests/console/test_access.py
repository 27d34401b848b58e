"""Every route, against every sort of caller."""

import re
import shutil
from contextlib import closing, contextmanager

import pytest
from fastapi.testclient import TestClient

from flowwarden.console.access import RULES
from flowwarden.console.app import create_app
from flowwarden.console.guard import Guard
from flowwarden.store import accounts
from flowwarden.store.accounts import Account
from flowwarden.store.database import open_store
from flowwarden.store.site_links import add_site
from flowwarden.store.stored_blocks import Block, add_block
from flowwarden.store.stored_devices import save_devices
from flowwarden.store.stored_excuses import Excuse, save_excuses
from flowwarden.store.stored_health import save_health
from flowwarden.store.stored_incidents import save_incidents
from tests.console.samples import NOW, UPLOAD, site_devices, window_incident

SECRET = "zanzibar"  # in all that belongs to the site of that name
PEOPLE = {"viewer", "analyst", "admin", "stranger"}  # the last is an admin of another site
EVERYONE = {*PEOPLE, "api token", "site key", "old token", "nobody"}
READERS = {*PEOPLE, "api token"}
ADMINS = {"admin", "stranger", "api token"}
WRITERS = {"analyst", *ADMINS}
# Written apart from RULES, so that a slip there shows. Otherwise readers GET and writers POST.
EXCEPTIONS = {
    r"\w+ /sign-in.*": EVERYONE,
    r"POST /sign-out|\w+ /account/.*": PEOPLE,
    r"GET /audit|POST /models/.*": ADMINS,
    r"POST /hub/.*": {"site key"},
}
# One body and one query that suit every route, and name what the secret site holds.
BODY = {"incidents": ["up1"], "kind": "scan", "text": "Seen.", "overrule": True}
QUERY = {"address": "10.0.0.11"}


@contextmanager
def client(folder, guard):
    with TestClient(create_app(folder, guard), base_url="http://127.0.0.1/api") as api:
        yield api


def routes(api):
    paths = api.app.openapi()["paths"]
    found = [f"{m.upper()} {path.removeprefix('/api')}" for path in paths for m in paths[path]]
    return sorted(found, key=lambda route: route == "POST /sign-out")


def call(api, route, secret, **query):
    method, path = route.split()
    path = re.sub("{.*?}", "1", path.replace("incidents/{id}", "incidents/up1"))
    options = {"params": QUERY | query, "json": BODY if method == "POST" else None}
    return api.request(method, path[1:], headers={"Authorization": f"Bearer {secret}"}, **options)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, guard = tmp_path_factory.mktemp("access") / "state", Guard()
    with closing(open_store(folder, create=True, site=SECRET)) as store:
        save_devices(store, [each | {"name": SECRET} for each in site_devices()])
        found = [window_incident(f"up{n}", "10.0.0.11", {UPLOAD: 9e6}, n) for n in (1, 2, 3)]
        for each in found:
            each.summary = SECRET
        save_incidents(store, found)
        add_block(store, Block(0, SECRET, "192.0.2.9", "up1", SECRET, "waiting", "", 9, 1, 1 << 62))
        store.set_fact("blockers", {SECRET: {"max_blocks": 9, "needs_nftables": False}})
        save_excuses(store, [Excuse(SECRET, "scan", "10.0.0.2", "10.0.0.3", NOW, NOW)])
        health = {"status": "blind", "source": SECRET, "unit": "packet", "read": 1, "dropped": 0}
        save_health(store, health | {"started_at": NOW, "learning": None}, {"down": SECRET})
        store.execute(
            "INSERT INTO models (site, created_at, origin, sha256, description, file) "
            "VALUES (1, 1, ?, '', '{}', '')",
            (SECRET,),
        )
        with client(folder, guard) as api:
            api.headers["Authorization"] = f"Bearer {guard.token}"
            assert api.post("labels", json={"incidents": ["up2"], "kind": SECRET}).is_success
            assert api.post("incidents/up1/notes", json={"text": SECRET}).is_success
        secrets = {"site key": add_site(store, "other", "test"), "old token": guard.token}
        for role in ("viewer", "analyst", "admin"):
            accounts.add_account(store, Account(role, role), None, "test")
        accounts.add_account(store, Account("stranger", "admin", ["other"]), None, "test")
        secrets |= {name: accounts.start_session(store, name) for name in PEOPLE}
        secrets["api token"] = accounts.add_token(store, "admin", "script", 1, "test")
    return folder, guard, secrets | {"nobody": ""}


@pytest.fixture
def console(made, tmp_path):
    folder, guard, secrets = made
    with client(shutil.copytree(folder, tmp_path / "copy"), guard) as api:
        yield api, secrets


def test_every_route_admits_just_those_it_should(console):
    api, secrets = console
    assert set(routes(api)) == set(RULES), (
        "Each route needs one line in RULES in console/access.py, such as "
        '"GET /incidents/{id}": VIEWER or "POST /labels": ANALYST. Until then it is refused.'
    )
    for route in routes(api):
        usual = READERS if route.startswith("GET") else WRITERS
        admitted = next((who for rx, who in EXCEPTIONS.items() if re.fullmatch(rx, route)), usual)
        for caller in EVERYONE:
            status = call(api, route, secrets[caller]).status_code
            refusal = 401 if caller in ("nobody", "old token") else 403
            assert (status not in (401, 403)) if caller in admitted else status == refusal, (
                f"{route} gave {caller} {status}; if that is meant, add it to EXCEPTIONS"
            )


def test_another_sites_account_reads_nothing_and_changes_nothing(console):
    api, secrets = console

    def rows():
        with closing(open_store(api.app.state.folder)) as store:
            return [line for line in store.iterdump() if '"credentials"' not in line]

    reads = [route for route in routes(api) if route.startswith("GET")]
    assert sum(SECRET in call(api, route, secrets["admin"]).text for route in reads) >= 15
    before = rows()
    for route in routes(api):
        for query in ({}, {"incident": "up1"}, {"site": "other"}):
            response = call(api, route, secrets["stranger"], **query)
            assert response.status_code < 500, route
            assert SECRET not in response.text.lower() and "10.0.0.1" not in response.text, route
        if route in reads:  # Naming the site is like naming one that does not exist.
            named, unknown = (call(api, route, secrets["stranger"], site=s) for s in (SECRET, "zz"))
            assert named.text.replace(SECRET, "zz") == unknown.text, route
    assert rows() == before


def test_an_account_of_one_site_works_there_as_any_other(console):
    api, secrets = console
    with closing(open_store(api.app.state.folder)) as store:
        accounts.add_account(store, Account("local", "admin", [SECRET]), None, "test")
        local = accounts.start_session(store, "local")
    for route in routes(api):
        if route.startswith("GET") and not re.search("account|audit|session|report|sites$", route):
            own, whole = (call(api, route, who, site=SECRET) for who in (local, secrets["admin"]))
            assert own.status_code == whole.status_code, route
            assert (SECRET in own.text) == (SECRET in whole.text), route
    for route in ("/labels", "/answers/{}/undo", "/acknowledgements", "/blocks/{}/approve"):
        assert call(api, f"POST {route}", local).status_code == 200, route
    assert call(api, "GET /incidents/{id}", local).json()["incident"]["acknowledged_by"] == "local"


def test_a_route_that_declares_nothing_is_refused(console, monkeypatch):
    api, secrets = console
    monkeypatch.delitem(RULES, "GET /kinds")
    assert call(api, "GET /kinds", secrets["admin"]).status_code == 403
