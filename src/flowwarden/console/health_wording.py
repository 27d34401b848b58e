"""The sensor's health, in words."""

import sqlite3
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from flowwarden.store.connection import Store
from flowwarden.store.scope import EVERYTHING, Scope
from flowwarden.store.site_links import read_links
from flowwarden.store.sites import watched_site
from flowwarden.store.stored_health import SECONDS_UNTIL_STALE, read_health
from flowwarden.store.traffic_history import traffic_span
from flowwarden.text import DAY, SECOND, counted, duration

Tone = Literal["good", "warn", "bad", "idle"]
_WORST_FIRST = ("bad", "warn", "good", "idle")


@dataclass
class HealthText:
    state: str
    tone: Tone
    detail: str
    warnings: list[str]


def describe_health(store: Store, scope: Scope = EVERYTHING) -> HealthText:
    """At a hub, that of the site in scope, or else of them all."""
    sites = describe_sites(store, scope)
    if len(sites) <= 1:
        return next(iter(sites.values()), None) or _describe_sensor(store)
    states = Counter(health.state.lower() for health in sites.values())
    worst, well = next(iter(sites.values())), states["watching"] + states["learning"]
    detail = ", ".join(f"{count:,} {state}" for state, count in states.items())
    expected = len(sites) - states["revoked"]
    return HealthText(f"{well:,} of {expected:,} up", worst.tone, detail, [])


def describe_sites(store: Store, scope: Scope) -> dict[int, HealthText]:
    """At a hub: by number, the sites that report to it and any that it watches. The worst first."""
    links, sites = {link["site"]: link for link in read_links(store)}, {}
    watched = watched_site(store)
    for site in scope.sites(store) if links else ():
        with store.at_site(site):
            if site in links:
                sites[site] = _describe_link(store, links[site])
            elif site == watched:
                sites[site] = _describe_sensor(store)
    return dict(sorted(sites.items(), key=lambda item: _WORST_FIRST.index(item[1].tone)))


def _describe_link(store: Store, link: sqlite3.Row) -> HealthText:
    now = time.time_ns()
    if not link["key"]:
        return HealthText("Revoked", "idle", "its key is no longer taken", [])
    if not link["heard_at"]:
        health = HealthText("Not connected", "warn", "it has not reported yet", [])
    elif (quiet := (now - link["heard_at"]) / SECOND) > SECONDS_UNTIL_STALE:
        health = HealthText("Silent", "bad", f"nothing has come for {duration(quiet)}", [])
    else:
        health = _describe_sensor(store)
    if link["refusal"] and now - link["refused_at"] < DAY:
        ago = duration(max(now - link["refused_at"], 0) / SECOND)
        health.warnings.append(f"{link['refusal']} ({ago} ago).")
        health.tone = "bad" if health.tone == "bad" else "warn"
    return health


def _describe_sensor(store: Store) -> HealthText:
    health = read_health(store)
    warnings = [notice["text"] for notice in health["notices"]]
    # Of the running watch, or else of the last scan. It is worth knowing, but no fault.
    unread = health.get("not_understood", store.fact("not understood") or [])
    tone: Tone = "warn" if warnings else "good"
    warnings += unread
    if health["status"] == "never run":
        if traffic_span(store):
            return HealthText("Not watching", "idle", "this is a finished scan", warnings)
        return HealthText("Not started", "idle", "waiting for watch or scan", warnings)
    ago = duration(max(time.time_ns() - health["updated_at"], 0) / SECOND)
    match health["status"]:
        case "stopped":
            return HealthText("Stopped", "warn", f"watch ended {ago} ago", warnings)
        case "lost":
            return HealthText("Lost", "bad", f"no word from watch for {ago}", warnings)
        case "blind":
            return HealthText("Blind", "bad", _reading(health), warnings)
    if health["learning"] is not None:
        return HealthText(
            "Learning", tone, f"{health['learning']:.0%} done; {_reading(health)}", warnings
        )
    return HealthText("Watching", tone, _reading(health), warnings)


def _reading(health: dict[str, Any]) -> str:
    dropped = f", {health['dropped']:,} dropped" if health["dropped"] else ""
    return f"{health['source']}: {counted(health['read'], health['unit'])}{dropped}"
