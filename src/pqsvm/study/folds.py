"""Splitting examples into folds that keep the classes' shares and never divide a group."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pqsvm.study.examples import Examples
from pqsvm.tables import limits
from pqsvm.tables.text import counted, listed, quoted

LARGE = 5_000
DEFAULT_FOLDS = 5
# With this many scored rows, and this many of each class, more folds seldom change a choice.
ENOUGH_TO_TUNE, ENOUGH_OF_A_CLASS = 1_000, 100
_SMALL = 1_000
_BANDS = 10  # of a regression's target, so that every fold gets low, middling and high values

Split = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Folds:
    """`of_row[repeat, row]` is the fold that tests a row, or -1. `cv` asks for such folds."""

    of_row: np.ndarray
    description: str
    cv: str | None = None

    def __len__(self) -> int:
        return int((self.of_row.max(axis=1) + 1).sum())

    def splits(self) -> Iterator[tuple[int, Split]]:
        """Yield each fold's repeat, with its training and test rows."""
        for repeat, of_row in enumerate(self.of_row):
            for fold in range(of_row.max() + 1):
                yield repeat, (np.flatnonzero(of_row != fold), np.flatnonzero(of_row == fold))


def outer_folds(examples: Examples, cv: str | None, seed: int, for_tests: bool = False) -> Folds:
    """Return the folds for `cv`: "5", "3x20", "loo" or "holdout". None chooses by size."""
    units, classes = _units(examples)
    _check_enough(examples, units)
    unit = "row" if examples.groups is None else "group"
    if not cv:
        # On few rows, five folds alone leave a t-test unable to find even a gross difference.
        repeats = 2 if for_tests and len(examples) <= _SMALL else 1
        cv = "holdout" if len(examples) > LARGE else f"{min(DEFAULT_FOLDS, len(classes))}x{repeats}"
    cv = cv.strip().lower()
    random = np.random.default_rng(seed)
    if cv == "loo":
        limits.check(len(classes), limits.FOLDS, "folds", "Use --cv 10.")
        return Folds(units[None], f"leave-one-{'' if unit == 'row' else 'group-'}out", cv)
    if cv == "holdout":
        tested = _deal(classes, DEFAULT_FOLDS, random)[units] == 0
        return Folds(np.where(tested, 0, -1)[None], f"a held-out fifth of the {unit}s", cv)
    match = re.fullmatch(r"(\d+)(?:[x×](\d+))?", cv)
    n_folds, n_repeats = (int(match[1]), int(match[2] or 1)) if match else (0, 0)
    if n_folds < 2 or n_repeats < 1:
        raise ValueError(
            f"--cv takes folds (5), folds x repeats (3x20), loo or holdout, not {cv!r}."
        )
    if n_folds > len(classes):
        raise ValueError(f"--cv asks for {n_folds} folds of {counted(len(classes), unit)}.")
    limits.check(n_folds * n_repeats, limits.FOLDS, "folds")
    n_scores = max(1, len(examples.labels))
    limits.check(n_repeats * len(examples) * n_scores, limits.CELLS, "scores to keep")
    of_row = np.array([_deal(classes, n_folds, random)[units] for _ in range(n_repeats)])
    description = f"{n_folds}-fold cross-validation" + " by group" * (unit == "group")
    return Folds(of_row, description + f", repeated {n_repeats} times" * (n_repeats > 1), cv)


def inner_splits(examples: Examples, seed: int) -> list[Split]:
    """Return the five splits of training rows on which settings and thresholds are chosen."""
    units, classes = _units(examples)
    of_row = _deal(classes, DEFAULT_FOLDS, np.random.default_rng(seed))[units]
    # A class that lies in one fold could never be predicted, so its units always train.
    for label in () if examples.is_regression else np.unique(examples.y):
        inside = examples.y == label
        if np.ptp(of_row[inside]) == 0:
            of_row[np.isin(units, units[inside])] = -1
    splits = (split for _, split in Folds(of_row[None], "").splits())
    return [(train, test) for train, test in splits if len(train) and len(test)]


def tuning_splits(examples: Examples, seed: int) -> list[Split]:
    """Return the inner splits, or as many of them as score enough rows."""
    splits = inner_splits(examples, seed)
    if len(examples) > LARGE:
        return splits[:1]
    for count in range(1, len(splits)):
        scored = examples.y[np.concatenate([test for _, test in splits[:count]])]
        if len(scored) >= ENOUGH_TO_TUNE and (
            examples.is_regression
            or np.bincount(scored, minlength=len(examples.labels)).min() >= ENOUGH_OF_A_CLASS
        ):
            return splits[:count]
    return splits


def sample_rows(examples: Examples, n_rows: int, seed: int) -> np.ndarray:
    """Return about `n_rows` rows in the classes' shares, with a few of even the rarest class."""
    random = np.random.default_rng(seed)
    strata = _strata(examples)
    by_class = (np.flatnonzero(strata == label) for label in np.unique(strata))
    share = n_rows / len(examples)
    chosen = [random.permutation(rows)[: max(10, round(share * len(rows)))] for rows in by_class]
    return np.sort(np.concatenate(chosen))


def _strata(examples: Examples) -> np.ndarray:
    """Return each row's class, or the band of its value."""
    if not examples.is_regression:
        return examples.y
    return np.sort(examples.y).searchsorted(examples.y) * _BANDS // len(examples)


def _units(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's unit (its group, or itself), and the rarest class in each unit."""
    strata = _strata(examples)
    if examples.groups is None:
        return np.arange(len(examples)), strata
    rarest_first = np.argsort(np.bincount(strata)[strata], kind="stable")
    units = np.unique(examples.groups, return_inverse=True)[1]
    first = np.unique(units[rarest_first], return_index=True)[1]
    return units, strata[rarest_first][first]


def _deal(classes: np.ndarray, n_folds: int, random: np.random.Generator) -> np.ndarray:
    """Deal shuffled units to the folds, class by class. The classes' names play no part."""
    shuffled = random.permutation(len(classes))
    _, first, inverse = np.unique(classes[shuffled], return_index=True, return_inverse=True)
    folds = np.empty(len(classes), dtype=np.intp)
    folds[shuffled[np.argsort(first[inverse], kind="stable")]] = np.arange(len(classes)) % n_folds
    return folds


def _check_enough(examples: Examples, units: np.ndarray) -> None:
    unit = "row" if examples.groups is None else "group"
    if examples.is_regression:
        if units.max() < 2:
            raise ValueError(f"To train on some and test on others needs three {unit}s or more.")
        return
    n_classes = len(examples.labels)
    n_units = np.bincount(np.unique(units * n_classes + examples.y) % n_classes)
    if (n_units >= 2).sum() < 2:
        rare = listed([quoted(examples.labels[code]) for code in np.flatnonzero(n_units < 2)])
        raise ValueError(
            f"Only one {unit} has the class {rare}. To train on some and test on others, "
            f"two classes need two {unit}s or more."
        )
