"""A p-value against chance: the whole procedure, tuning included, run again on shuffled labels."""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from pqsvm.runtime.progress import progress_bar
from pqsvm.study.evaluation import Evaluation, evaluate
from pqsvm.study.examples import Examples
from pqsvm.study.folds import LARGE
from pqsvm.study.protocol import Protocol, make_protocol
from pqsvm.study.space import Space
from pqsvm.study.verdicts import Verdicts

# Small fits are mostly Python, which only processes can run side by side. Starting them takes a
# few seconds, which is the time of about this many settings × folds × permutations.
_WORTH_PROCESSES = 4_000


class ChanceTest(NamedTuple):
    """Of `n` permutations, `n_as_good` had a `score` as good as the real labels'."""

    score: str
    n: int
    n_as_good: int

    @property
    def pvalue(self) -> float:
        """The real labels count as one more permutation, or a p-value could be 0."""
        return (self.n_as_good + 1) / (self.n + 1)


def permutation_test(evaluation: Evaluation, n: int, verbose: bool = False) -> ChanceTest:
    """Count how often shuffled labels give as good a score as the one that was tuned for."""
    protocol, space = evaluation.protocol, replace(evaluation.space, probability=False)
    real = evaluation.verdicts[0].merit(space.score)
    work = n * len(protocol.folds) * evaluation.n_settings
    n_jobs = -1 if work >= _WORTH_PROCESSES and len(protocol.examples) <= LARGE else 1
    runs = (delayed(_shuffled_merit)(protocol, space, index) for index in range(n))
    n_as_good = 0
    with progress_bar("Shuffling the labels", n, verbose) as advance:
        for merit in Parallel(n_jobs, return_as="generator")(runs):
            n_as_good += merit >= real
            advance(1)
    return ChanceTest(space.score, n, n_as_good)


def validation_permutation_test(verdicts: Verdicts, score: str, n: int, seed: int) -> ChanceTest:
    """As `permutation_test` for a saved model, whose predictions no label can change."""
    random, real = np.random.default_rng(seed), verdicts.merit(score)
    truths = (shuffled_labels(verdicts.truth, verdicts.groups, random) for _ in range(n))
    return ChanceTest(
        score, n, sum(replace(verdicts, truth=y).merit(score) >= real for y in truths)
    )


def shuffled_labels(
    y: np.ndarray, groups: np.ndarray | None, random: np.random.Generator
) -> np.ndarray:
    """Shuffle labels, but keep them as alike within each group as they are.

    Groups of one label swap labels with each other. Any other group swaps its whole set of labels
    with groups of its size, and they are shuffled within it.
    """
    if groups is None:
        return random.permutation(y)
    order = np.lexsort([random.random(len(y)), groups])
    members = np.split(order, np.unique(groups[order], return_index=True)[1][1:])
    alike: dict[int, list[np.ndarray]] = {}
    for rows in members:
        alike.setdefault(len(rows) if np.ptp(y[rows]) else 0, []).append(rows)
    shuffled = np.empty_like(y)
    for size, peers in alike.items():
        for rows, giver in zip(peers, random.permutation(len(peers)), strict=True):
            given = y[peers[giver]]
            shuffled[rows] = random.permutation(given) if size else given[0]
    return shuffled


def _shuffled_merit(protocol: Protocol, space: Space, index: int) -> float:
    random = np.random.default_rng([protocol.seed, index])

    def shuffled(examples: Examples) -> Examples:
        y = shuffled_labels(examples.y, examples.groups, random)
        return replace(examples, y=y, roles=replace(examples.roles, group_truth=None))

    test = None if protocol.judged is protocol.examples else shuffled(protocol.judged)
    # The folds are dealt again: they keep the classes' shares, so they depend on the labels too.
    again = make_protocol(
        shuffled(protocol.examples), cv=protocol.folds.cv, test=test, seed=protocol.seed
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            return evaluate(again, space).verdicts[0].merit(space.score)
    except ValueError as error:
        raise ValueError(f"With shuffled labels for --permutations: {error}") from error
