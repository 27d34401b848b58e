"""Sensor readings: attacks found, sensors named, and the cost in tables and inside MQTT."""

import sys
from dataclasses import replace

import numpy as np
import polars as pl

import flowwarden
from benchmarks.generate_capture import generate
from benchmarks.measure import DATA, FLOWWARDEN, WORK, print_table, run
from benchmarks.plants import factory, fault_trials, waterworks
from flowwarden.readings.evaluation.labelled_attacks import evaluate_readings
from flowwarden.readings.evaluation.reading_baselines import BASELINES, baseline_flags
from flowwarden.readings.judging.table_judge import learn_readings, predict_readings, scan_readings
from flowwarden.readings.training.relation_fitting import DETECTORS
from flowwarden.tables.table_reading import read_table
from flowwarden.tables.table_settings import TableSettings

TABLES = DATA / "tables"
BATADAL = TABLES / "batadal"
DATA_SETS = ("skab", "skab-other", "simcity", "tennessee-eastman", "batadal")
SKAB_LEARNED = 400  # rows of each file, by its protocol
PEER = """
import sys, pandas
from sklearn.ensemble import IsolationForest
rows = pandas.read_csv(sys.argv[1]).select_dtypes("number")
IsolationForest(random_state=0).fit(rows).score_samples(rows)
"""


def main() -> None:
    WORK.mkdir(exist_ok=True)
    if BATADAL.is_dir():
        attacks()
    if all((TABLES / name).is_dir() for name in DATA_SETS):
        data_sets()
    faults()
    year_of_readings()
    inside_mqtt()


def attacks() -> None:
    training = read_table(BATADAL / "BATADAL_dataset03.csv.xz")
    attacked = read_table(BATADAL / "dataset04_labelled.csv.xz")
    result = evaluate_readings(learn_readings(training), attacked, training=training)
    rows = [
        (
            row["detector"],
            *(f"{row[name]:.3f}" for name in ("S", "S_TTD", "S_CLF")),
            f"{row['events_found']} of {row['events']}",
            f"{row['hours_to_detection']:.1f}",
            f"{row['false_alarm_rate']:.1%}",
        )
        for row in result["detectors"]
    ]
    header = "BATADAL", "S", "S_TTD", "S_CLF", "Found", "Hours to detection", "Normal hours flagged"
    print_table(header, rows)
    print(f"flowwarden raised {result['incidents']} incidents.\n")


def data_sets() -> None:
    rows = []
    for name, splits in _splits().items():
        judged = [_flags(normal, rest.drop("truth")) for normal, rest in splits]
        truth = np.concatenate([rest["truth"] for _, rest in splits])
        cells = []
        for detector in ("flowwarden", *BASELINES):
            flagged = np.concatenate([each[detector] for each in judged])
            f1 = 2 * (flagged & truth).sum() / max(flagged.sum() + truth.sum(), 1)
            cells.append(f"{f1:.2f}, " * bool(truth.any()) + f"{flagged[~truth].mean():.1%}")
        always = f"{2 * truth.mean() / (1 + truth.mean()):.2f}" * bool(truth.any())
        rows.append((name, *cells, always))
    print_table(("F1, normal rows flagged", "flowwarden", *BASELINES, "Always alarming"), rows)


def _splits() -> dict[str, list[tuple[pl.DataFrame, pl.DataFrame]]]:
    """For each data set, pairs of the rows to learn, and the rows to judge with their `truth`."""

    def split(frame: pl.DataFrame, rows: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        return frame[:rows].drop("truth"), frame[rows:]

    def skab(folder: str) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
        frames = map(read_table, sorted((TABLES / folder).glob("*.csv.xz")))
        return [
            split(f.with_columns(truth=f["anomaly"] > 0).drop("anomaly"), SKAB_LEARNED)
            for f in frames
        ]

    def microgrid(name: str) -> list[tuple[pl.DataFrame, pl.DataFrame]]:
        frame = read_table(TABLES / "simcity" / f"attack_{name}.csv.xz")
        frame = frame.with_columns(truth=pl.col("Status") == "Attack")
        return [split(frame.drop("Status", "Attack_Description", "Original_Value"), 5000)]

    def eastman(number: int) -> pl.DataFrame:
        path = TABLES / "tennessee-eastman" / f"d{number:02}_te.dat.xz"
        return read_table(path, settings=TableSettings(interval="3min"))

    free = read_table(TABLES / "skab" / "anomaly-free.csv.xz").with_columns(truth=False)
    faulty = (eastman(n).with_columns(truth=pl.int_range(pl.len()) >= 160) for n in (1, 3, 5, 10))
    attacked = read_table(BATADAL / "dataset04_labelled.csv.xz")
    attacked = attacked.with_columns(truth=pl.col("ATT_FLAG") > 0)
    return {
        "SKAB `valve1`, 16 files": skab("skab/valve1"),
        "SKAB `other`, 7 files": skab("skab-other"),
        "SKAB, all 23": skab("skab/valve1") + skab("skab-other"),
        "SKAB `anomaly-free`, in 8 pieces": [
            split(free[n * 1150 :][:1150], SKAB_LEARNED) for n in range(8)
        ],
        "simCity, consumption zeroed": microgrid("consumption_zeroing_10"),
        "simCity, mixed attacks": microgrid("mix_random_combination"),
        "Tennessee Eastman, 4 faults": [(eastman(0), frame) for frame in faulty],
        "BATADAL": [(read_table(BATADAL / "BATADAL_dataset03.csv.xz"), attacked)],
    }


def _flags(normal: pl.DataFrame, judged: pl.DataFrame) -> dict[str, np.ndarray]:
    model = learn_readings(normal)
    rows = (frame.select(model.names).to_numpy().astype(float) for frame in (normal, judged))
    ours = predict_readings(model, judged)["is_attack"].to_numpy()
    return {"flowwarden": ours} | baseline_flags(*rows)


def faults() -> None:
    plants = {"Factory": factory(40_000, 20, seed=7), "Waterworks": waterworks(16_000, seed=7)}
    splits = {
        name: (rows[: len(rows) // 2], rows[len(rows) // 2 :]) for name, rows in plants.items()
    }
    if BATADAL.is_dir():
        year = read_table(BATADAL / "BATADAL_dataset03.csv.xz")
        splits["BATADAL"] = year[:6000], year[6000:].with_columns(pl.col(pl.Float64).round(2))
    header = "Plant", "Detector", "Faults found", "Faulty rows flagged", "Among first three named"
    rows = [
        (name, detector, *_fault_figures(*split, detector))
        for name, split in splits.items()
        for detector in DETECTORS
    ]
    print_table((*header, "First named", "False incidents (above low)"), rows)


def _fault_figures(training: pl.DataFrame, normal: pl.DataFrame, detector: str) -> list[str]:
    model = learn_readings(training, detector)
    outcomes = list(fault_trials(model, normal, repeats=3))
    found, false = [o for o in outcomes if o.named], scan_readings(model, normal)
    shares = (
        np.mean([o.flagged[: o.fault.length].mean() for o in outcomes]),
        *(np.mean([o.name in o.named[:count] for o in found]) for count in (3, 1)),
    )
    serious = sum(incident.severity != "low" for incident in false)
    figures = (f"{share:.0%}" for share in shares)
    return [f"{len(found)} of {len(outcomes)}", *figures, f"{len(false)} ({serious})"]


def year_of_readings() -> None:
    table, model = WORK / "readings-year.csv", WORK / "readings-year.model"
    if not table.exists():
        factory(525_600).write_csv(table, datetime_format="%Y-%m-%d %H:%M:%S")
    runs = {
        "pandas and Isolation Forest": run(sys.executable, "-c", PEER, table),
        "`learn`": run(*FLOWWARDEN, "learn", table, "-o", model),
        "`scan`": run(*FLOWWARDEN, "scan", table, "--model", model),
    }
    rows = [(name, f"{r.seconds:.2f}", f"{r.megabytes:.0f}") for name, r in runs.items()]
    print_table(("525,600 rows of 50 sensors", "Seconds", "Peak MB"), rows)
    peer, *ours = (result.seconds for result in runs.values())
    print(f"Both commands together take {sum(ours) / peer:.2f} times the script's time.\n")


def inside_mqtt() -> None:
    capture = WORK / "2m.pcap"
    if not capture.exists():
        generate(capture, 2_000_000, seed=0, duration_s=600)
    site, seconds = flowwarden.learn(capture), {}
    for name, model in (("Without readings", replace(site, sensors=None)), ("With", site)):
        model.save(WORK / "readings-site.model")
        command = *FLOWWARDEN, "scan", capture, "--model", WORK / "readings-site.model"
        seconds[name] = run(*command, repeats=5).seconds
    least = seconds["Without readings"]
    rows = [(name, f"{taken:.2f}", f"{taken / least:.2f}") for name, taken in seconds.items()]
    print_table(
        (f"`scan`, 2M packets, {len(site.sensors.names):,} sensors", "Seconds", "Ratio"), rows
    )
