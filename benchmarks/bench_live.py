"""`watch`: how soon it alerts, what it costs, and how it bears crashes and months of traffic.

python -m benchmarks.bench_live [latency] [replay] [idle] [month] [flooded] [kills] [outage]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.bench_captures import SURICATA_SETTINGS
from benchmarks.live_month import DAYS, days_of_traffic
from benchmarks.measure import WORK, print_table
from benchmarks.mixed_capture import named_mix
from lab.network import SWITCH, Network, program, stop, why_unavailable
from lab.receivers import wait_for
from lab.transport import PLAIN, SETTINGS
from lab.trials import ATTACKS, attack_trial, kill_trial, outage_trial
from lab.watching import Watch, link, stored, veth_pair

SECONDS_IDLE = 60


def cpu_seconds(process: subprocess.Popen) -> float:
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def megabytes(process: subprocess.Popen, name: str) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s*(\d+)", status)[1]) // 1024


def latency(folder: Path) -> None:
    """Three runs of each, since it depends on where in a window the attack starts."""
    fast_floods = [replace(plan, rate=5 * plan.rate) for plan in ATTACKS[:2]]
    rows = []
    runs = [(plan, "plain") for plan in (*ATTACKS, *fast_floods)]
    for plan, setting in (*runs, (ATTACKS[-1], "tls"), (ATTACKS[-1], "tls-443")):
        short = [replace(plan, seconds=6)], SETTINGS.get(setting, PLAIN)
        trials = [attack_trial(Path(tempfile.mkdtemp(dir=folder)), *short) for _ in range(3)]
        seconds = [trial.seconds_to_webhook[plan.name] for trial in trials]
        times = ", ".join("missed" if each is None else f"{each:.1f}" for each in seconds)
        differences = ", ".join(each for trial in trials for each in trial.differences())
        rows.append((f"{plan.name}, {setting}", f"{plan.rate:,}", times, differences or "none"))
    print_table(("Attack", "A second", "Seconds to the webhook", "Differences from a scan"), rows)


def replay(folder: Path) -> None:
    if not (program("tcpreplay") and program("suricata")):
        print("The replay needs tcpreplay and suricata.\n")
        return
    capture, rows = named_mix("attacked", 5_000_000), []
    for name, measure in (("flowwarden watch", _our_replay), ("Suricata", _suricata_replay)):
        with veth_pair() as network:
            for end in ("send", "watch"):  # Some were captured before they were cut to size.
                link(network, SWITCH, "set", "dev", end, "mtu", "65535")
            sent, rate, seconds, dropped = measure(network, capture, folder)
        cost = seconds / (sent - dropped) * 1e6
        rows.append((name, f"{sent:,}", f"{rate:,.0f}", f"{dropped:,}", f"{cost:.2f}"))
    print_table(("Program", "Sent", "Packets/s", "Dropped", "CPU µs a packet read"), rows)


def _send(network: Network, capture: Path, to: subprocess.Popen) -> tuple[int, float, float]:
    """The packets sent, their rate, and the CPU time that the listener spent on them."""
    time.sleep(3)
    before = cpu_seconds(to)
    options = ("--topspeed", "--preload-pcap", "--intf1", "send", capture)
    command = network.command(SWITCH, program("tcpreplay"), *options)
    report = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    time.sleep(4)
    sent = int(re.search(r"Successful packets:\s*(\d+)", report)[1])
    return sent, float(re.search(r"([\d.]+) pps", report)[1]), cpu_seconds(to) - before


def _our_replay(network: Network, capture: Path, folder: Path) -> tuple[int, float, float, int]:
    with Watch("watch", folder, under=network.command(SWITCH)) as watch:
        sent, rate, seconds = _send(network, capture, watch.says("Watching"))
        read = re.search(r"Read ([\d,]+) packets", watch.ends().notices)[1]
    return sent, rate, seconds, sent - int(read.replace(",", ""))


def _suricata_replay(
    network: Network, capture: Path, folder: Path
) -> tuple[int, float, float, int]:
    ring = "{interface: watch, threads: 1, use-mmap: yes, tpacket-v3: yes, ring-size: 40000}"
    more = f"default-packet-size: 1514\naf-packet: [{ring}]\n"  # or it sizes its ring by the MTU
    (settings := folder / "suricata.yaml").write_text(SURICATA_SETTINGS + more)
    options = ("-c", settings, "-S", "/dev/null", "-k", "none", "-l", folder)
    log = folder / "suricata.txt"
    with log.open("w") as out:
        command = (program("suricata"), "--af-packet=watch", "--runmode", "workers", *options)
        suricata = network.start(SWITCH, *command, stdout=out, stderr=out)
        wait_for(lambda: "ngine started" in log.read_text())
        sent, rate, seconds = _send(network, capture, suricata)
        stop(suricata)
    return sent, rate, seconds, int(re.search(r"drops?: (\d+)", log.read_text())[1])


def idle(folder: Path) -> None:
    (folder / "all.toml").write_text('[metrics]\n[[file]]\npath = "incidents.jsonl"')
    with (
        veth_pair() as network,
        Watch(
            "watch", folder, "--config", folder / "all.toml", under=network.command(SWITCH)
        ) as watch,
    ):
        watch.says("Watching")
        before = cpu_seconds(watch)
        time.sleep(SECONDS_IDLE)
        share = (cpu_seconds(watch) - before) / SECONDS_IDLE
        row = (SECONDS_IDLE, f"{share:.2%}", megabytes(watch, "VmRSS"))
    print_table(("Seconds idle", "Share of a core", "Resident MB"), [row])


def month(folder: Path, floods: bool = False) -> None:
    def rows() -> Iterator[tuple]:
        for day, traffic in enumerate(days_of_traffic(floods), 1):
            watch.stdin.write(traffic)
            if day in (2, 5, 10, 15, 20, 25, DAYS):
                memory = (megabytes(watch, name) for name in ("VmRSS", "VmHWM"))
                yield day, f"{cpu_seconds(watch):.0f}", *memory

    with Watch("-", folder) as watch:
        print_table(("Day", "CPU seconds", "Resident MB", "Peak MB"), rows())
        watch.ends(None)
    print(re.search("Read .*", watch.notices)[0])
    print("Model versions:", len(stored(folder, "SELECT version FROM models")))
    kinds = Counter(stored(folder, "SELECT severity || ' ' || kind FROM incidents"))
    print("Incidents:", ", ".join(f"{count} {kind}" for kind, count in kinds.items()), "\n")


def flooded(folder: Path) -> None:
    month(folder, floods=True)


def kills(folder: Path) -> None:
    trial = kill_trial(folder, 20)
    rows = {
        "Connections in the log, and counted": f"{trial.written:,} and {trial.counted:,}",
        "Scans in the log, and stored": f"{trial.scans} and {len(trial.incidents)}",
        "Revisions printed twice": len(trial.printed) - len(set(trial.printed)),
        "Revisions printed and never delivered": len(set(trial.printed) - set(trial.delivered)),
        "Kills that set learning back": sum(
            after < before
            for before, after in zip(trial.seconds_learned, trial.seconds_learned[1:], strict=False)
        ),
    }
    print_table(("After 20 kills", "Result"), rows.items())


def outage(folder: Path) -> None:
    made, got, seconds = outage_trial(folder, 60)
    row = (60, len(made), len(got), f"{seconds:.1f}")
    print_table(("Seconds down", "Revisions made", "Received", "Seconds to catch up"), [row])


def main(names: list[str] | None = None) -> None:
    WORK.mkdir(exist_ok=True)
    for part in (latency, replay, idle, month, flooded, kills, outage):
        if names and part.__name__ not in names:
            continue
        if part in (latency, replay, idle) and (reason := why_unavailable()):
            print(f"Left out {part.__name__}: {reason}.\n")
            continue
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
