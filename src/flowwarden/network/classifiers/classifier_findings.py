"""A run of flagged rows, or a doubted row, as a finding."""

import re
from collections.abc import Iterable

import numpy as np

from flowwarden.incidents.evidence_table import Evidence, Join
from flowwarden.incidents.incident import Reason
from flowwarden.incidents.kinds import MAX_KIND_LENGTH, Kind
from flowwarden.network.classifiers.carried_detectors import CarriedDetector
from flowwarden.network.classifiers.flagged_runs import FAR_BEYOND, HINT
from flowwarden.network.detections.facts import observed, quoted, towards
from flowwarden.network.finding import CLASSIFIER, MEDIUM, QUESTION_KIND, Finding
from flowwarden.records import RowKind, address_text
from flowwarden.text import counted

UNNAMED_ATTACK = Kind(
    "unknown-attack",
    "an attack of no known class",
    advice=(
        "Open the traffic with the filter, and look at what weighed most.",
        "Ask whether the device was updated or reconfigured: the detector knows only its training.",
    ),
)
QUESTION = Kind(
    QUESTION_KIND,
    "a question of a trained detector",
    advice=("Open the traffic with the filter, and label it: the detector learns the answer.",),
    category="Unknown Traffic",
)
FAR_FLAGGED = Evidence(
    "far_flagged_run",
    "A trained detector flags far more of a client's rows than its measured rate on this site "
    "explains. The detector's class names the kind.",
    UNNAMED_ATTACK,
    MEDIUM,
)
FLAGGED = Evidence(
    "flagged_run",
    "A trained detector flags unusually many of a client's rows, or its normal rate on this site "
    "is not measured.",
    UNNAMED_ATTACK,
)
DOUBTED_ROW = Evidence(
    "doubted_row",
    "An online detector asks about a row that it is unsure of.",
    QUESTION,
    join=Join.NONE,
)
ROWS = FAR_FLAGGED, FLAGGED, DOUBTED_ROW
MAX_OFFERED = 6  # classes, as answers to a question
_CHANCE = "chance."
_NOUNS = {RowKind.FLOWS: "flow", RowKind.CIC: "flow", RowKind.PACKETS: "MQTT packet"}
UNMEASURED = "Its rate on this site's normal traffic is not measured yet, so alone this is low."


def kind_of_class(name: str) -> str:
    """Spelled as a label would be. A class such as `1` names nothing."""
    kind = "-".join(re.findall(r"[^\W_]+", name.lower()))[:MAX_KIND_LENGTH]
    is_name = any(map(str.isalpha, kind)) and kind not in ("true", "yes", QUESTION_KIND)
    return kind if is_name else UNNAMED_ATTACK.name


def run_finding(
    detector: CarriedDetector, head: np.void, news: np.void, name: str, usual: float
) -> Finding:
    client, kind = address_text(head["src_high"], head["src_low"]), kind_of_class(name)
    rows, flagged, noun = int(news["rows"]), int(news["flagged"]), _NOUNS[detector.kind]
    called = f"{'' if news['is_of_one_class'] else ', chiefly'} as {quoted(name)}"
    sentences = [
        f"{detector.title} flags {flagged:,} of {counted(rows, noun)} from {client}{called}"
        + (f", where {usual:.1%} is usual." if detector.rates else "."),
        "" if detector.rates else UNMEASURED,
    ]
    reason = Reason(
        f"{CLASSIFIER}.{kind}:{detector.key}",
        flagged,
        round(usual * rows, 2) if detector.rates else None,
        " ".join(filter(None, sentences)),
        CLASSIFIER,
        client,
        f"{noun}s",
    )
    row = FAR_FLAGGED if news["grade"] == FAR_BEYOND and detector.rates else FLAGGED
    finding = _finding(head, row, reason, int(news["start"]))
    finding.kind = kind
    finding.strength, finding.only_adds = flagged, bool(news["grade"] == HINT)
    return finding


def question_finding(
    detector: CarriedDetector, head: np.void, row: str, guesses: dict[str, float]
) -> Finding:
    """`row` names the row: questions of one name would be taken for look-alikes."""
    client = address_text(head["src_high"], head["src_low"])
    server = address_text(head["dst_high"], head["dst_low"])
    likeliest = sorted(guesses.items(), key=lambda guess: -guess[1])[:MAX_OFFERED]
    either = " or ".join(f"{quoted(name)} ({chance:.0%})" for name, chance in likeliest[:2])
    text = (
        f"{detector.title} cannot tell whether this {_NOUNS[detector.kind]} from {client} to "
        f"{server}, port {head['dst_port']}, is {either}."
    )
    reason = Reason(f"{QUESTION_KIND}.{row}", 1, None, text, CLASSIFIER, client)
    finding = _finding(head, DOUBTED_ROW, reason, int(head["first"]))
    finding.features = {
        f"{_CHANCE}{kind_of_class(name)}": round(chance, 3)
        for name, chance in likeliest
        if name not in detector.model.normal
    }
    return finding


def guessed_kinds(features: Iterable[str]) -> list[str]:
    """Of a question: the attacks that its row may be, the likeliest first."""
    return [name.removeprefix(_CHANCE) for name in features if name.startswith(_CHANCE)]


def _finding(head: np.void, row: Evidence, reason: Reason, start: int) -> Finding:
    server, protocol = address_text(head["dst_high"], head["dst_low"]), int(head["protocol"])
    ports, last = (int(head["src_port"]), int(head["dst_port"])), int(head["last"])
    finding = observed(row, int(head["tick"]), reason, (min(start, last), last))
    return towards(finding, server, protocol, ports, int(head["first"]))
