"""Who may call which route. A route that has no line in `RULES` is refused to everyone.

Which sites an account sees is not decided here: its connection to the store holds no others.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto

from fastapi import HTTPException, Request

from flowwarden.store.accounts import Account, AccountRole


class Needs(Enum):
    NOTHING = auto()
    SITE_KEY = auto()
    SESSION = auto()  # of any account; an API token cannot make another, or set a password


VIEWER, ANALYST, ADMIN = AccountRole
RULES: dict[str, AccountRole | Needs] = {
    "GET /sign-in": Needs.NOTHING,
    "POST /sign-in": Needs.NOTHING,
    "POST /sign-in/provider": Needs.NOTHING,
    "POST /sign-in/provider/finish": Needs.NOTHING,
    "POST /hub/exchange": Needs.SITE_KEY,
    "POST /sign-out": Needs.SESSION,
    "POST /account/password": Needs.SESSION,
    "GET /account/tokens": Needs.SESSION,
    "POST /account/tokens": Needs.SESSION,
    "POST /account/tokens/{number}/revoke": Needs.SESSION,
    "GET /session": VIEWER,
    "GET /account": VIEWER,
    "GET /openapi.json": VIEWER,
    "GET /status": VIEWER,
    "GET /overview": VIEWER,
    "GET /sites": VIEWER,
    "GET /sites/sources": VIEWER,
    "GET /sites/blocks": VIEWER,
    "GET /incidents": VIEWER,
    "GET /incidents/{id}": VIEWER,
    "GET /incidents/{id}/packets": VIEWER,
    "GET /triage": VIEWER,
    "GET /acknowledgements": VIEWER,
    "GET /kinds": VIEWER,
    "GET /devices": VIEWER,
    "GET /device": VIEWER,
    "GET /map": VIEWER,
    "GET /review": VIEWER,
    "GET /labels": VIEWER,
    "GET /models": VIEWER,
    "GET /blocks": VIEWER,
    "GET /allowed": VIEWER,
    "GET /report": VIEWER,
    "GET /export/incidents": VIEWER,
    "GET /export/labels": VIEWER,
    "GET /export/devices": VIEWER,
    "GET /export/conversations": VIEWER,
    "POST /acknowledgements": ANALYST,
    "POST /acknowledgements/{id}/undo": ANALYST,
    "POST /triage/acknowledge": ANALYST,
    "POST /incidents/{id}/notes": ANALYST,
    "POST /notes/{number}/delete": ANALYST,
    "POST /labels": ANALYST,
    "POST /answers/{answer}/undo": ANALYST,
    "POST /blocks/{id}/lift": ANALYST,
    "POST /blocks/{id}/approve": ANALYST,
    "POST /sites/blocks/{id}": ANALYST,
    "POST /incidents/{id}/packets/request": ANALYST,
    "POST /models/{version}/roll-back": ADMIN,
    "GET /audit": ADMIN,
}


@dataclass(frozen=True)
class Caller:
    """With nothing set, someone who has not signed in."""

    account: Account | None = None
    session: int | None = None  # its id, unless the account came with an API token
    site: int | None = None  # whose key it sent
    has_token: bool = False  # the shared one, of a console with no accounts

    @property
    def role(self) -> AccountRole | None:
        return self.account.role if self.account else ADMIN if self.has_token else None


NOBODY = Caller()
CALLER = ContextVar("caller", default=NOBODY)  # of the request in hand; the guard sets it


def rule_of(method: str, path: str) -> AccountRole | Needs | None:
    return RULES.get(f"{method} {path.removeprefix('/api')}")


async def check_access(request: Request) -> None:
    """A dependency of the whole application, so it runs before any route."""
    caller, rule = CALLER.get(), rule_of(request.method, request.scope["route"].path)
    if rule is None:
        raise HTTPException(403, "this route declares no access rule")
    if rule is Needs.SITE_KEY and not caller.site:
        raise HTTPException(403, "this needs a site's key")
    if rule is Needs.SESSION and not caller.session:
        raise HTTPException(403, "this needs an account that has signed in")
    if isinstance(rule, AccountRole):
        roles = list(AccountRole)
        if caller.role not in roles[roles.index(rule) :]:
            raise HTTPException(403, f"this needs an account with the role {rule}")
