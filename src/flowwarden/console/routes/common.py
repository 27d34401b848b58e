"""What the routes share: the store, paging, and the shapes of incidents and labels."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Generic, Self, TypeVar

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, Field, computed_field, model_validator

from flowwarden.console.access import CALLER
from flowwarden.incidents.label_terms import Term, terms_of
from flowwarden.incidents.lessons import NORMAL
from flowwarden.store.answers import login_name
from flowwarden.store.confinement import confine
from flowwarden.store.connection import Store
from flowwarden.store.database import open_store
from flowwarden.store.plot_units import plot_unit
from flowwarden.store.scope import Scope
from flowwarden.store.sites import linked_sites, site_names
from flowwarden.store.stored_labels import as_label, standing_label
from flowwarden.store.traffic_history import traffic_span
from flowwarden.text import SECOND, moment

Item = TypeVar("Item")
MAX_NUMBER = 1 << 62
_SKEW = 300 * SECOND  # between the clocks of a hub and its sites


def _store(request: Request) -> Iterator[Store]:
    with closing(open_store(request.app.state.folder)) as store:
        account = CALLER.get().account
        if account and account.sites is not None:
            confine(store, account.sites, may_write=request.method != "GET")
        if request.method == "GET":
            store.execute("BEGIN")  # one view of the store, whatever `watch` writes meanwhile
        yield store


OpenStore = Annotated[Store, Depends(_store)]


def _scope(
    store: OpenStore,
    site: Annotated[str | None, Query(description="By name; otherwise every site.")] = None,
    since: Annotated[datetime | None, Query(description="In the traffic's time.")] = None,
    until: Annotated[datetime | None, Query(description="Not included.")] = None,
    hours: Annotated[
        float | None, Query(gt=0, le=1e6, description="The last so many, in place of `since`.")
    ] = None,
) -> Scope:
    scope = Scope.of(store, site, since, until)
    if hours and (span := traffic_span(store, scope)):
        end, soon = span[1], time.time_ns() + _SKEW
        # At a hub, one site whose clock runs ahead must not push all others out of view.
        if end > soon and not scope.site and linked_sites(store):
            scope, end = replace(scope, until=min(scope.until, soon)), soon - _SKEW
        return replace(scope, since=end - round(hours * 3600 * SECOND))
    return scope


InScope = Annotated[Scope, Depends(_scope)]
Offset = Annotated[int, Query(ge=0, le=MAX_NUMBER)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Number = Annotated[int, Path(ge=0, le=MAX_NUMBER)]
IncidentIds = Annotated[
    list[Annotated[str, Field(max_length=64)]], Field(min_length=1, max_length=1000)
]


class Signed(BaseModel):
    author: str = Field(default_factory=login_name, min_length=1, max_length=80)

    @model_validator(mode="after")
    def _as_the_account(self) -> Self:
        """Only a console with no accounts believes the name that is sent."""
        if account := CALLER.get().account:
            self.author = account.name
        return self


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int
    offset: int = 0
    limit: int
    more: bool = Field(default=False, description="Whether counting stopped at `total`.")


class ReasonText(BaseModel):
    text: str


class AddressName(BaseModel):
    address: str
    name: str


class IncidentRow(BaseModel):
    id: str
    kind: str
    severity: str
    status: str
    start: str
    end: str
    summary: str
    sources: list[str]
    targets: list[str]
    source_count: int
    target_count: int
    names: list[AddressName]
    site: str
    critical: bool
    reasons: Sequence[ReasonText]
    label: str | None = None
    acknowledged_by: str | None = None
    notes: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def acknowledged(self) -> bool:
        return self.acknowledged_by is not None


class PlotPoint(BaseModel):
    time: str
    seen: float | None
    low: float | None = Field(description="The lowest usual value.")
    high: float | None = Field(description="The highest usual value.")


class FeatureValue(BaseModel):
    name: str
    value: float | None


class ReasonBody(ReasonText):
    feature: str
    observed: float | None
    usual: float | None
    evidence: str
    subject: str
    unit: str
    series: list[PlotPoint]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def series_unit(self) -> str:
        return plot_unit(self.feature, self.unit)


class IncidentBody(IncidentRow):
    revision: int
    detected_at: str
    reasons: list[ReasonBody]
    filter: str = Field(description="For Wireshark.")
    flows: list[dict[str, str | int | None]]
    device: str
    features: list[FeatureValue]


class LabelRow(BaseModel):
    answer: int = Field(description="The number by which it is undone.")
    siblings: int = Field(description="How many labels that answer gave.")
    site: str
    incident: str
    summary: str
    kind: str
    device: str
    covers: list[str] = Field(description="The addresses or sensors that `normal` excuses.")
    terms: list[Term] = Field(description="What it excuses of each, in words.")
    author: str
    created: datetime
    expires: datetime | None = Field(description="In the traffic's time.")
    expired: bool
    undone: datetime | None
    undone_by: str | None
    replaced_by: str | None = Field(description="Who gave its incident the label that stands now.")


def label_rows(store: Store, rows: list[sqlite3.Row]) -> list[LabelRow]:
    names = site_names(store)
    now = {
        site: (traffic_span(store, Scope(site)) or (0, 0))[1] for site in {r["site"] for r in rows}
    }
    count = "SELECT count(*) FROM labels WHERE answer = ?"
    siblings = {answer: store.value(count, answer) for answer in {row["answer"] for row in rows}}

    def described(row: sqlite3.Row) -> LabelRow:
        standing = standing_label(store, row["incident"]) or row
        is_replaced = not row["undone"] and standing["id"] != row["id"]
        case = as_label(store, row).case
        return LabelRow.model_validate(
            dict(row)
            | {name: row[name] and moment(row[name]) for name in ("created", "expires", "undone")}
            | {
                "site": names[row["site"]],
                "siblings": siblings[row["answer"]],
                "summary": store.decoded(row["evidence"])["summary"],
                "covers": case.covered,
                "terms": terms_of(case, {}) if row["kind"] == NORMAL else [],
                "expired": row["expires"] is not None and row["expires"] <= now[row["site"]],
                "replaced_by": standing["author"] if is_replaced else None,
            }
        )

    return [described(row) for row in rows]
