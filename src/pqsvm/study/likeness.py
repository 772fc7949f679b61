"""Measuring whether rows that share a value are alike, as repeats of one subject are.

Each row is compared with a peer, which shares its value, and with a control, which has the next
value up or down and the peer's label. For a measurement such as age, rows of 52 are no closer to
each other than to rows of 53, so the peer is nearer half of the time. An id's values are
arbitrary, so its peers are nearer almost always.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

# Ordinary categories seldom have ten values, and four subjects are too few to tell from them.
MANY_SUBJECTS, FEWEST_SUBJECTS = 10, 5
# With fewer values than this for each class, they may be the classes under other names.
VALUES_PER_CLASS = 3
# More of either sharpens no verdict, and would make the time grow with the table.
_MOST_COLUMNS = 400
_MOST_PAIRS = 1_500
# In standard deviations. Without a cap, one outlier or rare flag would decide a distance.
_FARTHEST = 3.0
# An amount is matched by its third of the range of ranks.
_STRATA = 3


class Rows:
    """A table's rows as points with standardised coordinates, and their targets."""

    def __init__(self, features: Mapping[str, np.ndarray], y: np.ndarray, n_classes: int) -> None:
        self.names = list(features)[:: 1 + len(features) // _MOST_COLUMNS]
        self.points = np.zeros((len(y), len(self.names)), dtype=np.float32)
        for place, name in enumerate(self.names):
            values = features[name]
            if not np.isnan(values).all() and (spread := np.nanstd(values)):
                scores = np.nan_to_num((values - np.nanmean(values)) / spread)
                self.points[:, place] = scores.clip(-_FARTHEST, _FARTHEST)
        self.n_classes = n_classes  # 0 for regression
        if n_classes:
            self.y = self.strata = y
            self._chance = 1 - ((np.bincount(y) / len(y)) ** 2).sum()
        else:
            self.y = (rankdata(y) - 1) / len(y)
            self.strata = (_STRATA * self.y).astype(np.intp)
            self._chance = 2 * self.y.var()

    def __len__(self) -> int:
        return len(self.y)

    def distances(self, a: np.ndarray, b: np.ndarray, without: str) -> np.ndarray:
        """Return the distance of each pair of rows, in all columns but one."""
        differences = np.abs(self.points[a] - self.points[b])
        if without in self.names:
            differences[:, self.names.index(without)] = 0
        return differences.sum(axis=1)

    def agreement(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Return 1 for a pair with the same target, on a scale where random pairs average 0."""
        loss = self.y[a] != self.y[b] if self.n_classes else (self.y[a] - self.y[b]) ** 2
        return 1 - loss / (self._chance or 1)


class Effect(NamedTuple):
    """A mean, and how many standard errors it lies above what chance would give."""

    size: float
    z: float

    def reaches(self, size: float, z: float) -> bool:
        return self.size >= size and self.z >= z


class Likeness(NamedTuple):
    """What the rows that share a value have in common."""

    nearer: Effect  # the share of rows that are nearer to their peer than to the control
    agreement: Effect  # of peers' targets: Cohen's kappa, or the rank correlation of amounts
    beyond_next: Effect  # how far that exceeds the agreement with rows of the next value
    ordered: float  # the share of rows that are nearer to the control than to a random row


def measure(rows: Rows, codes: np.ndarray, name: str, count_copies: bool) -> Likeness:
    """Measure the column `name`, given as the rank of each row's value, or -1 for none.

    Exact copies share their value in every column, so they count only with `count_copies`.
    """
    random = np.random.default_rng(0)
    by_value = _Runs(codes, np.zeros_like(codes), random)
    row, peer = by_value.pairs(_MOST_PAIRS)
    to_peer = rows.distances(row, peer, name)
    if not count_copies:
        row, peer, to_peer = row[to_peer > 0], peer[to_peer > 0], to_peer[to_peer > 0]
    groups = codes[row]

    agreement = rows.agreement(row, peer)
    by_chance = rows.agreement(*random.integers(len(rows), size=(2, _MOST_PAIRS))).var()
    with_next = rows.agreement(row, by_value.from_next_run(peer))

    by_label = _Runs(codes, rows.strata, random)
    control = by_label.from_next_run(peer)
    usable = codes[control] != groups
    to_control = rows.distances(row, control, name)
    to_any = rows.distances(row, by_label.from_stratum(peer), name)
    return Likeness(
        _effect(_wins(to_peer, to_control)[usable], groups[usable], null=0.5, variance=0.25),
        _effect(agreement, groups, null=0, variance=by_chance),
        _effect(agreement - with_next, groups, null=0, variance=by_chance),
        float(_wins(to_control, to_any)[usable].sum() / max(usable.sum(), 1)),
    )


def _wins(distances: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (1 + np.sign(others - distances)) / 2


def _effect(scores: np.ndarray, groups: np.ndarray, null: float, variance: float) -> Effect:
    """Test a mean by the larger of its cluster-robust error and its error under chance."""
    if not len(scores):
        return Effect(null, 0.0)
    mean = float(scores.mean())
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], scores - mean)
    # The two rows of a group of two make one pair, not two.
    n_pairs = max(len(scores) - len(totals), len(totals))
    error = np.sqrt(max((totals**2).sum() / len(scores) ** 2, variance / n_pairs))
    return Effect(mean, float((mean - null) / error) if error else 0.0)


class _Runs:
    """The rows that have a value, sorted by stratum and then by value, and shuffled within ties."""

    def __init__(self, codes: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> None:
        self.random = random
        shuffled = random.permutation(np.flatnonzero(codes >= 0))
        keys = (strata * (codes.max() + 1) + codes)[shuffled]
        order = np.argsort(keys)
        self.rows = shuffled[order]
        self.starts = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
        self.sizes = np.diff(self.starts)
        self.run_of = np.empty(len(codes), dtype=np.intp)
        self.run_of[self.rows] = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.strata = strata[self.rows[self.starts[:-1]]]

    def pairs(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Return some rows that are not alone in their run, and for each the next row of it."""
        places = np.flatnonzero(np.repeat(self.sizes > 1, self.sizes))
        places = self.random.choice(places, min(most, len(places)), replace=False)
        runs = self.run_of[self.rows[places]]
        following = np.where(places + 1 < self.starts[runs + 1], places + 1, self.starts[runs])
        return self.rows[places], self.rows[following]

    def from_next_run(self, rows: np.ndarray) -> np.ndarray:
        """Draw from a neighbouring run of each row's stratum, or from its own if there is none."""
        first, last = self._runs_of_stratum(rows)
        runs, steps = self.run_of[rows], self.random.choice([-1, 1], len(rows))
        steps[runs == first], steps[runs == last] = 1, -1
        runs = (runs + steps).clip(first, last)
        return self.rows[self.random.integers(self.starts[runs], self.starts[runs + 1])]

    def from_stratum(self, rows: np.ndarray) -> np.ndarray:
        """Draw from each row's stratum."""
        first, last = self._runs_of_stratum(rows)
        return self.rows[self.random.integers(self.starts[first], self.starts[last + 1])]

    def _runs_of_stratum(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        strata = self.strata[self.run_of[rows]]
        return self.strata.searchsorted(strata), self.strata.searchsorted(strata, "right") - 1
