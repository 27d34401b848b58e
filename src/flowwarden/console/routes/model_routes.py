from datetime import datetime

from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import InScope, Limit, Number, Offset, OpenStore, Page, Signed
from flowwarden.store.connection import Store
from flowwarden.store.stored_models import chosen_models, roll_back
from flowwarden.text import moment

router = APIRouter(tags=["models"])


class Version(BaseModel):
    version: int
    site: str
    created: datetime
    origin: str
    in_use: bool
    pinned: bool = Field(description="Rolled back to: later versions are kept, but not used.")
    changes: list[str] = Field(description="From the version before.")


class Versions(Page[Version]):
    in_use: list[Version] = Field(description="One for each site, whichever page it is on.")


@router.get("/models")
def models(store: OpenStore, scope: InScope, offset: Offset = 0, limit: Limit = 10) -> Versions:
    """The latest first. They do not follow the time range."""
    query = f"SELECT version FROM models WHERE {scope.at_site()} ORDER BY 1 DESC"
    numbers = [number for (number,) in store.execute(query)]
    pinned = dict(chosen_models(store))
    return Versions(
        items=[_version(store, number, pinned) for number in numbers[offset : offset + limit]],
        in_use=[_version(store, number, pinned) for number in numbers if number in pinned],
        total=len(numbers),
        offset=offset,
        limit=limit,
    )


def _version(store: Store, version: int, pinned: dict[int, bool]) -> Version:
    site, created, origin, changes = store.execute(
        "SELECT name, created_at, origin, changes FROM models JOIN sites ON number = site "
        "WHERE version = ?",
        (version,),
    ).fetchone()
    return Version(
        version=version,
        site=site,
        created=moment(created),
        origin=origin,
        in_use=version in pinned,
        pinned=pinned.get(version, False),
        changes=store.decoded(changes),
    )


@router.post("/models/{version}/roll-back")
def use_version(store: OpenStore, version: Number, signed: Signed | None = None) -> dict[str, int]:
    """Uses this version from now on. Choosing the latest lets new ones take over again."""
    roll_back(store, version, (signed or Signed()).author)
    return {"version": version}
