"""What every request must pass, who sent it, and the headers that every response gets."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse

from flowwarden.console.access import CALLER, NOBODY, Caller, Needs, rule_of
from flowwarden.hub.parcels import MAX_MESSAGE_BYTES
from flowwarden.store.accounts import find_credential, has_accounts, read_accounts
from flowwarden.store.connection import Store
from flowwarden.store.database import StoreError
from flowwarden.store.site_links import site_with_key
from flowwarden.store.sites import linked_sites
from flowwarden.text import printable

MAX_BODY_BYTES = 1 << 20
NEEDS_TLS = (
    "this console has accounts or sites, so other machines may reach it only over TLS; "
    "give it a --certificate, or say --behind-proxy if a proxy provides TLS"
)
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def new_token() -> str:
    return secrets.token_urlsafe(24)


@dataclass
class Guard:
    token: str = field(default_factory=new_token)  # works until there is an account
    host_names: frozenset[str] = frozenset()  # besides localhost and plain addresses
    # Buys the token, once. A browser is started with it, because any user can read command lines.
    ticket: str | None = None
    is_in_the_clear: bool = False  # Other machines reach it, and nothing encrypts.

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        try:
            CALLER.set(self._admit(request))
        except HTTPException as refusal:
            response: Response = JSONResponse({"detail": refusal.detail}, refusal.status_code)
        except StoreError as error:
            response = JSONResponse({"detail": printable(str(error))}, 503)
        else:
            response = await call_next(request)
        response.headers.update(HEADERS)
        return response

    def _admit(self, request: Request) -> Caller:
        headers, path, caller = request.headers, request.scope["path"], NOBODY
        host = headers.get("host", "").lower()
        if not self._is_our_name(host):
            raise HTTPException(
                421, "this console does not go by that name; add it with --allow-host"
            )
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            raise HTTPException(403, "requests from other sites are refused")
        # Its readers never wait, so these few look-ups need no thread.
        store: Store = request.app.state.store
        if self.is_in_the_clear and needs_tls(store):
            raise HTTPException(403, NEEDS_TLS)
        if path.startswith("/api/") and rule_of(request.method, path) is not Needs.NOTHING:
            caller = self._identify(store, headers.get("authorization", ""), path)
        if "transfer-encoding" in headers:
            raise HTTPException(411, "send the request with its length")
        most = MAX_MESSAGE_BYTES if caller.site else MAX_BODY_BYTES
        if int(headers.get("content-length", 0)) > most:
            raise HTTPException(413, f"a request may hold {most >> 20} MiB at most")
        return caller

    def _is_our_name(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot own a plain address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name == "localhost" or name in self.host_names or bool(ip_address(name))
        except ValueError:
            return False

    def _identify(self, store: Store, authorization: str, path: str) -> Caller:
        def holds(secret: str) -> bool:
            return secrets.compare_digest(authorization.encode(), f"Bearer {secret}".encode())

        sent = authorization.removeprefix("Bearer ")
        if site := site_with_key(store, sent):
            return Caller(site=site)
        needs_key = rule_of("POST", path) is Needs.SITE_KEY
        if sent.startswith("fw-site-") or (needs_key and not find_credential(store, sent)):
            raise HTTPException(401, "this site's key is unknown here, or was revoked")
        if has_accounts(store):
            if found := find_credential(store, sent):
                for account in read_accounts(store, found["account"]):
                    return Caller(account, found["id"] if found["sort"] == "session" else None)
            raise HTTPException(401, "sign in, or send an API token as `Authorization: Bearer ...`")
        if self.ticket and path == "/api/session" and holds(self.ticket):
            self.ticket = None
        elif not holds(self.token):
            raise HTTPException(401, "send the console's token as `Authorization: Bearer TOKEN`")
        return Caller(has_token=True)


def needs_tls(store: Store) -> bool:
    return has_accounts(store) or bool(linked_sites(store))
