"""What a site and its hub say to each other. Neither trusts the other, so all of it is checked.

A site posts a `Parcel`, and the hub answers with a `Receipt`. An item is the whole present state
of one thing, so taking it twice does no harm.
"""

import json
import math
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field, ValidationError

from flowwarden.errors import InputError
from flowwarden.store.scope import EARLIEST, LATEST
from flowwarden.store.stored_blocks import BlockState
from flowwarden.text import printable

MAX_ITEMS = 200  # in a parcel, and decisions in a receipt
MAX_MESSAGE_BYTES = 4 << 20
MAX_PACKET_FILE_BYTES = 20 << 20
MAX_LABELS = 100  # of one incident: the latest
MAX_REPLACED = 1000  # incidents, by one
MAX_SHORT_TEXT = 300  # characters
MAX_BLOCKS = 500
# What checking and storing something malformed can raise.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, InputError)


def storable_time(nanoseconds: int) -> int:
    """A wrong clock is no reason to lose an incident, so any time that can be searched will do."""
    if not EARLIEST < nanoseconds < LATEST:
        raise ValueError("a time is out of range")
    return nanoseconds


Whole = Annotated[int, Field(ge=0, lt=1 << 62)]
ShortText = Annotated[str, Field(max_length=MAX_SHORT_TEXT)]
Sentences = Annotated[str, Field(max_length=4000)]


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class SharedLabel(Message):
    """A row of `labels`. On both ends it is known by its incident and `created`."""

    kind: ShortText
    device: ShortText
    author: ShortText
    created: Whole
    expires: Whole | None
    undone: Whole | None
    undone_by: ShortText | None
    evidence: str = Field(max_length=100_000)


class SharedIncident(Message):
    record: dict[str, Any]
    detector_kind: ShortText | None
    more_sources: list[ShortText] = Field(max_length=20_000)
    more_targets: list[ShortText] = Field(max_length=20_000)
    replaces: list[ShortText] = Field(default=[], max_length=MAX_REPLACED)  # after a rescan
    acknowledged_at: Whole | None
    acknowledged_by: ShortText | None
    labels: list[SharedLabel] = Field(max_length=MAX_LABELS)  # the oldest first
    packets: Literal["at the site", "no packets", "turned off", "not found", "dropped"] | None


class SharedBlock(BaseModel):
    id: Whole
    address: ShortText
    incident: ShortText
    summary: ShortText
    state: BlockState
    status: ShortText  # in words, with what the site's firewall has
    why: ShortText
    created: Whole
    expires: Whole
    decided_by: ShortText | None


class PacketPart(Message):
    """A piece of an incident's pcapng file, with the description of the whole."""

    offset: Whole
    data: Base64Bytes
    bytes: int = Field(gt=0, le=MAX_PACKET_FILE_BYTES)
    count: Whole
    first: Whole
    last: Whole
    is_whole: bool
    is_sampled: bool


class SharedHealth(BaseModel):
    status: Literal["watching", "blind", "stopped"]
    source: Sentences
    unit: ShortText
    read: Whole
    dropped: Whole
    started_at: Whole
    traffic_time: Whole | None = None
    learning: float | None = Field(ge=0, le=1)
    notices: dict[ShortText, Sentences] = Field(max_length=20)  # by cause
    not_understood: list[Sentences] = Field(default=[], max_length=100)


class ParcelItem(Message):
    sort: Literal["incident", "device", "traffic", "packets"]
    key: ShortText
    body: dict[str, Any] | None  # None if the site no longer has it


class Parcel(Message):
    format: int  # of the site's store, whose rows the items follow
    run: ShortText  # with `count`, it shows up a request that a later one has overtaken
    count: Whole
    serial: Whole  # parcels with items that the hub has confirmed; it shows a hub that lost some
    # The decisions of the last receipt by id, each with why it was refused, or "".
    taken: dict[ShortText, Sentences] = Field({}, max_length=MAX_ITEMS)
    health: SharedHealth | None = None
    blocks: list[SharedBlock] | None = Field(None, max_length=MAX_BLOCKS)  # if any has changed
    items: list[ParcelItem] = Field([], max_length=MAX_ITEMS)


class LabelDecision(Message):
    sort: Literal["label"]
    label: SharedLabel


class AcknowledgementDecision(Message):
    sort: Literal["acknowledgement"]
    severity: Literal["low", "medium", "high"]  # that the analyst saw
    at: Whole | None
    by: ShortText | None


class BlockDecision(Message):
    """About a block that the site has proposed. A hub cannot name an address to block."""

    sort: Literal["approve", "lift"]
    block: Whole
    by: ShortText


class PacketRequest(Message):
    sort: Literal["packets"]
    by: ShortText


# All that a hub can send.
DecisionBody = Annotated[
    LabelDecision | AcknowledgementDecision | BlockDecision | PacketRequest,
    Field(discriminator="sort"),
]


class Decision(Message):
    id: ShortText
    incident: ShortText
    body: dict[str, Any]  # checked on its own, so that a bad one holds up no other


class Receipt(Message):
    resend: bool = False  # The hub lacks some of what it confirmed, and wants everything again.
    refused: list[Sentences] = Field(default=[], max_length=MAX_ITEMS)
    decisions: list[Decision] = Field(default=[], max_length=MAX_ITEMS)


def plain_json(text: str) -> Any:
    """Refuses what would fail only later, in a sum, a date, or a page's own JSON."""

    def number(digits: str) -> float:
        value = int(digits) if digits.lstrip("-").isdigit() else float(digits)
        if math.isnan(value) or abs(value) > 1e100:
            raise ValueError("a number is out of range")
        return value

    try:
        value = json.loads(text, parse_float=number, parse_int=number, parse_constant=number)
        json.dumps(value, ensure_ascii=False).encode()  # half a surrogate pair
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def fault_of(error: Exception) -> str:
    """Short, and without the input."""
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        text = ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))
    else:
        text = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
    return printable(text[:200])
