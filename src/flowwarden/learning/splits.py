"""Holding rows out, so that nothing held out was seen in training."""

import numpy as np


def hold_out(
    labels: np.ndarray,
    groups: np.ndarray,
    share: float,
    seed: int = 0,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Marks about `share` of each class's rows: the latest if there are times, else random ones.

    Rows of one group (copies of a row, packets of a connection) stay together, and each class
    keeps at least one group for training. Time is cut in each class apart, because data sets run
    one attack after another, and a single cut would leave whole classes on one side.
    """
    group_of, sizes, by_class = _ordered_groups(labels, groups, seed, times)
    held = np.zeros(len(sizes), bool)
    for members in by_class:
        held[_last_share(members, sizes[members], share)] = True
    return held[group_of]


def folds(
    labels: np.ndarray,
    groups: np.ndarray,
    count: int,
    seed: int = 0,
    times: np.ndarray | None = None,
) -> np.ndarray:
    """Each row's fold, by the same rules: fold 0 is the latest. -1 for a class of one group."""
    group_of, sizes, by_class = _ordered_groups(labels, groups, seed, times)
    fold = np.full(len(sizes), -1)
    for members in by_class:
        if len(members) > 1:
            fold[members[::-1]] = np.arange(len(members)) * count // len(members)
    return fold[group_of]


def _ordered_groups(
    labels: np.ndarray, groups: np.ndarray, seed: int, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each row's group, each group's size, and each class's groups from first to last."""
    _, first, group_of, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    classes = np.unique(labels, return_inverse=True)[1]
    # A group with several labels counts as its rarest, so that rare classes reach both sides.
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))[classes]
    group_class = rarity[first]
    np.minimum.at(group_class, group_of, rarity)
    keys = [np.random.default_rng(seed).permutation(len(sizes))]
    if times is not None:
        keys.append(times[first])
    order = np.lexsort((*keys, group_class))
    return group_of, sizes, np.split(order, np.flatnonzero(np.diff(group_class[order])) + 1)


def _last_share(members: np.ndarray, sizes: np.ndarray, share: float) -> np.ndarray:
    """The last groups, as near to `share` of the rows as whole groups come."""
    wanted = share * sizes.sum()
    fits = sizes <= max(wanted, sizes.min())  # One much-repeated row must not fill the test set.
    members, sizes = members[fits][::-1], sizes[fits][::-1]
    count = np.searchsorted(np.cumsum(sizes) - sizes / 2, wanted)
    return members[: min(max(count, 1), len(fits) - 1)]
