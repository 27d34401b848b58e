from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import (
    IncidentIds,
    InScope,
    LabelRow,
    Limit,
    Number,
    Offset,
    OpenStore,
    Page,
    Signed,
    label_rows,
)
from flowwarden.incidents.lessons import NORMAL
from flowwarden.incidents.signatures import Widening
from flowwarden.store.answers import MAX_DAYS, give_answer, kind_name, refuse_if_grown, undo_answer

router = APIRouter(tags=["labels"])


class Answer(Signed):
    incidents: IncidentIds
    kind: str = Field(max_length=200, description="`normal`, or a name for the attack.")
    days: float | None = Field(None, gt=0, le=MAX_DAYS, description="When `normal` expires.")
    overrule: bool = Field(False, description="Otherwise another label on them gives status 409.")
    any_target: bool = Field(False, description="Widens `normal` beyond the targets shown.")
    any_object: bool = Field(False, description="Widens it beyond the objects of its commands.")
    shown: dict[str, int] = Field(
        {}, description="By id, each offer's checksum. One that has grown since is refused."
    )


class Given(BaseModel):
    answer: int
    kind: str


class Undone(BaseModel):
    undone: int = Field(description="How many labels.")
    kind: str


@router.get("/labels")
def labels(
    store: OpenStore, scope: InScope, offset: Offset = 0, limit: Limit = 50
) -> Page[LabelRow]:
    """The latest first, with those that were undone. A time range is that of their incidents."""
    within = f"FROM labels WHERE {scope.labels}"
    rows = store.execute(f"SELECT * {within} ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset))
    total = store.value(f"SELECT count(*) {within}")
    return Page(items=label_rows(store, rows.fetchall()), total=total, offset=offset, limit=limit)


@router.post("/labels")
def label(store: OpenStore, answer: Answer) -> Given:
    """Labels incidents, all or none. A running `watch` learns from it within two seconds."""
    kind, widening = kind_name(answer.kind), Widening(answer.any_target, answer.any_object)
    with store.transaction():
        if kind == NORMAL:
            refuse_if_grown(store, {k: v for k, v in answer.shown.items() if k in answer.incidents})
        number = give_answer(
            store, answer.incidents, kind, answer.author, answer.days, answer.overrule, widening
        )
    return Given(answer=number, kind=kind)


@router.post("/answers/{answer}/undo")
def undo(store: OpenStore, answer: Number, signed: Signed | None = None) -> Undone:
    """Undoes every label of one answer."""
    kind = store.value("SELECT kind FROM labels WHERE answer = ?", answer)
    return Undone(undone=undo_answer(store, answer, (signed or Signed()).author), kind=kind)
