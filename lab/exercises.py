"""The exercises, their bounds, and the label that each one leaves."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Event
from typing import Any

from flowwarden.text import rfc3339
from lab import attacks, controllers, infections, services, water_attacks
from lab.network import GATEWAY
from lab.plant import Lab
from lab.site import BROKER, DOSING, INTRUDER, MASTER, PUMPS, SERVER, STRANGER, TANK, WELL
from lab.transport import MQTT_PORT

MAX_SECONDS = 900
MAX_STEPS = 50_000
MAX_SIZE = 65_000
_CONTROL = "command-and-control"


@dataclass(frozen=True)
class Exercise:
    """Hosts are named, never addressed, so an exercise cannot be aimed outside the lab."""

    action: Callable[[attacks.Run], None]
    kind: str  # of the incident that it should raise
    rate: float  # steps a second: connections, messages or packets
    seconds: float
    size: int = 0  # bytes in a step, unless the action says otherwise
    attacker: str = INTRUDER
    target: str = BROKER  # the gateway stands for a stranger on the internet
    port: int = MQTT_PORT
    victim: str = ""  # the sensor whose topic or client id is used

    def __post_init__(self) -> None:
        if not (0 < self.seconds <= MAX_SECONDS and 0 < self.rate * self.seconds <= MAX_STEPS):
            raise ValueError(f"an exercise has at most {MAX_SECONDS} s and {MAX_STEPS:,} steps")
        if not 0 <= self.size <= MAX_SIZE:
            raise ValueError(f"an exercise's size is at most {MAX_SIZE:,}")

    @property
    def name(self) -> str:
        return self.action.__name__.replace("_", "-")


EXERCISES = {
    each.name: each
    for each in (
        Exercise(attacks.connect_flood, "flood", 40, 15, 100),
        Exercise(attacks.publish_flood, "publish-flood", 400, 15, 300),
        Exercise(attacks.slow_dos, "slow-dos", 30, 90, 400),
        Exercise(attacks.malformed, "malformed", 4, 30),
        Exercise(attacks.brute_force, "brute-force", 8, 40),
        Exercise(attacks.port_scan, "scan", 200, 10, 2_000, target=SERVER, port=0),
        Exercise(attacks.host_scan, "scan", 25, 10, port=services.SSH),
        Exercise(attacks.syn_flood, "flood", 400, 10),
        Exercise(attacks.spoofed_flood, "flood", 400, 10),
        Exercise(attacks.udp_flood, "flood", 800, 10, 512, target=SERVER, port=5_683),
        Exercise(attacks.password_guessing, "brute-force", 2, 40, 3, target=SERVER, port=22),
        Exercise(attacks.beacon, _CONTROL, 0.2, 240, 64, "tank", GATEWAY, services.OTHER_HTTP),
        Exercise(attacks.upload, "unusual", 15, 20, 32_768, "climate", GATEWAY, services.HTTP),
        Exercise(attacks.wildcard, "snooping", 1, 30, attacker="tank"),
        Exercise(attacks.foreign_topic, "impersonation", 0.5, 30, attacker="tank", victim="boiler"),
        Exercise(attacks.takeover, "impersonation", 0.2, 30, attacker="tank", victim="pressure"),
        Exercise(attacks.forged_values, "sensor-anomaly", 1, 60, 5, attacker="boiler"),
    )
}

_ON_THE_TANK = {"target": TANK, "port": controllers.MODBUS}
_ON_THE_VENTILATION = {"target": PUMPS, "port": controllers.BACNET}
_BY_THE_MASTER = {"attacker": MASTER, **_ON_THE_TANK}
# These need a site with a waterworks.
WATER_EXERCISES = {
    each.name: each
    for each in (
        Exercise(water_attacks.stranger_write, "unauthorized-command", 1, 1, **_ON_THE_TANK),
        Exercise(water_attacks.foreign_command, "unauthorized-command", 0.2, 10, **_BY_THE_MASTER),
        Exercise(
            water_attacks.plc_stop, "control-change", 1, 1, 0, INTRUDER, DOSING, controllers.S7
        ),
        Exercise(water_attacks.register_sweep, "scan", 20, 15, **_ON_THE_TANK),
        Exercise(water_attacks.write_sweep, "unauthorized-command", 1, 16, **_ON_THE_TANK),
        Exercise(water_attacks.unit_sweep, "scan", 10, 5, **_ON_THE_TANK),
        Exercise(water_attacks.controller_guessing, "brute-force", 2, 10, **_ON_THE_VENTILATION),
        Exercise(attacks.udp_sweep, "scan", 20, 5, port=40_125),
        Exercise(water_attacks.write_flood, "flood", 40, 15, **_BY_THE_MASTER),
        Exercise(water_attacks.wild_setpoint, "sensor-anomaly", 1, 40, 4_900, **_BY_THE_MASTER),
        Exercise(water_attacks.forged_level, "sensor-anomaly", 1, 60, 500, TANK, MASTER, 0),
        Exercise(water_attacks.neighbour, "new-conversation", 0.5, 20, 0, WELL, **_ON_THE_TANK),
        Exercise(infections.jittered_beacon, _CONTROL, 0.05, 600, 96, DOSING, GATEWAY, 8_080),
        Exercise(infections.dead_controller, _CONTROL, 0.1, 600, 0, WELL, GATEWAY, 6_667),
        Exercise(infections.dns_tunnel, "tunnel", 1, 60, 300, WELL, GATEWAY, services.DNS),
    )
}


def exercise(name: str, **changes: Any) -> Exercise:
    """An exercise by name, with another rate, length, size, attacker or target."""
    return replace((EXERCISES | WATER_EXERCISES)[name], **changes)


def start(lab: Lab, plan: Exercise) -> Future:
    """Begin an exercise. The result is its label, once it has ended."""
    for host in (plan.attacker, plan.target):
        lab.network.namespace(host)  # refuses what is no host of this lab
    if (plan.target, plan.port) == (BROKER, MQTT_PORT):  # the way that its other clients take
        plan = replace(plan, target=lab.site.entrance, port=lab.site.transport.port)
    # A tunnel leaves through the gateway's name server; all else passes it, to a stranger.
    is_outside = plan.target == GATEWAY and plan.port != services.DNS
    run = attacks.Run(
        steps=_steps(plan, lab.stopping),
        user=plan.attacker,
        source=lab.addresses[plan.attacker],
        target=(STRANGER if is_outside else lab.addresses[plan.target], plan.port),
        size=plan.size,
        chance=lab.chance(plan.name),
        device=lab.devices.get(plan.attacker),
        victim=lab.devices[plan.victim] if plan.victim else None,
        network=lab.network,
        transport=lab.site.transport,
        waterworks=lab.waterworks,
    )
    return lab.spawn(plan.attacker, _perform, plan, run)


def _steps(plan: Exercise, stopping: Event) -> Iterator[int]:
    began = time.monotonic()
    end = began + plan.seconds
    for step in range(max(1, round(plan.rate * plan.seconds))):
        wait = began + step / plan.rate - time.monotonic()
        if stopping.wait(max(0, wait)) or (step and time.monotonic() > end):
            return
        yield step


def _perform(plan: Exercise, run: attacks.Run) -> dict[str, Any]:
    began = time.time_ns()
    plan.action(run)
    return {
        "exercise": plan.name,
        "kind": plan.kind,
        "attacker": None if plan.action is attacks.spoofed_flood else run.source,
        "target": None if plan.action in (attacks.host_scan, attacks.udp_sweep) else run.target[0],
        "port": plan.port or None,
        "start": rfc3339(began),
        "end": rfc3339(time.time_ns()),
        "rate": plan.rate,
        "size": plan.size,
    }
