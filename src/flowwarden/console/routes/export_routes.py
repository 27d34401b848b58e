import json
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse, StreamingResponse

from flowwarden.console.routes.common import InScope, OpenStore, label_rows
from flowwarden.store.connection import Store
from flowwarden.store.csv_export import CHUNK, csv_text, in_chunks
from flowwarden.store.inventory_export import (
    CONVERSATION_COLUMNS,
    DEVICE_COLUMNS,
    conversation_records,
    device_records,
    excel_csv,
)
from flowwarden.store.scope import Scope
from flowwarden.store.search import Search, find_incidents, incident_rows

Format = Literal["csv", "jsonl"]
Record = dict[str, Any]
INCIDENT_COLUMNS = (
    *("id", "start", "end", "detected_at", "severity", "kind", "label", "status"),
    *("acknowledged_by", "sources", "source_count", "targets", "target_count", "names"),
    *("summary", "reasons", "filter", "site"),
)
LABEL_COLUMNS = (
    *("answer", "incident", "kind", "device", "author", "created", "expires"),
    *("undone", "undone_by", "summary", "features", "site"),
)
router = APIRouter(tags=["exports"])


@router.get("/export/incidents", response_class=StreamingResponse)
def export_incidents(
    store: OpenStore, scope: InScope, search: Annotated[Search, Depends()], format: Format = "csv"
) -> StreamingResponse:
    """Every incident that matches, as for /api/incidents."""
    records = incident_rows(store, find_incidents(store, search, scope, most=-1))
    if format == "jsonl":
        return _json_lines(records)
    return _csv(csv_text(map(_flat_incident, records), INCIDENT_COLUMNS))


@router.get("/export/labels", response_class=StreamingResponse)
def export_labels(store: OpenStore, scope: InScope, format: Format = "csv") -> StreamingResponse:
    """Every label, undone or not, with the named values that it was given for."""
    records = _labels(store, scope)
    return _json_lines(records) if format == "jsonl" else _csv(csv_text(records, LABEL_COLUMNS))


@router.get("/export/devices", response_class=StreamingResponse)
def export_devices(store: OpenStore, scope: InScope, search: str = "") -> StreamingResponse:
    """The inventory, as CSV for Excel."""
    return _csv(excel_csv(device_records(store, scope, search), DEVICE_COLUMNS))


@router.get("/export/conversations", response_class=StreamingResponse)
def export_conversations(store: OpenStore, scope: InScope, search: str = "") -> StreamingResponse:
    """Those devices' conversations, as CSV for Excel."""
    records = conversation_records(device_records(store, scope, search))
    return _csv(excel_csv(records, CONVERSATION_COLUMNS))


@router.get("/report", response_class=HTMLResponse)
def report(store: OpenStore, scope: InScope, incident: str = "") -> str:
    """One printable page that needs no other file: about an incident, or else the time range."""
    from flowwarden.store import printed_reports  # Matplotlib is slow to import

    if incident:
        return printed_reports.incident_report(store, incident).html()
    return printed_reports.period_report(store, scope).html()


def _labels(store: Store, scope: Scope) -> Iterator[Record]:
    cursor = store.execute(f"SELECT * FROM labels WHERE {scope.labels} ORDER BY id")
    while rows := cursor.fetchmany(CHUNK):
        for row, label in zip(rows, label_rows(store, rows), strict=True):
            yield label.model_dump(mode="json") | store.decoded(row["evidence"])


def _flat_incident(record: Record) -> Record:
    return record | {
        "sources": " ".join(record["sources"]),
        "targets": " ".join(record["targets"]),
        "names": ", ".join("{name} ({address})".format_map(each) for each in record["names"]),
        "reasons": " ".join(reason["text"] for reason in record["reasons"]),
    }


def _json_lines(records: Iterable[Record]) -> StreamingResponse:
    text = ("".join(json.dumps(record) + "\n" for record in chunk) for chunk in in_chunks(records))
    return StreamingResponse(text, media_type="application/x-ndjson")


def _csv(text: Iterator[str]) -> StreamingResponse:
    return StreamingResponse(text, media_type="text/csv")
