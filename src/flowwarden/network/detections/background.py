"""The scans and guesses that strangers aim at an exposed server all day."""

import numpy as np

from flowwarden.incidents.window_features import BREAK_INS, FLOORS, SERVER
from flowwarden.network.detections.facts import key_of_address
from flowwarden.network.finding import LOW, MEDIUM, Finding
from flowwarden.network.knowledge import Knowledge
from flowwarden.network.windows.windows import Side, Windows
from flowwarden.records import LOGIN_PORTS
from flowwarden.text import DAY_SECONDS, SECOND

KINDS = ("scan", "brute-force")
STANDING = 6 * 3600  # seconds without evidence after which such an incident closes
# A flood also has many sources, but they come together.
FEWEST_STRANGERS, FEWEST_MINUTES = 10, 5


def mark_background(
    finding: Finding, windows: Windows, knowledge: Knowledge, exposed: dict[int, int]
) -> None:
    """`exposed` has, by key, the tick until which a server counts as exposed."""
    if finding.kind not in KINDS or any(m.feature == BREAK_INS for m in finding.measures):
        return
    if any(map(knowledge.is_inside, finding.sources.listed)):
        return
    key = key_of_address(finding.targets.listed[0])
    server = windows.side(2 * windows.find(key) + SERVER)
    if exposed.get(key, 0) <= finding.tick:
        if not _is_exposed(windows, server):
            return
        exposed[key] = finding.tick + DAY_SECONDS
    lead = finding.measures[0]
    place = server.baseline, SERVER, lead.feature
    was_learned = server.baseline and (knowledge.limits.usual[place] > FLOORS[lead.feature]).any()
    is_as_usual = was_learned and (np.array(lead.peak) <= knowledge.limits.medium[place]).all()
    finding.level = LOW if is_as_usual else min(finding.level, MEDIUM)
    finding.is_background, finding.hold = True, STANDING


def _is_exposed(windows: Windows, server: Side) -> bool:
    links = windows.links(server, since=windows.tick - 3600)
    rows = links.rows
    is_tried = ~rows["is_answered"] | np.isin(rows["dst_port"], LOGIN_PORTS)
    is_stranger = is_tried & rows["is_from_remote"] & ~rows["is_usual_peer"]
    minutes = rows["first"][is_stranger] // (60 * SECOND)
    strangers = np.unique(links.peers[is_stranger])
    return len(strangers) >= FEWEST_STRANGERS and len(np.unique(minutes)) >= FEWEST_MINUTES
