"""Loads and uses damaged models: `python -m tests.models.fuzz SECONDS [SEED]`.

Most get a fresh checksum, as a forged file would. Any exception but InputError is a fault.
"""

import copy
import json
import random
import sys
import time
import warnings
from functools import cache
from itertools import count

import numpy as np
import polars as pl

import flowwarden
from flowwarden.learning.model_file import Model, model_from_bytes
from flowwarden.network.judge import Judge
from flowwarden.packing import Packed
from flowwarden.records import EventKind
from tests.network.traffic import BROKER, CAPTURE, INTRUDER, Traffic, sensor

ODD = [None, True, 0, -1, 2**70, 0.5, float("nan"), float("inf"), "", "x", [], [[]], ["x"], [0], {}]


class Forged(Model):
    def __init__(self, kind, packed):
        self.kind, self.pack = kind, lambda: packed


@cache
def subjects():
    """Pairs of a model and a use of it."""
    random = np.random.default_rng(0)
    level = np.sin(np.arange(1500) / 9) + random.normal(0, 0.02, 1500)
    readings = pl.DataFrame({"time": 1_700_000_000 + 60 * np.arange(1500), "level": level})
    readings = readings.with_columns(flow=2 * level + random.normal(0, 0.02, 1500))
    rows = pl.DataFrame(random.normal(size=(300, 3)), ["a", "b", "c"]).with_columns(
        label=pl.when(pl.col("a") > 0.5).then(pl.lit("dos")).otherwise(pl.lit("normal")),
        service=pl.Series(random.choice(["http", "mqtt"], 300)),
    )
    traffic = Traffic().run_plant(0, 130)
    traffic.event(5, EventKind.SUBSCRIBE, sensor(1), "#")
    for port in range(1, 40):
        traffic.refused(70, INTRUDER, BROKER, port)
    batches = list(traffic.batches())

    def scan_traffic(model):
        judge = Judge(model, CAPTURE)
        return judge.judge_all(batches), judge.devices()

    return [
        (Traffic().run_plant(-3000, 0).learn(), scan_traffic),
        (
            flowwarden.learn(readings, detector="regression"),
            lambda m: flowwarden.scan(readings[:200], m),
        ),
        *(
            (flowwarden.train(rows, detector=name), lambda m: flowwarden.predict(rows[:20], m))
            for name in ("auto", "rbm", "online-elm")
        ),
    ]


def damage_facts(chance, facts):
    keys = list(facts) if isinstance(facts, dict) else range(len(facts))
    key = chance.choice(keys)
    if isinstance(facts[key], dict | list) and facts[key] and chance.random() < 0.8:
        damage_facts(chance, facts[key])
    elif chance.random() < 0.2:
        del facts[key]
    else:
        facts[key] = copy.deepcopy(chance.choice(ODD))


def damage_array(chance, array):
    if array.size and chance.random() < 0.6:
        values = (
            [np.nan, np.inf, -1, 0, 1e30] if array.dtype.kind == "f" else [-1, 0, 1, 127, 10**6]
        )
        array = array.copy()
        array.flat[chance.randrange(array.size)] = np.array(chance.choice(values)).astype(
            array.dtype
        )
        return array
    array = np.atleast_1d(array)
    forms = [array[:0], array[1:], array.T, array.ravel(), array[None], np.concatenate([array] * 2)]
    return chance.choice([*forms, array.astype(chance.choice(["f4", "i8", "u1", "?"]))])


def damaged(chance, model):
    if chance.random() < 0.2:
        data = bytearray(model.to_bytes())
        at = chance.randrange(chance.choice([8, 2000, len(data)]))
        data[at : at + chance.choice([1, 1, 8, len(data)])] = chance.randbytes(1)
        return bytes(data)
    packed = Packed.from_bytes(model.pack().to_bytes())
    if chance.random() < 0.5:
        damage_facts(chance, packed.facts)
    else:
        name = chance.choice(sorted(packed.arrays))
        if name.endswith(".json") and (records := json.loads(packed.arrays[name].tobytes())):
            damage_facts(chance, records)
            packed.arrays[name] = np.frombuffer(json.dumps(records).encode(), np.uint8)
        else:
            packed.arrays[name] = damage_array(chance, packed.arrays[name])
    return Forged(model.kind, packed).to_bytes()


def attempt(seed):
    """Whether the damaged model of this seed was refused."""
    chance = random.Random(seed)
    model, use = chance.choice(subjects())
    try:
        with warnings.catch_warnings(action="ignore"):
            loaded = model_from_bytes(damaged(chance, model), "forged")
            json.dumps(loaded.describe())
            use(loaded)
    except flowwarden.InputError:
        return True
    return False


if __name__ == "__main__":
    subjects()
    first, end = int([*sys.argv, 0][2]), time.monotonic() + float(sys.argv[1])
    for seed in count(first):
        try:
            attempt(seed)
        except Exception as error:
            error.add_note(f"at seed {seed}")
            raise
        if time.monotonic() > end:
            break
    print(f"{seed - first + 1:,} damaged models, and no fault")
