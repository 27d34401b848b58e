"""What every request must pass, and the headers that every response gets."""

import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse

MAX_BODY_BYTES = 1 << 20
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
    token: str = field(default_factory=new_token)
    host_names: frozenset[str] = frozenset()  # besides localhost and plain addresses
    # Buys the token, once. A browser is started with it, because any user can read command lines.
    ticket: str | None = None

    async def __call__(
        self, request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        if refusal := self._refusal(request):
            response: Response = JSONResponse({"detail": refusal[1]}, refusal[0])
        else:
            response = await call_next(request)
        response.headers.update(HEADERS)
        return response

    def _refusal(self, request: Request) -> tuple[int, str] | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        if not self._is_our_name(host):
            return 421, "this console does not go by that name; add it with --allow-host"
        if headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return 403, "requests from other sites are refused"
        if request.scope["path"].startswith("/api/") and not self._is_signed_in(request):
            return 401, "send the console's token as `Authorization: Bearer TOKEN`"
        if "transfer-encoding" in headers:
            return 411, "send the request with its length"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request may hold {MAX_BODY_BYTES >> 20} MiB at most"
        return None

    def _is_our_name(self, host: str) -> bool:
        """Another site can point its own name at this machine, but cannot own a plain address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name == "localhost" or name in self.host_names or bool(ip_address(name))
        except ValueError:
            return False

    def _is_signed_in(self, request: Request) -> bool:
        def holds(secret: str) -> bool:
            sent = request.headers.get("authorization", "")
            return secrets.compare_digest(sent.encode(), f"Bearer {secret}".encode())

        if self.ticket and request.scope["path"] == "/api/session" and holds(self.ticket):
            self.ticket = None
            return True
        return holds(self.token)
