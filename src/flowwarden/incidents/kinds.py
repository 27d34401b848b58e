"""A kind of incident: all that is said of it, declared once."""

from dataclasses import dataclass
from typing import NamedTuple

MAX_KIND_LENGTH = 40  # of one that an analyst or a trained detector names


class Technique(NamedTuple):
    """Of MITRE ATT&CK, for enterprise or for ICS."""

    id: str
    name: str


GENERAL_ADVICE = (
    "Ask whether the device was updated, moved or reconfigured at this time.",
    "Open the traffic with the filter, and see whether you know its peers.",
    "Compare it with others of its type: if they all changed, it is probably an update.",
)
_IF_EXPECTED = (
    "If this is expected, label it normal: only this behaviour of this device is excused."
)


@dataclass(frozen=True)
class Kind:
    name: str
    phrase: str  # for the middle of a sentence: "a scan", "password guessing"
    advice: tuple[str, ...] = GENERAL_ADVICE  # what to check next
    category: str = "Potentially Bad Traffic"  # EVE's, from Suricata's classification.config
    technique: Technique | None = None

    @property
    def what_to_check(self) -> list[str]:
        return [*self.advice, _IF_EXPECTED]


UNUSUAL_BEHAVIOUR = Kind("unusual", "unusual behaviour")
SENSOR_ANOMALY = Kind(
    "sensor-anomaly",
    "implausible readings",
    advice=(
        "Compare the first sensor named with a local gauge or a neighbouring sensor.",
        "Ask whether there was maintenance, calibration or a change of set point.",
        "Look for network incidents on the device that publishes the reading.",
    ),
    technique=Technique("T0832", "Manipulation of View"),
)
OUTAGE = Kind(
    "outage",
    "an outage",
    advice=(
        "Check the server or the link that the summary names. The devices' retries follow from it.",
        "If nobody was working on it, look for incidents just before: an attack can cause one.",
        "If a resolver gives one address for every name, see whose it is and who changed that.",
    ),
    category="Misc activity",
)
