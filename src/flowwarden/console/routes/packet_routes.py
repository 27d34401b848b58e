from datetime import datetime

from fastapi import APIRouter, HTTPException, Response
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import OpenStore
from flowwarden.store.connection import Store
from flowwarden.store.stored_packets import ASKED_FOR, AT_THE_SITE, describe_packets, packets_path
from flowwarden.text import moment

_WHY_NONE = {
    "no packets": "There are no packets: it was found in a log or in readings, not in a capture.",
    "turned off": "No packets were kept: the site file's [evidence] says to keep nothing.",
    "not found": "None of its packets were still held when it was reported.",
    "dropped": "Its packets were dropped, to keep the state folder within its size.",
    AT_THE_SITE: "Its packets are at the site, and stay there until someone asks for them.",
    ASKED_FOR: "The site has been asked for its packets. They come when it next calls.",
    "": "Its file of packets has been removed from the state folder.",
}
_NOT_YET = "Its packets are not written yet."
_NEVER = "No packets were kept of it."
router = APIRouter(tags=["incidents"])


class KeptPackets(BaseModel):
    count: int
    bytes: int
    first: datetime
    last: datetime
    is_whole: bool = Field(description="Else each is cut after its headers.")
    is_sampled: bool


def kept_packets(store: Store, id: str) -> KeptPackets | str:
    """Or why there are none."""
    if not (row := describe_packets(store, id)):
        is_open = store.value("SELECT status = 'open' FROM incidents WHERE id = ?", id)
        return _NOT_YET if is_open else _NEVER
    if row["absence"] or not packets_path(store, id).is_file():
        return _WHY_NONE[row["absence"]]
    times = {name: moment(row[name]) for name in ("first", "last")}
    return KeptPackets.model_validate(dict(row) | times)


@router.get("/incidents/{id}/packets", response_class=Response)
def packets(store: OpenStore, id: str) -> Response:
    """The packets that were kept of an incident, as pcapng."""
    if isinstance(kept := kept_packets(store, id), str):
        raise HTTPException(404, kept)
    try:  # All at once, since `watch` may replace the file at any moment.
        content = packets_path(store, id).read_bytes()
    except FileNotFoundError:
        raise HTTPException(404, _WHY_NONE["dropped"]) from None
    return Response(content, media_type="application/x-pcapng")
