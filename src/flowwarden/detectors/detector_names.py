"""The names that `--detector` takes."""

from typing import Any

from flowwarden import detectors
from flowwarden.errors import InputError

UNLABELLED = -1
PAPERS = ("rbm", "dbn", "mayfly-elm", "online-elm", "autoencoder-nb")
# Each name's estimator, and the settings in which it departs from that estimator's defaults.
DETECTORS: dict[str, tuple[str, dict[str, object]]] = {
    "rbm": ("RBMClassifier", {}),
    "dbn": ("WeightedDBN", {}),
    "mayfly-elm": ("MayflyELM", {}),
    "online-elm": ("OnlineELM", {}),
    "autoencoder-nb": ("AutoencoderNB", {}),
    "ensemble": ("Ensemble", {}),
    "lightgbm": ("LightGBM", {}),
    "rbm-auto-ffnn": ("RBMClassifier", {"head": "auto-ffnn"}),
    "rbm-random-forest": ("RBMClassifier", {"head": "random-forest"}),
    "rbm-svm": ("RBMClassifier", {"head": "svm"}),
    "elm": ("DropoutELM", {}),
    "elm-committee": ("ELMCommittee", {}),
    "bernoulli-rbm": ("WeightedDBN", {"layer_kind": "bernoulli", "layers": 1, "weighted": False}),
    "bernoulli-dbn": ("WeightedDBN", {"layer_kind": "bernoulli", "weighted": False}),
    "deep-autoencoder": ("WeightedDBN", {"layer_kind": "autoencoder", "weighted": False}),
    "random-forest": ("RandomForest", {}),
    "decision-tree": ("DecisionTree", {}),
    "stump": ("DecisionTree", {"max_depth": 1}),
    "naive-bayes": ("NaiveBayes", {}),
    "svm": ("SVM", {}),
    "linear-svm": ("SVM", {"kernel": "linear"}),
    "mlp": ("MLP", {}),
}


def make_detector(name: str, seed: int = 0, **settings: object) -> Any:
    """An unfitted estimator, for which the label -1 marks an unlabelled row."""
    if name not in DETECTORS:
        raise InputError(f"no detector is called {name!r}; choose from {', '.join(DETECTORS)}")
    estimator, fixed = DETECTORS[name]
    made = getattr(detectors, estimator)(random_state=seed, unlabelled=UNLABELLED)
    return made.set_params(**fixed | settings)
