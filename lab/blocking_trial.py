"""Blocking with real nftables, whose rules go only into the namespace of the lab's broker."""

import socket
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import flowwarden
from flowwarden.text import SECOND, nanoseconds
from lab import wire
from lab.devices import connected, new_client
from lab.network import MIRROR, SWITCH, program, stop
from lab.plant import Lab
from lab.receivers import wait_for
from lab.site import BROKER, INTRUDER, LAPTOP, SERVER, Site
from lab.transport import MQTT_PORT
from lab.watching import FLOWWARDEN, Watch

MAX_GUESSES = 600
FORGED_SYNS = 3000
# The laptop, at .50, and the intruder, at .66, are outside these networks.
SITE_FILE = """
[site]
networks = ["10.1.0.0/27", "10.1.0.96/27"]

[[block]]
duration = "{seconds}s"
"""


@dataclass
class BlockingTrial:
    seconds_to_cut_off: float = 0  # from the incident's `detected_at` to the last answered guess
    readings_while_blocked: int = 0
    seconds_blocked: float = 0  # until it could connect again
    seconds_to_lift: float = 0
    forged_flood: dict = field(default_factory=dict)  # its incident
    blocks: list[dict] = field(default_factory=list)
    capabilities: str = ""  # the effective ones of `watch`, in hexadecimal
    rules_left: str = ""


def blocking_trial(folder: Path, seconds: int) -> BlockingTrial:
    trial, state = BlockingTrial(), folder / "state"
    (folder / "site.toml").write_text(SITE_FILE.format(seconds=seconds))
    with Lab(Site(sensor_count=2, pace=4)) as lab:
        only_raw = lab.network.command(SWITCH, *_with_only("net_raw"))
        with Watch(MIRROR, state, "--config", folder / "site.toml", under=only_raw) as watch:
            watch.says("Watching")
            status = Path(f"/proc/{watch.pid}/status").read_text()
            trial.capabilities = status.partition("CapEff:")[2].split()[0]
            enforce = (*_with_only("net_admin"), *FLOWWARDEN, "enforce", "--state", state)
            enforcer = lab.network.start(BROKER, *enforce)
            wait_for(lambda: "flowwarden" in _rules(lab))
            _expire(lab, watch, trial)
            _lift(lab, state, trial)
            lab.spawn(INTRUDER, _forge_syns, lab.addresses[BROKER], lab.addresses[SERVER]).result()
            trial.forged_flood = _first(watch, "flood")
            watch.ends()
        stop(enforcer)
        trial.blocks, trial.rules_left = flowwarden.blocks(state), _rules(lab)
    return trial


def _expire(lab: Lab, watch: Watch, trial: BlockingTrial) -> None:
    broker, readings = lab.addresses[BROKER], []

    def listen_until_free() -> float:
        client = new_client(SERVER, SERVER, 4, ["plant/#"])
        client.on_message = lambda *_: readings.append(time.time())
        with connected(client, broker):
            cut_off = lab.spawn(INTRUDER, _guess_until_cut_off, broker).result()
            free = lab.spawn(INTRUDER, _time_of_connecting, broker).result()
        trial.seconds_blocked = free - cut_off
        trial.readings_while_blocked = sum(cut_off < each < free for each in readings)
        return cut_off

    cut_off = lab.spawn(SERVER, listen_until_free).result()
    detected = nanoseconds(_first(watch, "brute-force")["detected_at"]) / SECOND
    trial.seconds_to_cut_off = cut_off - detected


def _lift(lab: Lab, state: Path, trial: BlockingTrial) -> None:
    lab.spawn(LAPTOP, _guess_until_cut_off, lab.addresses[BROKER]).result()
    flowwarden.lift_block(state, lab.addresses[LAPTOP])
    lifted = time.time()
    free = lab.spawn(LAPTOP, _time_of_connecting, lab.addresses[BROKER]).result()
    trial.seconds_to_lift = free - lifted


def _guess_until_cut_off(broker: str) -> float:
    """The time of the last guess that was answered."""
    answered = time.time()
    for number in range(MAX_GUESSES):
        try:
            with socket.create_connection((broker, MQTT_PORT), 1) as peer:
                peer.sendall(wire.connect(f"guess-{number}", f"user{number}", str(number)))
                peer.recv(4)
        except TimeoutError:
            return answered
        answered = time.time()
        time.sleep(0.05)
    raise RuntimeError("the guesser was never cut off")


def _time_of_connecting(broker: str) -> float:
    def connects() -> bool:
        with suppress(TimeoutError), socket.create_connection((broker, MQTT_PORT), 0.2):
            return True
        return False

    wait_for(connects)
    return time.time()


def _forge_syns(source: str, target: str) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        for port in range(20_000, 20_000 + FORGED_SYNS):
            raw.sendto(wire.syn((source, port), (target, 80), port), (target, 0))
            time.sleep(0.0005)


def _first(watch: Watch, kind: str) -> dict:
    def grave() -> list[dict]:
        return [r for r in watch.revisions if r["kind"] == kind and r["severity"] != "low"]

    return wait_for(grave)[0]


def _with_only(capability: str) -> tuple[str, ...]:
    return program("setpriv"), "--bounding-set", f"-all,+{capability}"


def _rules(lab: Lab) -> str:
    command = lab.network.command(BROKER, program("nft"), "list", "ruleset")
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout
