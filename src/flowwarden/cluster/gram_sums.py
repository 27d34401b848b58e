"""Learning from more rows than memory holds: workers make Gram matrices, which add up."""

from collections import deque
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from distributed import Client

from flowwarden.classify.training.single import Chunks, absorb_in_turn
from flowwarden.cluster.worker_pool import WorkerPool, WorkerReply, despite_losses
from flowwarden.detectors.elm import DropoutELM, MayflyELM
from flowwarden.detectors.online_elm import ELMCommittee, OnlineELM

CHUNKS_AHEAD = 2  # for each worker


def absorb(client: Client, estimator: Any, chunks: Chunks) -> None:
    """As `absorb_in_turn`, but for the order in which the sums are rounded."""
    if not _sums(estimator):
        absorb_in_turn(estimator, chunks)
        return
    blank = deepcopy(estimator)
    for array in _sums(blank):
        array[:] = 0
    for sums in _summed(client, blank, iter(chunks)):
        for total, part in zip(_sums(estimator), sums, strict=True):
            total += part
        estimator.scorer_ = None  # solved when it is next wanted


def _sums(estimator: Any) -> list[np.ndarray]:
    """All that more rows change of an estimator; none if that does not add up."""
    if isinstance(estimator, DropoutELM | MayflyELM):
        return [estimator.moments_.gram, estimator.moments_.sums]
    if isinstance(estimator, OnlineELM):
        return [getattr(estimator.state_, name) for name in estimator.state_.axes]
    if isinstance(estimator, ELMCommittee):
        return [array for member in estimator.members_ for array in _sums(member)]
    return []


def _sums_of(blank: Any, rows: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    return _sums(deepcopy(blank).partial_fit(rows, classes))


def _summed(client: Client, blank: Any, chunks: Iterator[Any]) -> Iterator[list[np.ndarray]]:
    owed: deque[tuple[np.ndarray, np.ndarray]] = deque()  # sent, and not yet added

    def work(crew: WorkerPool) -> Iterator[list[np.ndarray]]:
        answers: deque[WorkerReply] = deque()
        again = len(owed)
        for index, chunk in enumerate(chain(list(owed), chunks, [None])):
            if chunk is not None:
                if index >= again:
                    owed.append(chunk)
                answers.append(crew.fetch(crew.call(index, partial(_sums_of, blank, *chunk))))
            while len(answers) > (0 if chunk is None else CHUNKS_AHEAD * len(crew)):
                sums = crew.result(answers.popleft())
                owed.popleft()
                yield sums

    return despite_losses(client, work)
