"""How an encrypted session ended, by its shape.

A plain rule decides, since it did better than the classifier on brokers and clients that neither
had seen. Sessions like one that an analyst has labelled go to the classifier instead: the online
ELM of Gao et al. (2021), which has learned the lab's sessions and then the labels.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from flowwarden.detectors.plain.layers import Chain
from flowwarden.detectors.plain.online_state import OnlineState
from flowwarden.detectors.scorers import load_scorer
from flowwarden.packing import Packed
from flowwarden.records import SESSION_SHAPE, Ending

PART = "encrypted sessions"  # of the built-in model
UNITS = 48
LABEL_WEIGHT = 25  # in the lab's sessions
NEAR = 0.5  # in each input; a yes and a no are 1 apart
_CONNACK_3, _DISCONNECT_5 = 4, 4  # bytes
_PREFIX = "client.session."  # of a shape's names among an incident's features


@dataclass(frozen=True)
class ShapeRule:
    """The defaults are those that are right most often in the lab."""

    soon: float = 0.3  # seconds from the last message to the end
    shortest: int = 3  # bytes of a message that a broker hangs up on
    needs_server: bool = False  # Otherwise a refused client may be the first to close.

    def endings(self, shapes: np.ndarray) -> np.ndarray:
        is_soon, server_ended = shapes["silence"] < self.soon, shapes["server_ended"] > 0
        has_left = (shapes["client_signals"] == 0) & (not self.needs_server)
        is_refused = (shapes["client_messages"] == 0) & (server_ended | has_left)
        # MQTT 5, which has the longer CONNACK, may give its DISCONNECT a reason.
        is_goodbye = (shapes["answer"] > _CONNACK_3) & (shapes["last_message"] <= _DISCONNECT_5)
        is_broken = server_ended & (shapes["last_message"] >= self.shortest) & ~is_goodbye
        endings = np.select([is_refused, is_broken], [Ending.REFUSED, Ending.BROKEN_OFF])
        return np.where(is_soon, endings, Ending.ORDINARY)


@dataclass
class SessionClassifier:
    state: OnlineState

    @classmethod
    def fit(cls, shapes: np.ndarray, endings: np.ndarray) -> Self:
        state = OnlineState.start(rows := inputs(shapes), len(Ending), UNITS)
        state.learn(rows, endings)
        return cls(state)

    def endings(self, shapes: np.ndarray) -> np.ndarray:
        return self._chain.probabilities(inputs(shapes)).argmax(axis=1)

    @cached_property
    def _chain(self) -> Chain:
        return self.state.solve(cost=10)

    def pack(self) -> Packed:
        return self.state.pack()

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        return cls(load_scorer(packed))


class TaughtRule:
    """The rule, and the classifier for what is like these labelled sessions."""

    def __init__(
        self, rule: ShapeRule, lab: SessionClassifier, shapes: np.ndarray, endings: Sequence[int]
    ) -> None:
        state, rows, classes = deepcopy(lab.state), inputs(shapes), np.array(endings)
        state.learn(rows, classes, LABEL_WEIGHT)
        self._rule, self._classifier = rule, SessionClassifier(state)
        self._labelled = np.unique(rows.round(1), axis=0)

    def endings(self, shapes: np.ndarray) -> np.ndarray:
        rows, endings = inputs(shapes), self._rule.endings(shapes)
        is_near = np.zeros(len(rows), bool)
        for labelled in self._labelled:
            is_near |= np.abs(rows - labelled).max(axis=1) < NEAR
        # One guesser that is called normal, such as an auditor, must not hide all the others.
        is_near &= (endings != Ending.REFUSED) | (shapes["server_ended"] == 0)
        if is_near.any():
            ruled, taught = endings[is_near], self._classifier.endings(shapes[is_near])
            # Labels say whether a session is ordinary. They rename attacks as whole incidents.
            is_renamed = (ruled != Ending.ORDINARY) & (taught != Ending.ORDINARY)
            endings[is_near] = np.where(is_renamed, ruled, taught)
        return endings


def shapes_of(events: np.ndarray, text: np.ndarray) -> np.ndarray:
    """Of ENCRYPTED_SESSION events."""
    offsets = events["detail_start"][:, None] + np.arange(SESSION_SHAPE.itemsize)
    return text[offsets].view(SESSION_SHAPE)[:, 0]


def inputs(shapes: np.ndarray) -> np.ndarray:
    """Each is cut off where more says nothing new, so no session lies far outside the lab's."""

    def scaled(name: str, least: float, most: float) -> np.ndarray:
        return np.log(np.clip(shapes[name].astype(float), least, most) / least)

    return np.column_stack(
        [
            scaled("answer", 4, 6),
            scaled("seconds", 0.02, 1),
            scaled("silence", 0.02, 1),
            scaled("last_message", 3, 6),
            scaled("last_reply", 2, 4),
            *(shapes[name] > 0 for name in ("client_messages", "server_messages")),
            *(shapes[name] > 0 for name in ("client_signals", "server_ended", "server_closed")),
        ]
    )


def named_shape(shape: Sequence[float]) -> dict[str, float]:
    """As an incident carries it, for a label to keep."""
    names = SESSION_SHAPE.names or ()
    return {_PREFIX + name: round(value, 6) for name, value in zip(names, shape, strict=True)}


def shape_in(features: Mapping[str, float]) -> tuple[float, ...] | None:
    shape = tuple(features.get(_PREFIX + name, np.nan) for name in SESSION_SHAPE.names or ())
    return shape if np.isfinite(shape).all() else None
