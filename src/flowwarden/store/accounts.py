"""Accounts, and the secrets that stand for an account or a site. Only their hashes are stored."""

import hashlib
import json
import re
import secrets
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from flowwarden.errors import InputError
from flowwarden.store.audit import record_action
from flowwarden.store.connection import Store
from flowwarden.store.sites import site_number
from flowwarden.text import SECOND

SESSION_LIFE = timedelta(hours=12)
TOKEN_DAYS, MAX_TOKEN_DAYS = 90, 3650
MAX_CREDENTIALS = 100  # sessions of one account, and tokens
MIN_PASSWORD, MAX_PASSWORD = 12, 1000  # characters
_HASHER = PasswordHasher()


class AccountRole(StrEnum):
    """Each may do all that the one before it may."""

    VIEWER = "viewer"
    ANALYST = "analyst"
    ADMIN = "admin"


@dataclass(frozen=True)
class Account:
    name: str
    role: AccountRole
    sites: Sequence[str] | None = None  # None for all, also those that are added later
    has_password: bool = True  # else it signs in through OpenID Connect


def account_name(typed: str) -> str:
    return typed.strip().lower()


def has_accounts(store: Store) -> bool:
    """Removed ones count, so that removing the last does not bring the shared token back."""
    return bool(store.value("SELECT 1 FROM accounts"))


def read_accounts(store: Store, name: str | None = None) -> list[Account]:
    query = "SELECT * FROM accounts WHERE NOT removed AND name = coalesce(?, name) ORDER BY name"
    return [
        Account(r["name"], AccountRole(r["role"]), store.decoded(r["sites"]), bool(r["password"]))
        for r in store.execute(query, (name,))
    ]


def account_named(store: Store, name: str) -> Account:
    for account in read_accounts(store, account_name(name)):
        return account
    raise InputError(f"there is no account {name}")


def check_new_account(store: Store, account: Account) -> None:
    if not re.fullmatch(r"\w[\w.@+|-]{0,79}", account.name):
        raise InputError("an account's name is up to 80 letters, digits and . _ - + | @")
    if read_accounts(store, account.name):
        raise InputError(f"there is an account {account.name} already")
    for site in account.sites or ():
        site_number(store, site)


def add_account(store: Store, account: Account, password: str | None, author: str) -> None:
    hashed = None if password is None else _hashed(password)
    with store.transaction():
        check_new_account(store, account)
        store.execute(
            "REPLACE INTO accounts (name, role, sites, password) VALUES (?, ?, ?, ?)",
            (account.name, account.role, json.dumps(account.sites), hashed),
        )
        record_action(store, author, "added an account", _rights(account))


def change_rights(store: Store, account: Account, author: str) -> None:
    """It holds from that account's next request."""
    with store.transaction():
        for site in account.sites or ():
            site_number(store, site)
        store.execute(
            "UPDATE accounts SET role = ?, sites = ? WHERE name = ?",
            (account.role, json.dumps(account.sites), account.name),
        )
        record_action(store, author, "changed an account", _rights(account))


def _rights(account: Account) -> str:
    return f"{account.name}: {account.role} at {', '.join(account.sites or ['all sites'])}"


def remove_account(store: Store, account: Account, author: str) -> None:
    with store.transaction():
        query = "UPDATE accounts SET removed = 1, password = NULL WHERE name = ?"
        store.execute(query, (account.name,))
        store.execute("DELETE FROM credentials WHERE account = ?", (account.name,))
        record_action(store, author, "removed an account", account.name)


def set_password(store: Store, account: Account, password: str, author: str) -> None:
    """It also ends the account's sessions and tokens, which a thief may have made."""
    hashed = _hashed(password)
    with store.transaction():
        store.execute("UPDATE accounts SET password = ? WHERE name = ?", (hashed, account.name))
        store.execute("DELETE FROM credentials WHERE account = ?", (account.name,))
        record_action(store, author, "set a password", account.name)


def _hashed(password: str) -> str:
    if not MIN_PASSWORD <= len(password) <= MAX_PASSWORD:
        raise InputError(f"a password has {MIN_PASSWORD} to {MAX_PASSWORD:,} characters")
    return _HASHER.hash(password)


def is_password_of(store: Store, name: str, password: str) -> bool:
    """It takes as long for a name that has no account."""
    hashed = store.value("SELECT password FROM accounts WHERE name = ?", name)
    try:
        return _HASHER.verify(hashed or _unknown_password(), password)
    except VerificationError:
        return False


@cache
def _unknown_password() -> str:
    return _HASHER.hash(secrets.token_urlsafe())


def is_subject_of(store: Store, name: str, subject: str) -> bool:
    """The first person to sign in keeps the account, even if the provider reuses the name."""
    with store.transaction():
        query = (
            "UPDATE accounts SET subject = ?2 WHERE name = ?1 AND password IS NULL "
            "AND NOT removed AND coalesce(subject, ?2) = ?2"
        )
        return bool(store.execute(query, (name, subject)).rowcount)


def start_session(store: Store, name: str) -> str:
    with store.transaction():
        record_action(store, name, "signed in")
        store.execute(
            "DELETE FROM credentials WHERE expires < ? OR id IN (SELECT id FROM credentials "
            "WHERE account = ? AND sort = 'session' ORDER BY id DESC LIMIT -1 OFFSET ?)",
            (time.time_ns(), name, MAX_CREDENTIALS),
        )
        return _issue(store, "session", name, SESSION_LIFE)


def add_token(store: Store, name: str, purpose: str, days: float, author: str) -> str:
    with store.transaction():
        if len(read_tokens(store, name)) >= MAX_CREDENTIALS:
            raise InputError(f"an account has at most {MAX_CREDENTIALS} tokens; revoke one first")
        record_action(store, author, "made an API token", f"{name}: {purpose}")
        return _issue(store, "token", name, timedelta(days=days), purpose)


def read_tokens(store: Store, name: str) -> list[sqlite3.Row]:
    query = "SELECT * FROM credentials WHERE account = ? AND sort = 'token' AND expires > ?"
    return store.execute(query, (name, time.time_ns())).fetchall()


def revoke(store: Store, id: int, author: str) -> None:
    """A session or a token."""
    with store.transaction():
        query = "SELECT account || ': ' || purpose FROM credentials WHERE id = ? AND sort = 'token'"
        if token := store.value(query, id):
            record_action(store, author, "revoked an API token", token)
        store.execute("DELETE FROM credentials WHERE id = ?", (id,))


def find_credential(store: Store, secret: str) -> sqlite3.Row | None:
    query = "SELECT * FROM credentials WHERE digest = ? AND expires > ?"
    return store.execute(query, (digest_of(secret), time.time_ns())).fetchone()


def new_secret(sort: str) -> str:
    """The prefix lets people, and scanners for leaked secrets, see what it is."""
    return f"fw-{sort}-{secrets.token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """A fast hash will do, since 256 random bits cannot be guessed."""
    return hashlib.sha256(secret.encode()).hexdigest()


def _issue(store: Store, sort: str, name: str, life: timedelta, purpose: str = "") -> str:
    secret, now = new_secret(sort), time.time_ns()
    store.execute(
        "INSERT INTO credentials (digest, sort, account, purpose, created, expires) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (digest_of(secret), sort, name, purpose, now, now + round(life.total_seconds() * SECOND)),
    )
    return secret
