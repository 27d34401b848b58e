"""Signing in and out, one's own password and API tokens, and the audit."""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from flowwarden.console.access import CALLER
from flowwarden.console.routes.common import InScope, Limit, Number, Offset, OpenStore, Page
from flowwarden.console.signing_in import IdentityProvider
from flowwarden.store import accounts
from flowwarden.store.accounts import MAX_PASSWORD, MAX_TOKEN_DAYS, TOKEN_DAYS, Account
from flowwarden.store.audit import read_audit
from flowwarden.store.connection import Store
from flowwarden.store.database import open_store
from flowwarden.store.sites import site_names
from flowwarden.text import moment

router = APIRouter(tags=["accounts"])


def _whole_store(request: Request) -> Iterator[Store]:
    """Accounts belong to no site, so `OpenStore` would hide them from an account of some."""
    with closing(open_store(request.app.state.folder)) as store:
        yield store


def _provider(request: Request) -> IdentityProvider:
    if not request.app.state.provider:
        raise HTTPException(404, "the console's site file has no [oidc]")
    return request.app.state.provider


async def _me() -> Account | None:
    return CALLER.get().account


WholeStore = Annotated[Store, Depends(_whole_store)]
Provider = Annotated[IdentityProvider, Depends(_provider)]
Me = Annotated[Account, Depends(_me)]
Secret = Annotated[str, Field(max_length=MAX_PASSWORD)]


class NameAndPassword(BaseModel):
    name: str = Field(max_length=200)
    password: Secret


class ProviderCode(BaseModel):
    code: str = Field(max_length=10_000)
    verifier: Secret


class PasswordChange(BaseModel):
    old: Secret
    new: Secret


class NewToken(BaseModel):
    purpose: str = Field(min_length=1, max_length=80)
    days: float = Field(TOKEN_DAYS, gt=0, le=MAX_TOKEN_DAYS)


class TokenRow(BaseModel):
    id: int
    purpose: str
    created: datetime
    expires: datetime


class AuditRow(BaseModel):
    time: datetime
    author: str
    site: str | None = Field(description="Null for what concerns the whole console.")
    action: str
    subject: str
    incident: str


@router.get("/sign-in")
def ways_to_sign_in(request: Request, store: WholeStore) -> dict[str, bool]:
    return {"accounts": accounts.has_accounts(store), "provider": bool(request.app.state.provider)}


@router.post("/sign-in")
def sign_in(request: Request, store: WholeStore, given: NameAndPassword) -> dict[str, str]:
    """Gives a session's token, to send as `Authorization: Bearer TOKEN`."""
    name = accounts.account_name(given.name)
    _check_password(request, store, name, given.password)
    return {"token": accounts.start_session(store, name)}


def _check_password(request: Request, store: Store, name: str, password: str) -> None:
    address = request.client.host if request.client else ""
    request.app.state.passwords.check(store, name, password, address)


@router.post("/sign-in/provider")
async def go_to_provider(provider: Provider) -> dict[str, str]:
    """The `url` to visit. Keep the `verifier`, and check that the same `state` comes back."""
    return await provider.begin()


@router.post("/sign-in/provider/finish")
async def back_from_provider(
    provider: Provider, store: WholeStore, given: ProviderCode
) -> dict[str, str]:
    name, subject = await provider.finish(given.code, given.verifier)
    if not await run_in_threadpool(accounts.is_subject_of, store, name, subject):
        raise HTTPException(401, f"{name} has no account here that signs in through the provider")
    return {"token": await run_in_threadpool(accounts.start_session, store, name)}


@router.post("/sign-out")
def sign_out(store: WholeStore, me: Me) -> None:
    accounts.revoke(store, CALLER.get().session or 0, me.name)


@router.get("/account")
def account(me: Me) -> Account | None:
    """Null on a console that has no accounts."""
    return me


@router.post("/account/password")
def change_password(
    request: Request, store: WholeStore, me: Me, change: PasswordChange
) -> dict[str, str]:
    """Ends all the account's sessions and tokens, and gives a new session's."""
    _check_password(request, store, me.name, change.old)
    accounts.set_password(store, me, change.new, me.name)
    return {"token": accounts.start_session(store, me.name)}


@router.get("/account/tokens")
def tokens(store: WholeStore, me: Me) -> list[TokenRow]:
    return [
        TokenRow.model_validate(dict(row) | {at: moment(row[at]) for at in ("created", "expires")})
        for row in accounts.read_tokens(store, me.name)
    ]


@router.post("/account/tokens")
def make_token(store: WholeStore, me: Me, new: NewToken) -> dict[str, str]:
    """It has the account's role and sites, and is shown only this once."""
    return {"token": accounts.add_token(store, me.name, new.purpose, new.days, me.name)}


@router.post("/account/tokens/{number}/revoke")
def revoke_token(store: WholeStore, me: Me, number: Number) -> None:
    if all(token["id"] != number for token in accounts.read_tokens(store, me.name)):
        raise HTTPException(404, "you have no such token")
    accounts.revoke(store, number, me.name)


@router.get("/audit")
def audit(
    store: OpenStore, scope: InScope, author: str = "", offset: Offset = 0, limit: Limit = 50
) -> Page[AuditRow]:
    """Who did what, the latest first. It does not follow the time range."""
    rows, total = read_audit(store, scope.site, author, offset, limit)
    names = site_names(store)
    items = [
        AuditRow.model_validate(dict(r) | {"time": moment(r["time"]), "site": names.get(r["site"])})
        for r in rows
    ]
    return Page(items=items, total=total, offset=offset, limit=limit)
