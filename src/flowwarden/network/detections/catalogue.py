"""Every detection, and so every row of the evidence table and every kind of incident."""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from flowwarden.incidents.evidence_table import EvidenceRows
from flowwarden.incidents.kinds import SENSOR_ANOMALY, UNUSUAL_BEHAVIOUR, Kind
from flowwarden.network.classifiers.trained_detectors import TrainedDetectors
from flowwarden.network.conversations.conversation_detection import Conversations
from flowwarden.network.detection import Detection, Policy
from flowwarden.network.detections.address_takeovers import AddressTakeovers
from flowwarden.network.detections.forged_services import ForgedServices
from flowwarden.network.detections.goose_forgeries import GooseForgeries
from flowwarden.network.detections.mqtt_habits import MqttHabits
from flowwarden.network.detections.novel_minutes import NovelMinutes
from flowwarden.network.detections.presence import NewDevices, Silence
from flowwarden.network.detections.signature_alerts import SignatureAlerts
from flowwarden.network.detections.stolen_names import StolenNames
from flowwarden.network.encrypted.encrypted_sessions import EncryptedSessions
from flowwarden.network.indicators.indicator_contacts import IndicatorContacts
from flowwarden.network.inventory.device_changes import DeviceChanges
from flowwarden.network.operations.commands import Commands
from flowwarden.network.ranges.over_limits import OverLimits
from flowwarden.network.rhythms.rhythm_detection import Rhythms
from flowwarden.plugins import installed

# Within a tick, findings are joined in this order.
DETECTIONS: list[type[Detection]] = [
    NovelMinutes,
    NewDevices,
    Silence,
    AddressTakeovers,
    ForgedServices,
    StolenNames,
    MqttHabits,
    Rhythms,
    OverLimits,
    EncryptedSessions,
    Commands,
    GooseForgeries,
    DeviceChanges,
    Conversations,
    IndicatorContacts,
    TrainedDetectors,
    SignatureAlerts,
]


def register_detection(detection: type[Detection]) -> None:
    """Have every judge that is made from now on run this detection.

    An installed package names the class in its `flowwarden.detections` entry points instead.

    Args:
        detection: A subclass of `Detection` that can be made without arguments.
    """
    if any(detection.name == other.name for other in DETECTIONS):
        raise ValueError(f"there is a detection called {detection.name!r} already")
    hooks = [n for n in dir(detection) if n.startswith("on_") or n in ("learn", *vars(Policy))]
    base = Policy if issubclass(detection, Policy) else Detection
    if unknown := [name for name in hooks if not hasattr(base, name)]:
        raise ValueError(f"{detection.name}: no judge calls {unknown[0]} of a {base.__name__}")
    taken = {row.name for other in DETECTIONS for row in other.evidence}
    if twins := taken.intersection(row.name for row in detection.evidence):
        raise ValueError(f"there is evidence called {min(twins)!r} already")
    DETECTIONS.append(detection)
    all_kinds.cache_clear()


def all_detections() -> tuple[type[Detection], ...]:
    _register_installed()
    return tuple(DETECTIONS)


def evidence_table(
    tunes: Iterable[Mapping[str, Any]] = (), detections: Iterable[Detection] = ()
) -> EvidenceRows:
    """The rows of all registered detections, and of these. Raises ValueError for a wrong tune."""
    everyone: list[Detection | type[Detection]] = [*all_detections(), *detections]
    return EvidenceRows((row for each in everyone for row in each.evidence), tunes)


@cache
def all_kinds() -> dict[str, Kind]:
    brought = [kind for detection in all_detections() for kind in detection.kinds]
    brought += [row.kind for row in evidence_table()]
    return {kind.name: kind for kind in (*brought, UNUSUAL_BEHAVIOUR, SENSOR_ANOMALY)}


def kind_named(*names: str | None) -> Kind:
    """The first that is declared. An analyst's own name for an attack is not, and gets defaults."""
    kinds = all_kinds()
    for name in names:
        if name in kinds:
            return kinds[name]
    return Kind(names[-1] or "", names[-1] or "")


@cache
def _register_installed() -> None:
    for detection in installed("detections"):
        register_detection(detection)
