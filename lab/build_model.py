"""Build the built-in model from the lab's training recordings: `python -m lab.build_model`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flowwarden.incidents import window_features
from flowwarden.incidents.window_features import (
    CLIENT,
    FEATURES,
    FLOORS,
    ROLES,
    SCALES,
    SERVER,
    SHAPE,
)
from flowwarden.learning.model_file import BUILTIN
from flowwarden.network.baselines.site_model import Origin, SiteModel
from flowwarden.network.baselines.window_scorers import Namer
from flowwarden.network.encrypted import session_classifier
from flowwarden.network.judge import Judge
from flowwarden.network.windows.windows import Windows
from flowwarden.records import Sight, SourceInfo
from flowwarden.sources.pcap.capture_source import CaptureSource
from flowwarden.text import SECOND, nanoseconds
from lab import session_model
from lab.plans import FOLDERS

KINDS = {kind for feature in FEATURES for kind in feature.kinds}
ROWS_PER_RECORDING = 2000
SIZES = [window_features.UPLOAD, window_features.DOWNLOAD, window_features.PUBLISHED_BYTES]
# Tools differ in these while the attack stays the same.
INCIDENTAL = [
    window_features.PEERS,
    window_features.TOPICS,
    window_features.SUBSCRIPTIONS,
    window_features.RESERVED_TOPICS,
]
ALWAYS_WHOLE = np.array([[feature.name == "open_connections"] for feature in FEATURES])
IS_MQTT = np.array([Sight.MQTT in feature.needs for feature in FEATURES])
LOG_SIGHTS = frozenset({Sight.PORTS, Sight.PACKETS, Sight.BYTES, Sight.ANSWERS})


def attack_windows(path: Path, attack: dict[str, Any]) -> Iterator[np.ndarray]:
    """The windows of attacker and target in each second in which they are above a floor."""
    windows = Windows()
    windows.expect([np.tile(FLOORS, (1, len(ROLES), 1, 1))] * 2, [], [])
    start, end = (nanoseconds(attack[edge]) // SECOND for edge in ("start", "end"))
    parties = {(attack["attacker"], CLIENT), (attack["target"], SERVER)}
    pointing = [attack["kind"] in feature.kinds for feature in FEATURES]
    for batch in CaptureSource([path]).batches():
        for turn in windows.take(batch):
            for side in map(windows.side, turn.reports):
                is_party = (side.address, side.role) in parties and start <= turn.tick <= end + 1
                if is_party and (side.counts > FLOORS)[pointing].any():
                    yield side.counts


def varied(recorded: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The same attack at other rates and sizes, and as a flow log would show it."""
    rows = recorded[random.integers(len(recorded), size=ROWS_PER_RECORDING)]

    def factors(spread: float, features: int = 1) -> np.ndarray:
        return random.lognormal(0, spread, (len(rows), features, 1))

    # Half are spread over a longer time, which leaves less in the shorter windows.
    seconds = np.exp(random.uniform(np.log(5), np.log(3600), (len(rows), 1, 1)))
    shares = np.where(ALWAYS_WHOLE, 1, np.minimum(np.array(SCALES) / seconds, 1))
    rows[::2] = np.minimum(rows, rows[:, :, -1:] * shares)[::2]
    rows = rows * factors(1.0) * factors(0.5, len(FEATURES))
    rows[1::3, IS_MQTT] = 0  # the same over TLS
    rows[1::6, window_features.BROKER_SESSIONS] = 0  # or against another service
    rows[:, SIZES] *= factors(1.5)
    rows[:, INCIDENTAL] *= factors(1.5, len(INCIDENTAL))
    is_visible = window_features.visible(SourceInfo("log", LOG_SIGHTS))
    rows[: len(rows) // 5, ~is_visible] = np.nan
    return rows


def fit_namer(recordings: dict[Path, list[dict[str, Any]]]) -> Namer:
    random, windows, kinds = np.random.default_rng(0), [], []
    for path, attacks in recordings.items():
        for attack in attacks:
            if attack["kind"] in KINDS:
                recorded = np.array(list(attack_windows(path, attack)))
                print(f"{path.name}: {len(recorded)} windows of {attack['kind']}")
                rows = varied(recorded, random)
                pointing = [attack["kind"] in feature.kinds for feature in FEATURES]
                rows = rows[(rows > FLOORS)[:, pointing].any(axis=(1, 2))]
                windows.append(rows)
                kinds += [attack["kind"]] * len(rows)
    return Namer.fit(np.concatenate(windows), kinds)


def learn_ordinary(paths: list[Path], namer: Namer) -> SiteModel:
    """The lab's highest ordinary counts, and nothing of its devices."""
    source = CaptureSource(paths)
    unknown = np.full((1, len(ROLES), *SHAPE), np.nan)
    blank = SiteModel(unknown, 2.0, [], {}, namer, Origin("", [], [], "", 0, 0, 0, 0))
    judge = Judge(blank, source.info, learning=True, is_told_normal=True)
    for batch in source.batches():
        judge.feed(batch)
    judge.finish()
    site = judge.learned_model()
    return SiteModel(site.peaks[:1], blank.margin, [], {}, namer, site.origin)


def main() -> None:
    folder = FOLDERS["train"]
    manifest = json.loads((folder / "manifest.json").read_text())["recordings"]
    recordings = {folder / name: entry["attacks"] for name, entry in manifest.items()}
    ordinary = [path for path, attacks in recordings.items() if not attacks]
    model = learn_ordinary(ordinary[:1], fit_namer(recordings))
    model.origin.inputs = [f"{len(recordings)} recordings of the flowwarden lab"]
    sessions = session_model.fit_classifier(session_model.recorded())
    model.parts[session_classifier.PART] = sessions.pack()
    model.save(BUILTIN)
    print(f"{BUILTIN.name}: {BUILTIN.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
