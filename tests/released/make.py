"""Writes this release's files, once: `python -m tests.released.make`."""

import json
import lzma
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

import flowwarden
from flowwarden.api.scan import find_incidents
from flowwarden.store.answers import give_answer
from flowwarden.store.database import FILE_NAME, open_store
from lab.plans import FOLDERS

NORMAL, ATTACKED = (FOLDERS["demo"] / f"{name}.pcap.zst" for name in ("normal", "attacked"))
WATERWORKS = NORMAL.with_name("water-normal.pcap.zst")
DETECTORS = ("auto", "rbm", "dbn", "mayfly-elm", "online-elm", "autoencoder-nb", "svm")


def write_site(folder):
    flowwarden.learn(NORMAL, folder / "site.fwm")
    with tempfile.TemporaryDirectory() as state:
        incidents = {
            each.kind: each for each in find_incidents(ATTACKED, folder / "site.fwm", state=state)
        }
        with closing(open_store(state)) as store:
            give_answer(store, [incidents["snooping"].id], "normal", "release")
            give_answer(store, [incidents["scan"].id], "inventory", "release")
        (folder / "store.sqlite.xz").write_bytes(lzma.compress(Path(state, FILE_NAME).read_bytes()))
    return [each.to_json() for each in incidents.values()]


def write_learning(folder):
    """The store of a `watch` that has not yet made a model, so all is in its checkpoint."""
    with tempfile.TemporaryDirectory() as state, xopen(WATERWORKS, "rb") as capture:
        command = [sys.executable, "-m", "flowwarden", "watch", "-", "--state", state]
        subprocess.run(command, input=capture.read(), check=True)
        saved = lzma.compress(Path(state, FILE_NAME).read_bytes())
        (folder / "learning.sqlite.xz").write_bytes(saved)


def write_readings(folder, random):
    level = np.sin(np.arange(1700) / 9) + random.normal(0, 0.02, 1700)
    flow = 2 * level + random.normal(0, 0.02, 1700) + 0.5 * (np.arange(1700) > 1650)
    time = 1_700_000_000 + 60 * np.arange(1700)
    readings = pl.DataFrame({"time": time, "level": level.round(3), "flow": flow.round(3)})
    flowwarden.learn(readings[:1500], folder / "readings.fwm")
    readings[1500:].write_csv(folder / "readings.csv")


def write_rows(folder, random):
    rows = pl.DataFrame(random.normal(size=(330, 3)).round(3), ["a", "b", "c"]).with_columns(
        service=pl.Series(random.choice(["http", "mqtt"], 330)),
        label=pl.when(pl.col("a") > 0.5).then(pl.lit("dos")).otherwise(pl.lit("normal")),
    )
    rows[300:].write_csv(folder / "rows.csv")
    for name in DETECTORS:
        model = flowwarden.train(rows[:300], folder / f"rows-{name}.fwm", detector=name)
        flowwarden.predict(rows[300:], model).write_csv(folder / f"rows-{name}.csv")


if __name__ == "__main__":
    release, chance = Path(__file__).parent / flowwarden.__version__, np.random.default_rng(0)
    release.mkdir()
    (release / "incidents.json").write_text(json.dumps(write_site(release)) + "\n")
    write_learning(release)
    write_readings(release, chance)
    write_rows(release, chance)
