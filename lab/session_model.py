"""The session classifier against plain rules, on a broker and a client that neither has seen.

python -m lab.session_model
"""

from collections import Counter
from dataclasses import dataclass
from itertools import product, starmap

import numpy as np

from flowwarden.detectors import RBMClassifier
from flowwarden.network.encrypted.session_classifier import (
    SessionClassifier,
    ShapeRule,
    TaughtRule,
    inputs,
    shapes_of,
)
from flowwarden.records import Ending, EventKind, address_text
from flowwarden.sources.pcap.capture_source import CaptureSource
from lab.sessions import CLIENTS, FOLDER, LABELS, SETTINGS

CLASSIFIER, RBM, RULE, TAUGHT = "online ELM", "RBM", "best rule", "rule and labels"
LONGEST_DELAY = 0.15  # seconds, there and back


@dataclass
class Sessions:
    shapes: np.ndarray
    endings: np.ndarray
    brokers: np.ndarray
    clients: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> "Sessions":
        return Sessions(*(column[chosen] for column in vars(self).values()))


def recorded() -> Sessions:
    shapes, labels = [], []
    for name, transport in SETTINGS.items():
        for batch in CaptureSource([FOLDER / f"{name}.pcap.zst"]).batches():
            events = batch.events[batch.events["kind"] == EventKind.ENCRYPTED_SESSION]
            shapes.append(shapes_of(events, batch.text))
            for address in map(address_text, events["src_high"], events["src_low"]):
                client, ending = LABELS[address]
                labels.append((ending, transport.broker, client))
    return Sessions(np.concatenate(shapes), *map(np.array, zip(*labels, strict=True)))


def with_delays(sessions: Sessions) -> tuple[np.ndarray, np.ndarray]:
    """Each session as recorded, and as if one end were far away. The lab's links take no time."""
    far = sessions.shapes.copy()
    delays = np.random.default_rng(0).uniform(0, LONGEST_DELAY, len(far))
    far["silence"] += delays
    far["seconds"] += delays * (1 + far["server_messages"])
    return np.concatenate([sessions.shapes, far]), np.tile(sessions.endings, 2)


def fit_classifier(sessions: Sessions) -> SessionClassifier:
    return SessionClassifier.fit(*with_delays(sessions))


def fit_rule(sessions: Sessions) -> ShapeRule:
    """The one of 48 that is right most often."""
    shapes, endings = with_delays(sessions)
    settings = product((0.02, 0.05, 0.1, 0.2, 0.3, 1), (3, 4, 5, 7), (True, False))
    return max(
        starmap(ShapeRule, settings), key=lambda rule: (rule.endings(shapes) == endings).sum()
    )


def held_out(sessions: Sessions) -> dict[str, np.ndarray]:
    """Each session's verdict, by methods that were fitted without its broker and its client.

    The last has also been given one label for each broker and client: of the rule's first mistake.
    """
    verdicts = {name: np.empty_like(sessions.endings) for name in (CLASSIFIER, RBM, RULE, TAUGHT)}
    for broker, client in product(np.unique(sessions.brokers), CLIENTS):
        has_broker, has_client = sessions.brokers == broker, sessions.clients == client
        known, tested = sessions[~has_broker & ~has_client], sessions[has_broker & has_client]
        classifier, rule = fit_classifier(known), fit_rule(known)
        first = tested[np.flatnonzero(rule.endings(tested.shapes) != tested.endings)[:1]]
        has_erred = len(first.endings) > 0
        taught = TaughtRule(rule, classifier, first.shapes, first.endings) if has_erred else rule
        for name, method in {CLASSIFIER: classifier, RULE: rule, TAUGHT: taught}.items():
            verdicts[name][has_broker & has_client] = method.endings(tested.shapes)
        shapes, endings = with_delays(known)
        machine = RBMClassifier(random_state=0).fit(inputs(shapes), endings)
        verdicts[RBM][has_broker & has_client] = machine.predict(inputs(tested.shapes))
    return verdicts


def main() -> None:
    sessions = recorded()
    print("Fitted on all:", fit_rule(sessions))
    for name, verdicts in held_out(sessions).items():
        is_right = verdicts == sessions.endings
        print(f"{name}: {is_right.sum()} of {len(is_right)} right, {is_right.mean():.1%}")
        for ending in Ending:
            called = Counter(Ending(each).name for each in verdicts[sessions.endings == ending])
            print(f"  {ending.name} was called", dict(called.most_common()))
        for column in (sessions.brokers, sessions.clients):
            print(" ", *(f"{n} {is_right[column == n].mean():.1%}," for n in np.unique(column)))


if __name__ == "__main__":
    main()
