"""One run of findings with a common cause, and the incident that it amounts to."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from flowwarden.incidents.incident import MAX_LISTED, Incident, incident_id
from flowwarden.incidents.sample_flows import sample_flow, with_community_id
from flowwarden.readings.inputs.polled_points import is_point
from flowwarden.readings.inputs.publishers import topic_of
from flowwarden.readings.judging.sensor_reasons import SensorEvidence
from flowwarden.readings.readings import Check
from flowwarden.readings.sensor_model import SensorModel
from flowwarden.records import TCP, address_text
from flowwarden.text import SECOND, counted

_LASTING, _LONG = 6, 24  # grave findings
_SHARE_NAMED, _SHARE_ACCUSED = 0.2, 0.4  # of the strongest sensor's weight
_MAX_REASONS = 8
_CERTAIN = (Check.FROZEN, Check.REPLAY)  # These cannot be the effect of another sensor's fault.


@dataclass
class SensorEpisode:
    key: str
    start: int
    detected_at: int
    end: int = 0
    deadline: int = 0  # It closes if nothing more is found by then.
    moments: int = 0  # at which something was found
    severity: str = "low"
    revision: int = 0
    evidence: dict[tuple[int, int, int], SensorEvidence] = field(default_factory=dict)

    def weigh(self, evidence: SensorEvidence) -> None:
        """Raise the severity to what this evidence now warrants."""
        needed = _LASTING if evidence.check == Check.RELATION else 1
        if evidence.grave >= _LONG and evidence.score >= 3:
            self.severity = "high"
        elif evidence.grave >= needed and self.severity == "low":
            self.severity = "medium"

    def incident(self, model: SensorModel, published: bool) -> Incident:
        """`published`: the sensors are MQTT topics, and the sources are who publishes them."""
        named = self._named()
        best = [evidence[0] for evidence in named]
        sensors = [model.names[evidence.sensor] for evidence in best]
        reasons = [evidence.reason(model) for evidence in self._quoted(named)]
        others = f" {counted(len(best) - 1, 'other sensor')} also stood out."
        sources = _publishers(named, model) if published else sensors
        incident = Incident(
            id=incident_id(self.start // SECOND, f"sensors {self.key} {self.start % SECOND}"),
            kind="sensor-anomaly",
            severity=self.severity,
            start=self.start,
            end=self.end,
            detected_at=self.detected_at,
            summary=reasons[0].text + (others if len(best) > 1 else ""),
            sources=sources[:MAX_LISTED],
            targets=sensors[:MAX_LISTED],
            source_count=len(sources),
            target_count=len(sensors),
            reasons=reasons,
            revision=self.revision,
        )
        if best[0].publisher:
            incident.device = sources[0]
            _, _, high, low, port, peer_port, is_client = best[0].publisher
            ends = (sources[0], address_text(high, low)), (port, peer_port)
            ends = ends if is_client else (ends[0][::-1], ends[1][::-1])
            incident.flows = [with_community_id(sample_flow(best[0].time, *ends, TCP))]
            incident.filter = _wireshark_filter(sources[0], topic_of(sensors[0]))
        return incident

    def _named(self) -> list[list[SensorEvidence]]:
        """The sensors responsible, in order, each with its evidence."""
        by_sensor: dict[int, list[SensorEvidence]] = {}
        for evidence in sorted(self.evidence.values(), key=_rank):
            by_sensor.setdefault(evidence.sensor, []).append(evidence)
        least = _SHARE_NAMED * max(evidence.weight for evidence in self.evidence.values())
        return [
            found
            for index, found in enumerate(sorted(by_sensor.values(), key=_blame))
            if index < 3 or found[0].weight >= least or _by_itself(found)
        ]

    @staticmethod
    def _quoted(named: list[list[SensorEvidence]]) -> list[SensorEvidence]:
        """Each sensor's best evidence, and for the first also its best of another kind."""
        first, *rest = named[0]
        second = [evidence for evidence in rest if evidence.check != first.check][:1]
        return [first, *second, *(found[0] for found in named[1:])][:_MAX_REASONS]

    def to_json(self) -> dict[str, Any]:
        """With no reading that the incident does not quote."""
        quoted = {id(evidence) for evidence in self._quoted(self._named())}
        kept = [asdict(e) for e in self.evidence.values() if id(e) in quoted]
        return vars(self) | {"evidence": kept}

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        found = [SensorEvidence(**fields) for fields in record["evidence"]]
        for evidence in found:  # Release 0.2.0 did not note which end was the client.
            evidence.publisher += [1] * (len(evidence.publisher) == 6)
        episode = cls(**record)
        episode.evidence = {(e.sensor, e.check, e.relation): e for e in found}
        return episode


def _rank(evidence: SensorEvidence) -> tuple[bool, float, int]:
    return evidence.check not in _CERTAIN, -evidence.weight, evidence.sensor


def _blame(found: list[SensorEvidence]) -> tuple[bool, float]:
    """When two sensors disagree, the one that is also strange by itself is the likelier cause."""
    return found[0].check not in _CERTAIN, -found[0].weight * (2 if _by_itself(found) else 1)


def _by_itself(found: list[SensorEvidence]) -> bool:
    return any(evidence.check != Check.RELATION for evidence in found)


def _publishers(named: list[list[SensorEvidence]], model: SensorModel) -> list[str]:
    """Not those whose sensors merely disagree with a clearly worse one."""
    first = named[0][0]
    least = float("inf") if _by_itself(named[0]) else _SHARE_ACCUSED * first.weight
    accused = [first] + [
        found[0] for found in named[1:] if _by_itself(found) or found[0].weight >= least
    ]
    names = (
        address_text(*e.publisher[:2]) if e.publisher else topic_of(model.names[e.sensor])
        for e in accused
    )
    return list(dict.fromkeys(names))


def _wireshark_filter(address: str, topic: str) -> str:
    sender = f"{'ipv6' if ':' in address else 'ip'}.src=={address}"
    if is_point(topic):
        return sender
    plain = (b for b in topic.encode())
    text = "".join(chr(b) if 32 <= b < 127 and b not in b'"\\$' else f"\\x{b:02x}" for b in plain)
    # SensorEvidence of headers only has no topics in it.
    return f'{sender} && (mqtt.topic=="{text}" || frame.cap_len < frame.len)'
