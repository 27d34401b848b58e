"""Trained detectors on traffic: `python -m benchmarks.bench_classifiers [PART...]`."""

import gc
import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

import flowwarden
from benchmarks.measure import DATA, FLOWWARDEN, WORK, print_table, run
from benchmarks.mixed_capture import MIXES, named_mix
from benchmarks.quality import data, ours
from flowwarden.api.scan import find_incidents
from flowwarden.drills import overlay
from flowwarden.incidents.incident import Incident
from flowwarden.network.classifiers.carried_detectors import PART, carried_by
from flowwarden.network.judge import Judge
from flowwarden.records import Batch, RowKind
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.tables.table_reading import as_frame
from flowwarden.text import SECOND

PAPERS = ("rbm", "dbn", "mayfly-elm", "online-elm", "autoencoder-nb")
FOLDER, MQTTSET = WORK / "classifiers", DATA / "captures/mqttset"
ATTACKS = ("bruteforce", "flood", "malariados", "malformed", "slowite")
NORMAL, LATER = MQTTSET / "benign-5mb-train.pcap", MQTTSET / "benign-5mb-test.pcap"
INJECTION = next(attack for attack in data.ATTACKS if "SQLinj" in attack.file)
INJECTION_SECONDS = 180
SPEED_PACKETS, TRAINING_PACKETS = 5_000_000, 60_000


@cache
def half(attack: str, which: int) -> Path:
    """By packets."""
    (whole,), part = MQTTSET.glob(f"{attack}.*"), FOLDER / str(which) / f"{attack}.pcap"
    count = int(subprocess.check_output(["capinfos", "-TMrc", whole]).split()[-1])
    part.parent.mkdir(parents=True, exist_ok=True)
    packets = (f"1-{count // 2}", f"{count // 2 + 1}-{count}")[which - 1]
    subprocess.run(["editcap", "-F", "pcap", "-r", whole, part, packets], check=True)
    return part


def trained_on_mqttset(detector: str, kind: RowKind, normal: Path = NORMAL) -> Path:
    captures = {"normal": normal} | {attack: half(attack, 1) for attack in ATTACKS}
    tables = [
        (
            flowwarden.read_flows(path)
            if kind == RowKind.FLOWS
            else flowwarden.read_mqtt(path, per_packet=True)
        ).with_columns(label=pl.lit(name))
        for name, path in captures.items()
    ]
    path = FOLDER / f"{detector}-{kind.name.lower()}-{normal.stem}.fwm"
    flowwarden.train(pl.concat(tables), path, detector=detector)
    return path


def watched(capture: Path, model: object) -> list[Incident]:
    """Through a pipe, as `tcpdump -w -` would give it."""
    feeder = subprocess.Popen(["cat", capture], stdout=subprocess.PIPE)
    with feeder, tempfile.TemporaryDirectory() as state:
        told = flowwarden.watch(f"/dev/fd/{feeder.stdout.fileno()}", state, model)
        return list({incident.id: incident for incident in told}.values())


def classified(incidents: list[Incident]) -> list[Incident]:
    return [
        incident
        for incident in incidents
        if incident.kind != "question"
        if any(reason.evidence == "classifier" for reason in incident.reasons)
    ]


def _graded(incidents: list[Incident]) -> str:
    lows = sum(incident.severity == "low" for incident in incidents)
    return f"{len(incidents) - lows} / {lows}"


def _mqttset_row(detector: str, kind: RowKind) -> Iterator[object]:
    trained = trained_on_mqttset(detector, kind)
    measured = flowwarden.learn(NORMAL, model=trained)
    yield from (kind, detector, f"{carried_by(measured)[0].rates.share:.1%}")
    for model in (trained, measured):
        gc.collect()
        for judged in (find_incidents, watched):
            missed = [a for a in ATTACKS if not classified(judged(half(a, 2), model))]
            found = f"{len(ATTACKS) - len(missed)}" + (f" (not {', '.join(missed)})" * bool(missed))
            yield f"{found}; {_graded([i for i in judged(LATER, model) if i.kind != 'question'])}"


def mqttset() -> None:
    print("Attacks of 5 with the detector's evidence; false incidents, above low / low.\n")
    runs = [f"{how}, {state}" for state in ("unmeasured", "measured") for how in ("scan", "watch")]
    rows = (_mqttset_row(d, kind) for kind in (RowKind.FLOWS, RowKind.PACKETS) for d in PAPERS)
    print_table(["Rows", "Detector", "Normal rows flagged", *runs], map(list, rows))


@cache
def _with_cic_rows(path: Path) -> Batch:
    return overlay.merged(CaptureSource([path], rows={RowKind.CIC}).batches())


def _injection_row(detector: str, table: pl.DataFrame, sites: list[data.Site]) -> list[object]:
    trained = flowwarden.train(table, detector=detector)
    flagged = trained.predict(flowwarden.read_flows(INJECTION.path, fields="cic"))["is_attack"]
    shares, false, found, without = [], [], [], []
    for site in sites:
        model = flowwarden.learn(site.learned, model=trained)
        shares.append(f"{carried_by(model)[0].rates.share:.0%}")
        parts = {name: each for name, each in model.parts.items() if name != PART}
        (device,), clean = site.devices, _with_cic_rows(site.scanned)
        false += classified(Judge(model, ours.CAPTURE).judge_all([clean]))
        for role, address in INJECTION.roles.items():
            tick = ours.moment_in(clean, f"{device} {INJECTION.file} {role}")
            laid = ours.laid_over(device, _with_cic_rows(INJECTION.path), address, tick)
            attacker = device if address == INJECTION.attacker else INJECTION.attacker
            around = overlay.between(clean, tick - ours.HOUR, tick + ours.HOUR)
            traffic, plain = overlay.merged([around, laid]), replace(model, parts=parts)
            told = Judge(model, ours.CAPTURE).judge_all([traffic])
            found += _gravest(classified(told), attacker, tick)
            without += _gravest(Judge(plain, ours.CAPTURE).judge_all([traffic]), attacker, tick)
    gc.collect()  # Each judge holds large tables.
    own = [each for each in found if each.reasons[0].evidence == "classifier"]
    graded = map(_graded, (found, own, without, false))
    return [detector, flagged.sum(), ", ".join(shares), *graded]


def _gravest(incidents: list[Incident], attacker: str, tick: int) -> list[Incident]:
    begun = (each for each in incidents if 0 <= each.start // SECOND - tick <= INJECTION_SECONDS)
    named = [each for each in begun if attacker in each.sources]
    return sorted(named, key=lambda incident: incident.severity == "low")[:1]


def injection() -> None:
    files = sorted((DATA / "tables/cicids2017-improved").glob("*.csv.xz"))
    table = as_frame(files)
    ports = flowwarden.read_flows(INJECTION.path)["src_port"].implode()
    is_tried = pl.col("Label").str.contains("SQL") & pl.col("Src Port").is_in(ports)
    kept, sites = table.filter(~is_tried), data.sites(data.HELD_OUT)[:-1]
    days = sum(site.device_days for site in sites)
    print(f"{table.height - kept.height} left out of {table.height:,}; {days:.1f} device-days.\n")
    header = ["Detector", "Of the 9 flagged", "Normal rows flagged", "With its evidence"]
    header += ["Led by it", "Found with no detector", "False"]
    print_table(header, (_injection_row(each, kept, sites) for each in PAPERS))


def speed() -> None:
    """The normal rows to train on are one minute of the quiet mix."""
    normal = named_mix("quiet", TRAINING_PACKETS)
    models = {name: trained_on_mqttset(name, RowKind.FLOWS, normal) for name in PAPERS}
    for mix in MIXES:
        capture = named_mix(mix, SPEED_PACKETS)
        plain = run(*FLOWWARDEN, "scan", capture, repeats=2)
        timed = {
            name: run(*FLOWWARDEN, "scan", capture, "--model", m, repeats=2)
            for name, m in models.items()
        }
        print_table(
            [f"{mix} mix", "Seconds", "Times", "CPU seconds", "Times"],
            (
                [
                    name,
                    f"{each.seconds:.2f}",
                    f"{each.seconds / plain.seconds:.2f}",
                    f"{each.cpu_seconds:.2f}",
                    f"{each.cpu_seconds / plain.cpu_seconds:.2f}",
                ]
                for name, each in ({"no detector": plain} | timed).items()
            ),
        )


PARTS = {"mqttset": mqttset, "injection": injection, "speed": speed}


def main(parts: list[str] | None = None) -> None:
    logging.getLogger("flowwarden").setLevel(logging.ERROR)
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
