"""A revision as a message for Slack's incoming webhooks."""

import html
import json

from flowwarden.incidents.incident import MAX_LISTED
from flowwarden.outputs.line_formats import text_line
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
