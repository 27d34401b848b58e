"""What a long run tells its user, on the `flowwarden` log."""

import logging
import time
import warnings
from collections.abc import Iterable, Iterator
from typing import TypeVar

from flowwarden.errors import UnreadInputWarning
from flowwarden.records import Summary
from flowwarden.text import counted

Item = TypeVar("Item")
SECONDS_BETWEEN_NOTICES = 5
log = logging.getLogger("flowwarden")


def with_progress(items: Iterable[Item], summary: Summary, closing: bool = True) -> Iterator[Item]:
    """Pass `items` on, saying now and then how far the input is read, and at the end what was."""
    due = None
    for item in items:
        now = time.monotonic()
        if due is not None and now >= due:
            share = "" if summary.share_done is None else f" ({summary.share_done:.0%})"
            log.info("... %s%s", counted(summary.read, summary.unit), share)
        if due is None or now >= due:
            due = now + SECONDS_BETWEEN_NOTICES
        yield item
    if closing:
        log_summary(summary)
        warn_of_unread(summary.unread)


def log_summary(summary: Summary) -> None:
    for line in summary.lines():
        log.info("%s", line)


def warn_of_unread(faults: Iterable[str]) -> None:
    """The command turns these warnings into exit status 2."""
    for fault in faults:
        warnings.warn(fault, UnreadInputWarning, stacklevel=2)
