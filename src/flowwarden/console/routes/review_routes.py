from fastapi import APIRouter
from pydantic import BaseModel, Field

from flowwarden.console.routes.common import IncidentBody, InScope, LabelRow, OpenStore, label_rows
from flowwarden.store.incident_pictures import Picture, picture_of
from flowwarden.store.review_queue import LookAlike, contradicting_labels, review_queue
from flowwarden.store.sites import site_number

router = APIRouter(tags=["review"])


class QuestionBody(BaseModel):
    incident: IncidentBody = Field(description="The most typical of the group.")
    members: list[str] = Field(description="The ids of all its look-alikes, with its own.")
    look_alikes: list[LookAlike] = Field(description="The same, each with what `normal` excuses.")
    picture: Picture | None
    why: str
    kinds: list[str]


class Contradiction(BaseModel):
    label: LabelRow
    neighbours: str = Field(description="What the cases most like it are labelled.")


class Review(BaseModel):
    questions: list[QuestionBody]
    unlabelled: int = Field(description="How many incidents the questions were chosen from.")
    contradictions: list[Contradiction]


@router.get("/review")
def review(store: OpenStore, scope: InScope) -> Review:
    """The few answers that would teach the most, and labels that look mistaken."""
    queue, suspects = review_queue(store, scope=scope), contradicting_labels(store, scope)
    labels = label_rows(store, [row for row, _ in suspects])
    return Review(
        questions=[
            QuestionBody.model_validate(
                vars(question)
                | {
                    "incident": question.incident.to_json(),
                    "members": question.members,
                    "picture": picture_of(
                        store, question.incident, site_number(store, question.incident.site)
                    ),
                }
            )
            for question in queue.questions
        ],
        unlabelled=queue.unlabelled,
        contradictions=[
            Contradiction(label=label, neighbours=kind)
            for label, (_, kind) in zip(labels, suspects, strict=True)
        ],
    )
