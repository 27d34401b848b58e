"""Trials of `flowwarden watch`: short in the tests, and at full length in the benchmark."""

import json
import random
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flowwarden
from flowwarden.store.checkpoint import read_checkpoint
from flowwarden.store.database import open_store
from flowwarden.text import SECOND, nanoseconds
from lab.exercises import Exercise, exercise, start
from lab.network import MIRROR, SWITCH
from lab.plans import FOLDERS, WATERWORKS_SITE
from lab.plant import Lab
from lab.receivers import WebhookReceiver, free_port, wait_for
from lab.site import WELL, Site
from lab.transport import PLAIN, Transport
from lab.watching import (
    FLOWWARDEN,
    SECONDS_TO_COMPILE,
    Watch,
    final_forms,
    link,
    stored,
    webhook_settings,
)

# Each of the five MQTT attacks, from a host of its own.
ATTACKS = [
    exercise(name, attacker=attacker, seconds=10)
    for name, attacker in {
        "connect-flood": "intruder",
        "publish-flood": "pump",
        "slow-dos": "laptop",
        "malformed": "door",
        "brute-force": "tank",
    }.items()
]
_NOON = 1_700_049_600
_EXACT = ("kind", "severity", "revision", "status", "sources", "targets", "filter")


@dataclass
class AttackTrial:
    seconds_to_webhook: dict[str, float | None]
    live: dict[str, dict[str, Any]]
    scanned: dict[str, dict[str, Any]]

    def differences(self) -> list[str]:
        """On a veth each listener stamps a TCP packet itself, so times differ by microseconds."""
        found = [f"only one has {id}" for id in self.live.keys() ^ self.scanned.keys()]
        for id in self.live.keys() & self.scanned.keys():
            live, scanned = self.live[id], self.scanned[id]
            found += [f"{id} {name}" for name in _EXACT if live[name] != scanned[name]]
            found += [
                f"{id} {name}"
                for name in ("start", "end", "detected_at")
                if abs(nanoseconds(live[name]) - nanoseconds(scanned[name])) > SECOND / 20
            ]
        return found


@contextmanager
def _watched(lab: Lab, folder: Path, *options: object) -> Iterator[tuple[Watch, WebhookReceiver]]:
    """`watch` at the mirror port, with a webhook."""
    link(lab.network, SWITCH, "set", "lo", "up")
    with lab.network.call(SWITCH, WebhookReceiver).result() as receiver:
        options = (*options, *webhook_settings(folder, receiver.url))
        with Watch(MIRROR, folder / "state", *options, under=lab.network.command(SWITCH)) as watch:
            yield watch.says("Watching"), receiver
            watch.ends()


def _seconds_to_webhook(label: dict[str, Any], receiver: WebhookReceiver) -> float | None:
    began = nanoseconds(label["start"]) / SECOND
    told = zip(receiver.bodies, receiver.times, strict=False)
    return next((at - began for body, at in told if label["attacker"] in body["sources"]), None)


def command_trial(folder: Path) -> dict[str, float | None]:
    """For three commands in the learned waterworks, the seconds until the webhook has them."""
    flowwarden.learn(FOLDERS["demo"] / "water-normal.pcap.zst", model := folder / "water.fwm")
    plans = (
        exercise("stranger-write"),
        exercise("foreign-command", seconds=5),
        exercise("plc-stop", attacker=WELL),
    )
    with Lab(WATERWORKS_SITE) as lab, _watched(lab, folder, "--model", model) as (_, receiver):
        labels = []
        for plan in plans:
            time.sleep(1 + random.random())
            labels.append(start(lab, plan).result())
        time.sleep(5)
    return {label["exercise"]: _seconds_to_webhook(label, receiver) for label in labels}


def attack_trial(
    folder: Path, plans: Sequence[Exercise], transport: Transport = PLAIN
) -> AttackTrial:
    """Attack Mosquitto while `watch`, with no model, and tcpdump listen at the mirror port."""
    # All traffic starts after both listen, and ends before either stops.
    with (
        Lab(Site(transport=transport), idle=True) as lab,
        _watched(lab, folder) as (watch, receiver),
        lab.recording(folder / "mirror.pcap"),
    ):
        lab.start_hosts()
        labels = [run.result() for run in [start(lab, plan) for plan in plans]]
        lab.finish_tasks()
    scan = [*FLOWWARDEN, "scan", folder / "mirror.pcap", "--format", "jsonl"]
    lines = subprocess.run(scan, capture_output=True, check=True).stdout.splitlines()
    seconds = {label["exercise"]: _seconds_to_webhook(label, receiver) for label in labels}
    return AttackTrial(
        seconds, final_forms(watch.revisions), final_forms([*map(json.loads, lines)])
    )


def zeek_minute(minute: int) -> list[str]:
    """conn.log lines: five sensors fetch a page each second, and a new stranger scans a server."""
    began, lines = _NOON + 60 * minute, []
    for second in range(60):
        asked = [(f"10.0.0.{10 + sensor}", 80, "SF", 5) for sensor in range(5)]
        if minute % 5 == 1 and 20 <= second < 24:
            asked += [(f"10.0.1.{minute % 250}", 200 * second + n, "REJ", 1) for n in range(200)]
        for number, (client, port, ending, packets) in enumerate(asked):
            record = {
                "ts": began + second + number / 1000,
                "uid": f"C{minute}x{second}x{number}",
                "id.orig_h": client,
                "id.orig_p": 20_000 + 300 * second + number,
                "id.resp_h": "10.0.0.2" if port == 80 else f"10.0.2.{minute % 250}",
                "id.resp_p": port,
                "proto": "tcp",
                "duration": 0.01,
                "conn_state": ending,
                **dict.fromkeys(("orig_pkts", "resp_pkts"), packets),
                **dict.fromkeys(("orig_ip_bytes", "resp_ip_bytes"), 60 * packets),
            }
            lines.append(json.dumps(record) + "\n")
    return lines


@dataclass
class KillTrial:
    written: int  # connections in the log
    counted: int  # in the store
    scans: int  # in the log
    incidents: list[str]  # the ids of the stored scans
    printed: list[tuple[str, int]]  # id and revision, over all runs
    delivered: list[tuple[str, int]]
    seconds_learned: list[int]  # found in the store after each kill


def kill_trial(folder: Path, kills: int, seed: int = 0) -> KillTrial:
    """`kill -9` a `watch` of a growing log at random moments, and then let it finish."""
    chance, log, state = random.Random(seed), folder / "conn.log", folder / "state"
    minutes, printed, learned = 0, [], []

    def write(more: int) -> None:
        nonlocal minutes
        with log.open("a") as file:
            for minute in range(minutes, minutes + more):
                file.writelines(zeek_minute(minute))
        minutes += more

    with WebhookReceiver() as receiver:
        options = (*webhook_settings(folder, receiver.url), "--learn-for", "20m")
        write(10)
        for _ in range(kills):
            with Watch(log, state, *options) as watch:
                if not learned:
                    watch.says("Watching")
                    wait_for(lambda: _seconds_learned(state), SECONDS_TO_COMPILE)
                elif chance.random() < 0.8:  # Otherwise it is killed as it starts.
                    watch.says("Watching")
                for _ in range(chance.randrange(1, 20)):
                    write(1)
                    time.sleep(chance.uniform(0, 0.4))
                printed += watch.ends(signal.SIGKILL, -signal.SIGKILL).revisions
            assert stored(state, "PRAGMA integrity_check") == ["ok"]
            assert set(final_forms(printed)) <= set(stored(state, "SELECT id FROM incidents"))
            learned.append(_seconds_learned(state))
        judged = minutes
        write(20)  # so that all before is past the wait for late records
        limit = (_NOON + 60 * judged) * SECOND
        site = "FROM traffic WHERE span = 60 AND device = 0"
        with Watch(log, state, *options) as watch:
            watch.says("Watching")
            wait_for(lambda: stored(state, f"SELECT start {site} AND start >= {limit}"))
            printed += watch.ends().revisions
    return KillTrial(
        written=sum(len(zeek_minute(minute)) for minute in range(judged)),
        counted=sum(stored(state, f"SELECT connections {site} AND start < {limit}")),
        scans=len(range(1, judged, 5)),
        incidents=stored(
            state, f"SELECT id FROM incidents WHERE kind = 'scan' AND start < {limit}"
        ),
        printed=_numbered(printed),
        delivered=_numbered(receiver.bodies),
        seconds_learned=learned,
    )


def _seconds_learned(state: Path) -> int:
    with closing(open_store(state)) as store:
        checkpoint = read_checkpoint(store)
    return checkpoint.facts["learning"]["seconds"] if checkpoint else 0


def outage_trial(folder: Path, seconds: float) -> tuple[list, list, float]:
    """The revisions made while the receiver was down, those that it got, and how soon."""
    log, port = folder / "conn.log", free_port()
    log.write_text("".join(line for minute in range(30) for line in zeek_minute(minute)))
    options = webhook_settings(folder, f"http://127.0.0.1:{port}/")
    with Watch(log, folder / "state", *options) as watch:
        watch.says("Output webhook failed")
        time.sleep(seconds)
        made = _numbered(watch.revisions)
        with WebhookReceiver(port) as receiver:
            back = time.monotonic()
            wait_for(lambda: set(made) <= set(_numbered(receiver.bodies)))
            waited = time.monotonic() - back
            watch.ends()
    return made, [each for each in _numbered(receiver.bodies) if each in made], waited


def _numbered(revisions: list[dict[str, Any]]) -> list[tuple[str, int]]:
    return [(each["id"], each["revision"]) for each in revisions if each["severity"] != "low"]
