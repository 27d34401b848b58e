"""The two ways to prove who one is: a password, whose guessing is slowed, and OpenID Connect."""

import hashlib
import math
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException

from flowwarden.bounded import put_newest
from flowwarden.hub.hub_tables import OidcTable
from flowwarden.store.accounts import account_name, is_password_of
from flowwarden.store.connection import Store
from flowwarden.text import duration

FREE_GUESSES = {"name": 5, "address": 20}
LONGEST_WAIT, SECONDS_TO_FORGET = 900, 86_400
_MAX_REMEMBERED = 100_000
_MAX_WAITING = 8  # Each holds one of the server's threads.


class Passwords:
    """After the free guesses at a name or from an address, each wrong one doubles the wait."""

    def __init__(self) -> None:
        self._wrong: dict[tuple[str, str], tuple[int, float]] = {}  # how many, and the last's time
        self._one_at_a_time = threading.Lock()  # A check takes 64 MiB.
        self._waiting = threading.Semaphore(_MAX_WAITING)

    def check(self, store: Store, name: str, password: str, address: str) -> None:
        if not self._waiting.acquire(blocking=False):
            raise _too_many("too many are signing in", 1)
        try:
            with self._one_at_a_time:
                self._check(store, name, password, address)
        finally:
            self._waiting.release()

    def _check(self, store: Store, name: str, password: str, address: str) -> None:
        now, counts = time.monotonic(), {}
        for key in (("name", name), ("address", address)):
            count, last = self._wrong.get(key, (0, now))
            counts[key] = count = count if now - last < SECONDS_TO_FORGET else 0
            excess = count - FREE_GUESSES[key[0]]
            if excess >= 0 and (wait := last + min(2**excess, LONGEST_WAIT) - now) > 0:
                raise _too_many("too many wrong passwords", math.ceil(wait))
        if not is_password_of(store, name, password):
            for key, count in counts.items():
                put_newest(self._wrong, key, (count + 1, time.monotonic()), _MAX_REMEMBERED)
            raise HTTPException(401, "the name or the password is wrong")
        self._wrong.pop(("name", name), None)


def _too_many(what: str, seconds: int) -> HTTPException:
    text = f"{what}; try again in {duration(seconds)}"
    return HTTPException(429, text, {"Retry-After": str(seconds)})


class IdentityProvider:
    """The authorization code flow, with PKCE.

    The browser keeps the state and the verifier, and the nonce follows from the verifier. So a
    code is of use only to the tab that asked for it, and strangers can fill no table here.
    """

    def __init__(self, table: OidcTable) -> None:
        from authlib.integrations.starlette_client import OAuth

        self._table = table
        self._client = OAuth().register(
            "provider",
            client_id=table.client_id,
            client_secret=table.client_secret(),
            server_metadata_url=f"{table.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": "openid email profile", "code_challenge_method": "S256"}
            | {"verify": table.tls(), "timeout": 10},
        )

    async def begin(self) -> dict[str, str]:
        verifier = secrets.token_urlsafe(48)
        with _explaining():
            begun = await self._client.create_authorization_url(
                self._table.console_url, code_verifier=verifier, nonce=_nonce(verifier)
            )
        return {"url": begun["url"], "state": begun["state"], "verifier": verifier}

    async def finish(self, code: str, verifier: str) -> tuple[str, str]:
        """The account's name, and the provider's lasting id of the person."""
        table = self._table
        with _explaining():
            token = await self._client.fetch_access_token(
                table.console_url, code=code, code_verifier=verifier
            )
            issuers = [table.issuer.rstrip("/") + end for end in ("", "/")]
            claims = await self._client.parse_id_token(
                token, _nonce(verifier), {"iss": {"essential": True, "values": issuers}}
            )
        if not claims or not isinstance(name := claims.get(table.claim), str):
            raise HTTPException(401, f"the provider's ID token has no claim {table.claim}")
        if table.claim == "email" and claims.get("email_verified") not in (True, "true"):
            raise HTTPException(401, "the provider has not verified that email address")
        return account_name(name), f"{claims['iss']} {claims['sub']}"


def _nonce(verifier: str) -> str:
    return hashlib.sha256(f"nonce {verifier}".encode()).hexdigest()


@contextmanager
def _explaining() -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError
    from httpx2 import HTTPError
    from joserfc.errors import JoseError

    try:
        yield
    except (AuthlibBaseError, JoseError) as error:
        raise HTTPException(401, f"the provider's answer was not accepted: {error}") from None
    except (HTTPError, ValueError, LookupError, RuntimeError) as error:
        text = f"the provider gave no proper answer: {error or type(error).__name__}"
        raise HTTPException(502, text) from None
