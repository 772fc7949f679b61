"""The experiment in Table 1 of Gonzalez-Abril, Velasco, Ortega and Franco (2011)."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import RepeatedKFold

import pqsvm
from pqsvm import datasets, metrics, model_selection
from pqsvm.runtime.progress import progress_bar

C_VALUES = [2.0**power for power in range(-2, 11)]
N_FOLDS, N_REPEATS = 3, 20
# The printed accuracies in per cent for each (p, q), in the order of `datasets.NAMES`.
PRINTED = {
    (2, inf): (50.282, 93.867, 95.869, 85.212),
    (2, 10): (50.235, 93.867, 95.869, 85.212),
    (2, 5): (49.953, 93.933, 95.869, 85.212),
    (2, 2.5): (51.409, 94.533, 95.634, 85.364),
    (2, 2.1): (51.925, 94.400, 95.681, 85.515),
    (2, 2): (58.263, 94.400, 95.681, 85.576),
    (2.1, 2): (58.545, 94.400, 95.728, 85.667),
    (2.5, 2): (58.498, 94.267, 95.634, 85.818),
    (5, 2): (58.404, 93.933, 95.446, 85.788),
    (10, 2): (58.216, 93.867, 95.399, 85.788),
    (inf, 2): (58.216, 93.867, 95.399, 85.788),
}


class Cell(NamedTuple):
    """One entry of the table, in per cent. `pvalue` tests it against p = q = 2."""

    p: float
    q: float
    dataset: str
    paper: float
    reproduced: float
    stderr: float
    pvalue: float


def reproduce(names: Sequence[str] = datasets.NAMES, verbose: bool = False) -> list[Cell]:
    """Return our accuracy beside the paper's, for each data set and each pair of norms."""
    cells = []
    with progress_bar("Reproducing", len(names), verbose) as advance:
        for name in names:
            by_norms = _fold_accuracies(name)
            for (p, q), folds in by_norms.items():
                repeats = folds.reshape(N_REPEATS, N_FOLDS).mean(axis=1)
                stderr = float(repeats.std(ddof=1) / np.sqrt(N_REPEATS))
                test = metrics.corrected_t_test(
                    folds, by_norms[2, 2], n_train=N_FOLDS - 1, n_test=1
                )
                printed = PRINTED[p, q][datasets.NAMES.index(name)]
                cells.append(Cell(p, q, name, printed, float(folds.mean()), stderr, test.pvalue))
            advance(1)
    return cells


def _fold_accuracies(name: str) -> dict[tuple[float, float], np.ndarray]:
    """Return each fold's accuracy in per cent, averaged over C, for each pair of norms."""
    search = model_selection.GridSearchCV(
        pqsvm.SVC(kernel="linear", multiclass="ovr"),
        [{"p": [p], "q": [q], "C": C_VALUES} for p, q in PRINTED],
        scoring="accuracy",
        cv=RepeatedKFold(n_splits=N_FOLDS, n_repeats=N_REPEATS, random_state=0),
        refit=False,
        error_score="raise",
    )
    results = search.fit(*datasets.load(name, return_X_y=True)).cv_results_
    scores = np.array([results[f"split{i}_test_score"] for i in range(N_FOLDS * N_REPEATS)])
    means = 100 * scores.reshape(len(scores), len(PRINTED), len(C_VALUES)).mean(axis=2)
    return dict(zip(PRINTED, means.T, strict=True))
