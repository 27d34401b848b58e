"""Loading what a detector packed, without scikit-learn, SciPy or LightGBM."""

from dataclasses import fields
from importlib import import_module
from typing import Any

from flowwarden.detectors.plain.scorer import Scorer, require
from flowwarden.packing import Packed

MAX_DEPTH = 8
# Each kind's class, imported only when a model holds that kind.
KINDS = {
    "autoencoder": ("plain.closed_form", "Autoencoder"),
    "autoencoder-level": ("plain.closed_form", "Level"),
    "bayes": ("plain.heads", "Bayes"),
    "chain": ("plain.layers", "Chain"),
    "columns": ("plain.layers", "Columns"),
    "committee": ("plain.committee", "Committee"),
    "forest": ("trees.forest", "Forest"),
    "layer": ("plain.layers", "Layer"),
    "mixture": ("plain.heads", "Mixture"),
    "online-elm": ("plain.online_state", "OnlineState"),
    "online-update": ("plain.online_update", "OnlineUpdate"),
    "prototypes": ("plain.prototypes", "Prototypes"),
    "radial": ("plain.heads", "Radial"),
    "ranking-bayes": ("plain.heads", "RankingBayes"),
    "rbm": ("plain.boltzmann", "Machine"),
    "scale": ("plain.layers", "Scale"),
}


def load_scorer(packed: Packed) -> Any:
    """The object that was packed, checked. Raises ValueError if its parts do not fit together.

    A classifier comes back as a `Chain`, with `probabilities(rows)`, `n_inputs` and `n_outputs`.

    Args:
        packed: What an estimator's `pack()` gave, or `Packed.from_bytes` of its `to_bytes()`.
    """
    try:
        return _load(packed, MAX_DEPTH)
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"not a detector: {error}") from error


def _load(packed: Packed, depth: int) -> Scorer:
    require(depth > 0, "a detector is nested too deeply")
    module, name = KINDS[packed.facts["kind"]]
    kind = getattr(import_module(f"flowwarden.detectors.{module}"), name)
    scorer = kind(*(_field(packed, field.name, depth - 1) for field in fields(kind)))
    scorer.check()
    return scorer


def _field(packed: Packed, name: str, depth: int) -> object:
    if name in packed.arrays:
        return packed.arrays[name].copy()
    value = packed.facts[name]
    if isinstance(value, dict):
        return _load(packed.part(name), depth)
    if isinstance(value, list):
        require(len(set(value)) == len(value), "a part is listed twice")
        return tuple(_load(packed.part(part), depth) for part in value)
    return value
