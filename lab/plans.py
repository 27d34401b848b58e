"""What each recording holds."""

import random
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path

from lab import forgeries, infections, services
from lab.controllers import MODBUS
from lab.exercises import EXERCISES, WATER_EXERCISES, Exercise, exercise
from lab.network import GATEWAY
from lab.site import BROKER, HISTORIAN, INTRUDER, LAPTOP, PUMPS, SERVER, TANK, WELL, Site
from lab.transport import SETTINGS

ROOT = Path(__file__).parent.parent
FOLDERS = {
    "train": ROOT / "lab/recordings/train",
    "water": ROOT / "lab/recordings/water",
    "channels": ROOT / "lab/recordings/channels",
    "forgery": ROOT / "lab/recordings/forgery",
    "hours": ROOT / "build/hours",  # too large to keep
    "learn": ROOT / "build/learn",
    "exercises": ROOT / "build/exercises",
    "demo": ROOT / "src/flowwarden/data/demo",
    "drill": ROOT / "src/flowwarden/data/drill",
}


@dataclass(frozen=True)
class Burst:
    """Something ordinary: a method of the lab or of a part of it, with its arguments."""

    name: str
    arguments: tuple[object, ...] = ()

    def __call__(self, lab: object) -> None:
        attrgetter(self.name)(lab)(*self.arguments)


class Twin(Burst):
    """The ordinary twin of a forgery: a function of `lab.forgeries`."""

    def __call__(self, lab: object) -> None:
        getattr(forgeries, self.name)(lab, *self.arguments)


@dataclass(frozen=True)
class Plan:
    site: Site
    seconds: float
    timeline: tuple[tuple[float, Burst | Exercise], ...]
    only_host: str | None = None  # whose frames are kept; otherwise everyone's
    after: str | None = None  # the recording that must have ended first


WATERWORKS_SITE = Site(5, sensor_count=0, has_waterworks=True)


def _ordinary(site: Site, seconds: float) -> Plan:
    shares = (
        (0.06, Burst("open_dashboard", (40,))),
        (0.16, Burst("download_firmware", ("meter",))),
        (0.25, Burst("restart_broker")),
        (0.37, Burst("administer")),
        (0.52, Burst("open_dashboard", (25,))),
        (0.64, Burst("download_firmware", ("pump", 900_000))),
        (0.78, Burst("restart_broker", (8,))),
        (0.90, Burst("administer", (25,))),
    )
    return Plan(site, seconds, tuple((share * seconds, burst) for share, burst in shares))


def _operated(seconds: float, *attacks: tuple[float, Exercise], after: str | None = None) -> Plan:
    """The waterworks, where someone does something ordinary about twice a minute."""
    chance, timeline, second = random.Random(seconds), list(attacks), 10.0
    while second < seconds - 10:
        action = chance.choice(("set_stop_level", "set_dose", "switch_booster", "inspect_dosing"))
        timeline.append((second, Burst(f"waterworks.{action}")))
        second += chance.expovariate(1 / 35)
    return Plan(
        WATERWORKS_SITE, seconds, tuple(sorted(timeline, key=lambda at: at[0])), after=after
    )


def _amid_traffic(attack: Exercise) -> Plan:
    return Plan(Site(1), attack.seconds + 35, ((20, attack),))


def _alone(attack: Exercise) -> Plan:
    # The answers to a spoofed flood never reach its sender, so it is recorded at the target.
    host = attack.target if attack.name == "spoofed-flood" else attack.attacker
    site = Site(3, sensor_count=1 if attack.victim else 0)
    if attack.name in WATER_EXERCISES:
        site = replace(WATERWORKS_SITE, number=3, is_polled=False)
    return Plan(site, attack.seconds + 4, ((0.5, attack),), host)


_VARIANTS = {
    "brute-force-slow": exercise("brute-force", rate=0.1, seconds=300, attacker="door"),
    "password-guessing-ftp": exercise("password-guessing", rate=0.5, seconds=90, size=1, port=21),
    "port-scan-slow": exercise("port-scan", rate=1, seconds=240, attacker="pump", target=BROKER),
    "publish-flood-large": exercise("publish-flood", rate=20, size=30_000, attacker="scale"),
}
_DRILLS = (
    exercise("connect-flood", rate=60, seconds=12, size=40),
    exercise("publish-flood", rate=250, seconds=20, size=900),
    exercise("slow-dos", rate=12, seconds=150, size=300),
    exercise("malformed", rate=2, seconds=40),
    exercise("brute-force", rate=5, seconds=60),
    exercise("port-scan", rate=100, seconds=10, size=1_024),
    exercise("host-scan", rate=50, seconds=5, port=services.HTTP),
    exercise("syn-flood", rate=300, seconds=12, target=SERVER, port=services.HTTP),
    exercise("spoofed-flood", rate=300, seconds=12, target=SERVER, port=services.HTTP),
    exercise("udp-flood", rate=3_000, seconds=12, size=400, port=1_900),
    exercise("password-guessing", rate=1.5, seconds=60, size=2, port=services.OTHER_SSH),
    exercise("beacon", rate=0.125, seconds=480, size=180, attacker=INTRUDER, port=services.HTTP),
    exercise("upload", rate=10, seconds=30, size=50_000, attacker=INTRUDER, port=8_080),
    exercise("wildcard", seconds=10, attacker=INTRUDER),
    exercise("foreign-topic", rate=1, seconds=12, attacker=INTRUDER, victim="boiler"),
    exercise("takeover", rate=0.25, seconds=16, attacker=INTRUDER, victim="boiler"),
    exercise("stranger-write"),
    exercise("plc-stop"),
    exercise("register-sweep", rate=10, seconds=20),
    exercise("neighbour", attacker=INTRUDER),
    exercise("jittered-beacon", rate=1 / 15, seconds=480, size=140, attacker=INTRUDER),
    exercise("dead-controller", rate=0.2, seconds=480, attacker=INTRUDER, port=4_444),
    exercise("dns-tunnel", seconds=45, size=200, attacker=INTRUDER),
)
_DEMO_ATTACKED = (
    (15, Burst("open_dashboard", (30,))),
    (40, exercise("port-scan", rate=120, seconds=8, size=1_000)),
    (75, Burst("restart_broker")),
    (105, exercise("brute-force", rate=6, seconds=35, attacker="door")),
    (150, Burst("download_firmware", ("meter",))),
    (185, exercise("wildcard", seconds=25, attacker="climate")),
    (215, Burst("administer")),
    (250, exercise("publish-flood", rate=300, seconds=12, size=200, attacker="scale")),
)
_DEMO_WATERWORKS = (
    (5, exercise("jittered-beacon")),
    (70, exercise("register-sweep")),
    (150, exercise("neighbour")),
    (230, exercise("foreign-command")),
    (310, exercise("forged-level")),
    (450, exercise("dns-tunnel", seconds=45, size=200, attacker=PUMPS)),
    (560, exercise("plc-stop")),
)
_OTHER_WATER_EXERCISES = (
    (5, exercise("dead-controller")),
    (90, exercise("stranger-write")),
    (220, exercise("write-flood")),
    (400, exercise("wild-setpoint")),
)
# What is suspect on a site that nobody has learned, and the ordinary twin of each.
_SUSPECT_ANYWHERE = (
    (1, Burst("waterworks.start_ventilation", (45,))),
    (5, exercise("write-sweep")),
    (25, exercise("plc-stop", seconds=12)),
    (40, exercise("controller-guessing")),
    (55, exercise("unit-sweep", target=WELL)),
    (65, exercise("udp-sweep", attacker=LAPTOP)),
    (330, exercise("spoofed-flood", rate=30, seconds=10, target=TANK, port=MODBUS)),
)
_THEIR_TWINS = (
    (0, Burst("waterworks.refresh_outputs", (10,))),
    (1, Burst("waterworks.start_ventilation", (45,))),
    (25, Burst("waterworks.restart_dosing")),
    (40, Burst("waterworks.restart_ventilation")),
    (55, Burst("waterworks.identify_units", (50,))),
)
_MQTT_EXERCISES = (
    (20, exercise("brute-force", rate=5, seconds=20, attacker="door")),
    (60, exercise("malformed", rate=2, seconds=20, attacker="laptop")),
    (100, exercise("publish-flood", seconds=10, attacker="scale")),
    (130, exercise("connect-flood", rate=30, seconds=10, attacker="pump")),
    (160, exercise("slow-dos", rate=15, seconds=60, size=200)),
)
_CONTROL, _ODD = "command-and-control", services.ODD_HTTP
_CHANNELS = (
    (5, Exercise(infections.dynamic_beacon, _CONTROL, 0.025, 240, 64, "tank", GATEWAY, _ODD)),
    (5, Exercise(infections.inside_beacon, _CONTROL, 0.1, 120, 64, "pump", INTRUDER, _ODD)),
    (5, Exercise(infections.bare_tunnel, "tunnel", 1, 40, 30, "meter", GATEWAY, services.DNS)),
)
_CHANNELS_TWINS = (
    (5, Burst("call_vendor", ("tank", 40, 240))),
    (5, Burst("watch_status_page", (120,))),
    (5, Burst("look_up_hosts", (40,))),
)
_OUTAGES = ((10, Burst("misdirect_names", (70,))), (100, Burst("restart_broker", (130,))))
_ATTACKS_AND_OUTAGES = (
    (20, exercise("syn-flood", rate=100, seconds=12, attacker="scale")),
    (28, Burst("restart_broker", (190,))),
    (170, exercise("port-scan", rate=30, seconds=5, size=150)),
)
_POSING = "impersonation"
_FORGERIES = (
    (10, Exercise(forgeries.rogue_dhcp, _POSING, 0.5, 10, 0, HISTORIAN, SERVER, 67)),
    (20, Exercise(forgeries.inserted_readings, "unusual", 0.3, 80, attacker="meter")),
    (20, Exercise(forgeries.withheld_readings, "unusual", 1, 75, attacker="pump")),
    (25, Exercise(forgeries.dhcp_starvation, "flood", 10, 10, 0, "door", SERVER, 67)),
    (40, Exercise(forgeries.dns_injection, _POSING, 0.5, 6, 0, "air", LAPTOP, 0)),
    (50, Exercise(forgeries.arp_poisoning, _POSING, 0.5, 30, port=0, victim="tank")),
)
_FORGERY_TWINS = (
    (10, Twin("serve_leases_in_a_pair", (5,))),
    (25, Twin("fail_over", (25,))),
    (40, Twin("ask_twice", (3,))),
    (50, Burst("restart_broker", (8,))),
)

PLANS = {
    "train/normal": _ordinary(Site(1), 660),
    "train/normal-other-site": _ordinary(Site(4, pace=0.5), 660),
    **{f"train/{name}": _amid_traffic(each) for name, each in (EXERCISES | _VARIANTS).items()},
    "demo/normal": _ordinary(Site(2), 660),
    "demo/attacked": Plan(Site(2), 285, _DEMO_ATTACKED, after="demo/normal"),
    "demo/water-normal": _operated(1_200),
    "demo/water-attacked": _operated(620, *_DEMO_WATERWORKS, after="demo/water-normal"),
    "channels/attacked": Plan(Site(1), 250, _CHANNELS),
    "channels/ordinary": Plan(Site(1), 250, _CHANNELS_TWINS),
    "channels/outages": Plan(Site(1), 250, _OUTAGES),
    "channels/flood-and-outage": Plan(Site(1), 250, _ATTACKS_AND_OUTAGES),
    "forgery/attacked": Plan(Site(1), 125, _FORGERIES),
    "forgery/ordinary": Plan(Site(1), 125, _FORGERY_TWINS),
    "water/hour": _operated(3_600),
    "water/attacked": _operated(615, *_OTHER_WATER_EXERCISES, after="demo/water-normal"),
    "water/suspect": Plan(WATERWORKS_SITE, 345, _SUSPECT_ANYWHERE),
    "water/twins": Plan(WATERWORKS_SITE, 70, _THEIR_TWINS),
    **{f"hours/{name}": _ordinary(Site(6, transport=t), 3_600) for name, t in SETTINGS.items()},
    **{f"learn/{name}": _ordinary(Site(6, transport=t), 660) for name, t in SETTINGS.items()},
    **{
        f"exercises/{name}": Plan(Site(6, transport=transport), 240, _MQTT_EXERCISES)
        for name, transport in SETTINGS.items()
    },
    **{f"drill/{each.name}": _alone(each) for each in _DRILLS},
}
