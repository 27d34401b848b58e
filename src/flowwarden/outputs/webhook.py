"""An HTTP POST for each revision: the incident as JSON, or a message shaped for Slack."""

import html
import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.outputs.destination import (
    TIMEOUT,
    NetworkDestination,
    RejectedError,
    RetryLaterError,
    Send,
    Severity,
    url_of,
)
from flowwarden.outputs.http_posts import connection_to, post, retry_after
from flowwarden.outputs.line_formats import as_line, text_line
from flowwarden.outputs.own_traffic import OwnTraffic
from flowwarden.store.outbox import Queued
from flowwarden.text import first_few, printable

SECONDS_BETWEEN_POSTS = 1.0  # Slack may drop what comes faster.
_MAX_TEXT = 3000  # characters in a section


def slack_message(queued: Queued) -> str:
    """All plain text, so that a client id or topic cannot mention people or make a link."""
    incident, headline = queued.incident, text_line(queued)
    sides = (
        ("Sources", [*queued.new_sources, *incident.sources], incident.source_count),
        ("Targets", [*queued.new_targets, *incident.targets], incident.target_count),
    )
    details = [
        f"{side}: {first_few(list(dict.fromkeys(addresses)), MAX_LISTED, count)}"
        for side, addresses, count in sides
        if count > 1
    ]
    details += [reason.text for reason in incident.reasons if reason.text not in incident.summary]
    details += [f"Wireshark: {incident.filter}"] if incident.filter else []
    text = "\n".join([headline, *map(printable, details)])[:_MAX_TEXT]
    return json.dumps(
        {
            "text": html.escape(headline[:_MAX_TEXT], quote=False),
            "mrkdwn": False,
            "unfurl_links": False,
            "blocks": [
                {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
            ],
        }
    )


_ABOUT_THE_BODY = (400, 403, 413, 422)  # 403 is how web firewalls refuse a text
_MAX_REPLY = 1 << 16
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$")]


class Webhook(NetworkDestination):
    url: Annotated[str, url_of("https", "http")] = Field(repr=False)
    format: Literal["json", "slack"] = "json"
    headers: dict[HeaderName, HeaderValue] = Field({}, repr=False)
    proxy: Annotated[str, url_of("http")] | None = None
    min_severity: Severity = "medium"

    @model_validator(mode="before")
    @classmethod
    def _only_changes_for_slack(cls, table: Any) -> Any:
        is_slack = isinstance(table, dict) and table.get("format") == "slack"
        return {"revisions": "changes"} | table if is_slack else table

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.check_tls(urlsplit(self.url).scheme == "https")
        return self

    @property
    def seconds_between_sends(self) -> float:
        return SECONDS_BETWEEN_POSTS if self.format == "slack" else 0

    @contextmanager
    def opened(self, own: OwnTraffic) -> Iterator[Send]:
        yield lambda queued: self._post(queued, own)

    def _post(self, queued: Queued, own: OwnTraffic) -> None:
        """A redirect is a failure: the user named this server and no other."""
        url = urlsplit(self.url)
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        body = slack_message(queued) if self.format == "slack" else as_line(queued, "jsonl")
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": f"{queued.incident.id}-{queued.incident.revision}",
        }
        with closing(connection_to(self.url, self.proxy, self.tls, own, TIMEOUT)) as connection:
            reply, _ = post(connection, target, body.encode(), headers | self.headers, _MAX_REPLY)
        if 200 <= reply.status < 300:
            return
        text = f"the server answered HTTP {reply.status}"
        if seconds := retry_after(reply.getheader("Retry-After", "")):
            raise RetryLaterError(text, seconds)
        raise RejectedError(text) if reply.status in _ABOUT_THE_BODY else ConnectionError(text)
