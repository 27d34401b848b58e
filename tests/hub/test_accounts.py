"""Passwords, sessions, tokens, OpenID Connect, the audit, and the need for TLS."""

import io
import socket
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from argon2 import PasswordHasher
from fastapi.testclient import TestClient
from joserfc.jwk import ECKey

from flowwarden.cli.accounts_command import accounts as command
from flowwarden.console import server, signing_in
from flowwarden.console.app import create_app
from flowwarden.console.guard import Guard
from flowwarden.errors import InputError
from flowwarden.site.site_file import read_site_file
from flowwarden.store import accounts
from flowwarden.store.accounts import Account
from flowwarden.store.database import open_store
from flowwarden.store.stored_blocks import Block, add_block
from flowwarden.store.stored_incidents import save_incidents
from flowwarden.store.stored_models import add_model
from tests.console.samples import site_incidents
from tests.hub.conftest import Hub
from tests.hub.identity_provider import MockProvider
from tests.hub.test_catching_up import fill
from tests.store.samples import NumberedModel

PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    monkeypatch.setattr(accounts, "_HASHER", PasswordHasher(1, 8, 1))


@pytest.fixture
def sam(hub):
    accounts.add_account(hub.store, Account("sam", "analyst"), PASSWORD, "test")
    return bearer(sign_in(hub).json()["token"])


def sign_in(hub, name="Sam", password=PASSWORD):
    return hub.api.post("sign-in", json={"name": name, "password": password})


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def works(hub, headers):
    return hub.api.get("status", headers=headers).is_success


def test_the_command_makes_the_folder_and_prints_a_sites_key_alone_and_once(cli, tmp_path):
    state = tmp_path / "new" / "hub"
    (key,) = cli("accounts", "--state", state, "--add-site", "north").stdout.split()
    added = ("--add", "Ada", "--role", "viewer", "--site", "north")
    listed = cli("accounts", "--state", state, *added, input=f"{PASSWORD}\n").stdout
    assert listed.split() == ["viewer", "ada", "(north;", "password)", "site", "north"]
    with pytest.raises(InputError, match="has a key already"):
        command(state, add_site="north")
    stored = b"".join(file.read_bytes() for file in state.iterdir())
    assert b"$argon2id$" in stored
    assert key.encode() not in stored and PASSWORD.encode() not in stored


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"add": "eve"}, "--role viewer"),
        ({"add": "eve", "role": "admin"}, "a password has 12"),
        ({"add": "ADA", "role": "admin"}, "already"),
        ({"add": "a\nb", "role": "admin"}, "name is up to"),
        ({"add": "eve", "role": "admin", "site": ["nowhere"]}, "no site nowhere"),
        ({"remove": "eve"}, "no account eve"),
        ({"add_site": "../x"}, "name is up to"),
        ({"add_site": "North"}, "there is a site north already"),
        ({"change": "ada", "site": ["north"], "all_sites": True}, "not both"),
        ({"change": "ada", "site": [""]}, "needs a site's name"),
        ({"change": "ada"}, "--change takes"),
    ],
)
def test_the_command_names_a_mistake(hub, monkeypatch, options, words):
    monkeypatch.setattr("sys.stdin", io.StringIO("short\n"))
    command(hub.store.folder, add_site="north")
    with pytest.raises(InputError, match=words):
        command(hub.store.folder, **options)


def test_the_first_account_turns_the_token_off_for_good(tmp_path):
    open_store(tmp_path, create=True).close()
    guard = Guard()
    with TestClient(
        create_app(tmp_path, guard), "http://[::1]", headers=bearer(guard.token)
    ) as api:
        assert api.get("api/account").json() is None
        for change in ({"add": "ada", "role": "admin", "oidc": True}, {"remove": "ada"}):
            command(tmp_path, **change)
            assert api.get("api/status").status_code == 401


def test_a_session_ends_by_time_by_signing_out_and_with_its_account(hub, sam):
    second, third = (bearer(sign_in(hub).json()["token"]) for _ in range(2))
    lasts = "SELECT (expires - created) / 3600e9 FROM credentials WHERE id = 2"
    assert works(hub, sam) and hub.store.value(lasts) == 12
    hub.store.execute("UPDATE credentials SET expires = created WHERE id = 2")
    hub.api.post("sign-out", headers=second).raise_for_status()
    assert [works(hub, each) for each in (sam, second, third)] == [False, False, True]
    command(hub.store.folder, change="sam", role="viewer")
    assert hub.api.post("labels", headers=third).status_code == 403
    command(hub.store.folder, remove="sam")
    assert not works(hub, third) and sign_in(hub).status_code == 401


def test_a_token_lasts_until_it_is_revoked_or_the_password_changes(hub, sam):
    made = [hub.api.post("account/tokens", json={"purpose": p}, headers=sam) for p in "ab"]
    first, second = (bearer(each.json()["token"]) for each in made)
    revoke = f"account/tokens/{hub.api.get('account/tokens', headers=sam).json()[0]['id']}/revoke"
    assert hub.api.post(revoke).status_code == 404  # not ada's
    hub.api.post(revoke, headers=sam).raise_for_status()
    assert [works(hub, first), works(hub, second)] == [False, True]
    change = {"old": "not the old one", "new": PASSWORD[::-1]}
    assert hub.api.post("account/password", json=change, headers=sam).status_code == 401
    hub.api.post("account/password", json=change | {"old": PASSWORD}, headers=sam)
    assert not works(hub, second) and not works(hub, sam)
    assert sign_in(hub, password=PASSWORD[::-1]).is_success


def test_guessing_is_slowed_for_a_name_and_for_an_address(hub, sam, monkeypatch):
    clock = type("Clock", (), {"now": 0.0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr(signing_in, "time", clock)
    assert sign_in(hub, "nobody").json() == sign_in(hub, password="wrong").json()
    assert [sign_in(hub, password="wrong").status_code for _ in range(5)] == [401] * 4 + [429]
    for wait in (1, 2, 4):
        assert sign_in(hub).headers["Retry-After"] == str(wait)  # even for the right one
        clock.now += wait
        assert sign_in(hub, password="wrong").status_code == 401
    clock.now += 8
    assert sign_in(hub).is_success
    assert [sign_in(hub, f"user{n}").status_code for n in range(12)] == [401] * 11 + [429]


def test_the_author_is_the_account_and_the_audit_lists_it_all(hub):
    save_incidents(hub.store, site_incidents())
    add_block(hub.store, Block(0, "list", "192.0.2.9", "scan", "", "waiting", "", 60, 1, 1 << 61))
    add_model(hub.store, NumberedModel(1), "test")
    body = {"author": "the boss", "incidents": ["up1"], "kind": "normal", "text": "Seen."}
    paths = ("labels", "answers/1/undo", "incidents/up1/notes", "notes/1/delete", "blocks/1/lift")
    for path in (*paths, "models/1/roll-back"):
        hub.post(path, **body)
    assert [each["action"] for each in hub.get("audit", author="ada")["items"]][::-1] == [
        *("signed in", "labelled", "undid a label", "wrote a note", "deleted a note"),
        *("declined a block", "rolled the model back"),
    ]
    assert not any("the boss" in line for line in hub.store.iterdump())


def test_accounts_of_different_sites_never_share_an_answer(hub):
    for name in ("north", "south"):
        fill((site := hub.add(name)).store)
        site.sync()
        accounts.add_account(hub.store, Account(name, "analyst", [name]), None, "test")
        hub.api.headers.update(bearer(accounts.start_session(hub.store, name)))
        (scan,) = hub.get("incidents", kind="scan")["items"]
        hub.post("labels", incidents=[scan["id"]], kind="normal")
        site.sync()
        assert site.store.value("SELECT author FROM labels") == name
    assert hub.store.value("SELECT count(DISTINCT answer) FROM labels") == 2


def test_other_machines_need_tls_once_there_are_accounts_or_sites(tmp_path, monkeypatch):
    with closing(open_store(tmp_path, create=True)):
        guard = Guard(is_in_the_clear=True)
    with TestClient(
        create_app(tmp_path, guard), "http://[::1]", headers=bearer(guard.token)
    ) as api:
        assert api.get("api/status").is_success
        command(tmp_path, add_site="north")
        assert "only over TLS" in api.get("/").json()["detail"]

    class SeemsPublic(socket.socket):  # It is never bound.
        def getsockname(self):
            return "192.0.2.1", 8470

    started = []
    monkeypatch.setattr(server, "_listen", lambda *_: SeemsPublic())
    monkeypatch.setattr(server.gc, "freeze", lambda: None)
    monkeypatch.setattr(server.uvicorn.Server, "run", lambda *_: started.append(True))
    with pytest.raises(InputError, match="only over TLS"):
        server.serve(tmp_path)
    server.serve(tmp_path, exposure=server.Exposure(is_behind_proxy=True))
    assert started == [True]


@pytest.fixture
def provided(tmp_path):
    with MockProvider() as provider:
        site_file = read_site_file(provider.settings(tmp_path, "http://127.0.0.1/"))
        with Hub(tmp_path, site_file) as hub:
            command(hub.store.folder, add="eve@plant.example", role="viewer", oidc=True)
            yield hub, provider


def through_provider(hub, **changes):
    begun = hub.post("sign-in/provider")
    location = httpx.get(begun["url"], trust_env=False).headers["Location"]
    back = dict(parse_qsl(urlsplit(location).query))
    assert back["state"] == begun["state"]
    given = {"code": back["code"], "verifier": begun["verifier"]} | changes
    return hub.api.post("sign-in/provider/finish", json=given)


def test_openid_connect_signs_in_only_the_person_that_the_provider_vouches_for(provided):
    hub, provider = provided
    eve, right = bearer(through_provider(hub).json()["token"]), provider.claims
    assert hub.api.get("account", headers=eve).json()["name"] == "eve@plant.example"
    assert sign_in(hub, "eve@plant.example", "").status_code == 401
    accounts.add_account(hub.store, Account("sam", "admin"), PASSWORD, "test")
    for wrong in (
        *({"email": "other@plant.example"}, {"email": "sam"}, {"email_verified": False}),
        *({"sub": "2"}, {"iss": "https://other.example"}, {"aud": "other"}, {"nonce": "other"}),
        {"exp": 1},
    ):
        provider.claims = right | wrong
        assert through_provider(hub).status_code == 401, wrong
    provider.claims = right
    assert through_provider(hub, verifier="another tab's").status_code == 401
    provider.signing_key = ECKey.generate_key("P-256")
    assert through_provider(hub).status_code == 401
    provider.__exit__()
    finish = hub.api.post("sign-in/provider/finish", json={"code": "c", "verifier": "v"})
    assert finish.status_code == 502
