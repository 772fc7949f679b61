"""Estimating how well a tuned machine does on rows that its tuning never saw, and fitting it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from pqsvm import model_selection
from pqsvm.runtime.progress import progress_bar
from pqsvm.study.examples import Examples
from pqsvm.study.folds import DEFAULT_FOLDS
from pqsvm.study.protocol import Protocol
from pqsvm.study.space import Space, count_settings
from pqsvm.study.tuning import Tuning, fit_pipeline, plain_settings, tune
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.table_model import TableModel


@dataclass(frozen=True)
class Evaluation:
    """The verdicts on rows, then any on groups; and the tuning of the last fold."""

    protocol: Protocol
    space: Space
    verdicts: list[Verdicts]
    last_tuning: Tuning

    @property
    def n_settings(self) -> int:
        return len(self.last_tuning.tried)


@dataclass(frozen=True)
class FinalFit:
    """The model of all the rows, and the tuning that chose its settings."""

    model: TableModel
    tuning: Tuning


def evaluate(protocol: Protocol, space: Space, verbose: bool = False) -> Evaluation:
    """Tune on each fold's training rows, and judge the result on its test rows."""
    n_folds = len(protocol.folds)
    with progress_bar("Evaluating", n_folds, verbose and n_folds > 1) as advance:
        return evaluate_by_steps(protocol, space, advance, verbose and n_folds == 1)


def evaluate_by_steps(
    protocol: Protocol, space: Space, advance: Callable[[float], None], verbose: bool = False
) -> Evaluation:
    """As `evaluate`, with a call of `advance` for each fold."""
    if _can_share_fits(protocol, space):
        return _evaluate_one_setting(protocol, space, advance)
    tunings: list[Tuning] = []

    def tuned_machine(train: Examples, test: Examples) -> tuple[np.ndarray, np.ndarray]:
        tunings[:] = [tune(train, space, verbose)]
        pipeline = fit_pipeline(train, space, tunings[0].best)
        found = _class_scores(pipeline.decision_function(test.X))
        # A class that the fold lacks ranks below every other.
        scores = np.full((len(test), len(test.labels)), -np.inf)
        scores[:, pipeline.classes_] = found
        return scores.argmax(axis=1), scores

    verdicts = protocol.run(tuned_machine, advance)
    return Evaluation(protocol, space, verdicts, tunings[0])


def final_fit(evaluation: Evaluation, probability: bool = False, verbose: bool = False) -> FinalFit:
    """Fit all the rows. After a single split, its tuning is kept rather than done again."""
    protocol, space = evaluation.protocol, evaluation.space
    examples = protocol.examples
    tuning = evaluation.last_tuning if len(protocol.folds) == 1 else tune(examples, space, verbose)
    parameters = tuning.best | {"svm__probability": probability}
    pipeline = fit_pipeline(examples, space, parameters)
    accuracy = evaluation.verdicts[0].accuracy
    about: dict[str, Any] = {
        "file": examples.source,
        "rows": len(examples),
        "settings": plain_settings(tuning.best, examples.labels),
        "estimate": protocol.folds.description,
        "accuracy": accuracy.value,
        "accuracy_interval": [accuracy.low, accuracy.high],
    }
    model = TableModel(
        examples.schema, pipeline[0], pipeline[1], examples.labels, examples.roles.target, about
    )
    return FinalFit(model, tuning)


def _class_scores(decision: np.ndarray) -> np.ndarray:
    return np.column_stack([-decision, decision]) if decision.ndim == 1 else decision


def _can_share_fits(protocol: Protocol, space: Space) -> bool:
    """Whether there are many folds, each with every class, and nothing to choose in them."""
    examples, of_row = protocol.examples, protocol.folds.of_row
    if len(of_row) > 1 or len(protocol.folds) <= DEFAULT_FOLDS:
        return False
    in_two_folds = (np.ptp(of_row[0, examples.y == code]) for code in range(len(examples.labels)))
    return all(in_two_folds) and count_settings(space.grids(examples)) == 1


def _evaluate_one_setting(
    protocol: Protocol, space: Space, advance: Callable[[float], None]
) -> Evaluation:
    examples = protocol.examples
    tuning = tune(examples, space)
    decision = model_selection.cross_val_predict(
        space.pipeline(examples).set_params(**tuning.best),
        examples.X,
        examples.y,
        cv=PredefinedSplit(protocol.folds.of_row[0]),
        method="decision_function",
    )
    advance(len(protocol.folds))
    scores = _class_scores(decision)[None]
    return Evaluation(protocol, space, protocol.verdicts(scores.argmax(axis=2), scores), tuning)
