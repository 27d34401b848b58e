"""What a site's network traffic is usually like."""

from dataclasses import asdict, dataclass, field, fields
from functools import cache
from ipaddress import ip_network
from typing import TYPE_CHECKING, Any, Self, cast

import msgspec
import numpy as np

from flowwarden.incidents.window_features import MINUTE, NAMES, ROLES, SCALES, SHAPE
from flowwarden.learning.model_file import BUILTIN, Model, read_model
from flowwarden.network.baselines.site_model_migration import from_format_1, from_format_2
from flowwarden.network.baselines.window_scorers import Namer, Novelty
from flowwarden.network.classifiers import carried_detectors
from flowwarden.network.conversations import conversation_habits
from flowwarden.network.habit_table import ACCEPTED, TOPIC, HabitTable
from flowwarden.network.identities.namesakes import Namesakes
from flowwarden.network.name_patterns import names_in_short
from flowwarden.network.operations import operation_notes
from flowwarden.network.windows.windows import Peer
from flowwarden.packing import Bounded, Packed
from flowwarden.records import address_halves
from flowwarden.text import DAY_SECONDS, SECOND, duration, rfc3339

if TYPE_CHECKING:
    from flowwarden.readings.sensor_model import SensorModel


@dataclass
class Profile:
    """An address that has ranges of its own."""

    address: str
    name: str = ""
    first: Bounded = 0  # ticks
    last: Bounded = 0
    patience: Bounded = 0  # minutes of silence that are too many; 0 if it is not a regular device
    peers: list[Peer] = field(default_factory=list)  # whose silence is no sign of a scan
    device: str = ""  # The profiles of one device's addresses have the same id here.
    vlan: Bounded = 0  # 0 for none, or several
    is_mature: bool = True  # `learn` vouched for its ranges, or it was heard for a day.

    @property
    def device_id(self) -> str:
        return self.device or self.address


@dataclass
class Origin:
    """Where a model came from."""

    source: str  # the kind of input
    sees: list[str]
    inputs: list[str]
    created: str
    start: Bounded  # ticks
    end: Bounded
    seconds: Bounded  # of traffic, gaps aside
    false_alerts_per_day: float
    left_out: list[str] = field(default_factory=list)  # episodes that stood out
    learned_as_normal: list[str] = field(default_factory=list)  # suspect, but there throughout

    @property
    def trust(self) -> str:
        if self.seconds < 3600:
            return "low: under an hour, so expect low incidents from whatever happens less often"
        if self.seconds < DAY_SECONDS:
            return "fair: under a day, so the daily rhythm and nightly jobs are not known"
        if self.seconds < 7 * DAY_SECONDS:
            return "good: whole days, though not weekly jobs"
        return "high: a week or more"


@dataclass
class SiteModel(Model):
    # The highest count in any window, (1 + devices, roles, features, scales); NaN if never visible.
    # Row 0 is the highest of the whole site, which an address with no row of its own borrows.
    peaks: np.ndarray
    margin: float  # how many times its peak a count may be
    profiles: list[Profile]
    novelty: dict[str, Novelty]  # by role
    namer: Namer
    origin: Origin
    sensors: "SensorModel | None" = None  # the numbers inside MQTT messages
    visitors: list[str] = field(default_factory=list)  # clients seen too briefly for a baseline
    parts: dict[str, Packed] = field(default_factory=dict)  # such as trained detectors, by name
    networks: list[str] = field(default_factory=list)  # the site's, besides the private ones
    habits: HabitTable = field(default_factory=HabitTable)  # A judge works on a copy.

    kind = "site"

    @staticmethod
    @cache
    def builtin() -> "SiteModel":
        return cast(SiteModel, read_model(BUILTIN))

    @property
    def knows_site(self) -> bool:
        return bool(self.profiles)

    def pack(self) -> Packed:
        facts = {
            "features": NAMES,
            "scales": SCALES,
            "margin": self.margin,
            "profiles": [
                {part.name: getattr(profile, part.name) for part in fields(Profile)}
                for profile in self.profiles
            ],
            "visitors": self.visitors,
            "networks": self.networks,
            "origin": asdict(self.origin),
        }
        packed = Packed(facts, {"peaks": self.peaks.astype(np.float32)})
        parts = {
            "namer": self.namer,
            "sensors": self.sensors,
            "habits": self.habits,
            **self.novelty,
        }
        for name, part in parts.items():
            if part is not None:
                packed.put(name, part.pack())
        others = Packed()
        for name, other in self.parts.items():
            others.put(name, other)
        packed.put("parts", others)
        return packed

    @classmethod
    def migrated(cls, packed: Packed, version: int) -> Packed:
        packed = from_format_1(packed) if version < 2 else packed
        return from_format_2(packed) if version < 3 else packed

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        facts, saved = packed.facts, packed.arrays["peaks"]
        profiles = msgspec.convert(facts["profiles"], list[Profile])
        peaks = np.full((1 + len(profiles), len(ROLES), *SHAPE), np.nan, np.float32)
        if saved.shape[:2] != peaks.shape[:2] or tuple(facts["scales"]) != SCALES:
            raise ValueError("the ranges do not fit the devices")
        for index, name in enumerate(facts["features"]):
            if name in NAMES:
                peaks[:, :, NAMES.index(name)] = saved[:, :, index]
        for profile in profiles:
            for address in (profile.address, *(peer.address for peer in profile.peers)):
                address_halves(address)
            if any(peer.protocol >> 8 or peer.port >> 16 for peer in profile.peers):
                raise ValueError("a service is impossible")
        if len({profile.address for profile in profiles}) < len(profiles):
            raise ValueError("a device is listed twice")
        origin = msgspec.convert(facts["origin"], Origin)
        if not (1 <= facts["margin"] < np.inf) or (peaks < 0).any() or np.isinf(peaks).any():
            raise ValueError("a range is impossible")
        parts = packed.part("parts")
        model = cls(
            peaks,
            float(facts["margin"]),
            profiles,
            {role: Novelty.unpack(packed.part(role)) for role in ROLES if role in facts},
            Namer.unpack(packed.part("namer")),
            origin,
            _sensors(packed.part("sensors")) if "sensors" in facts else None,
            [str(address) for address in facts["visitors"]],
            {name: parts.part(name) for name in parts.facts},
            [str(ip_network(network)) for network in facts["networks"]],
            HabitTable.unpack(packed.part("habits")),
        )
        model._described_habits()  # It reads each key and detector, and so checks them.
        model.namesakes()
        return model

    def namesakes(self) -> Namesakes:
        return Namesakes.of(self.parts, self.knows_site)

    def _described_habits(self) -> dict[str, object]:
        habits = self.habits
        addresses = [profile.address for profile in self.profiles]
        accepted = [f"{each.device} {each.key}" for each in habits.all_of(ACCEPTED)]
        facts: dict[str, object] = {
            "conversations": list(conversation_habits.described(habits, addresses))
        }
        facts |= {"accepted as normal": accepted} if accepted else {}
        return facts | operation_notes.described(habits) | carried_detectors.described(self)

    def describe(self) -> dict[str, object]:
        origin = self.origin
        facts: dict[str, object] = {
            "kind": "network traffic of a site" if self.knows_site else "built-in",
            "created": origin.created,
            "learned from": f"{origin.source}: {', '.join(origin.inputs) or 'live traffic'}",
            "traffic": f"{duration(origin.seconds)}, "
            f"{rfc3339(origin.start * SECOND)[:19]}Z to {rfc3339(origin.end * SECOND)[:19]}Z",
            "trust": origin.trust,
            "sees": origin.sees,
            "public networks": self.networks,
            "false alerts per day": origin.false_alerts_per_day,
            "margin": round(self.margin, 2),
            "novelty": list(self.novelty) or "too few minutes to learn it",
            "attack kinds": self.namer.kinds,
            "left out": origin.left_out,
            "suspect, but learned as normal": origin.learned_as_normal,
            "devices": [self._device(index) for index in range(len(self.profiles))],
        }
        facts |= self._described_habits()
        facts = self.namesakes().with_vlans(facts)
        return facts | ({"sensors": self.sensors.describe()} if self.sensors else {})

    def _device(self, index: int) -> dict[str, Any]:
        profile = self.profiles[index]
        minute = np.nan_to_num(self.peaks[index + 1, :, :, MINUTE]).max(axis=0)
        return {
            "address": profile.address,
            "id": profile.device_id,
            "name": profile.name,
            "peers": len({peer.address for peer in profile.peers}),
            "peak connections a minute": int(minute[NAMES.index("connections")]),
            "peak publishes a minute": int(minute[NAMES.index("publishes")]),
            "topics": names_in_short(self.habits, self.habits.device_of(profile.address), TOPIC),
        }


def _sensors(packed: Packed) -> "SensorModel":
    from flowwarden.readings.sensor_model import SensorModel

    return SensorModel.unpack(packed)
