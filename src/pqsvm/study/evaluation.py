"""Estimating how well a tuned model does on rows that its tuning never saw, and fitting it."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit

from pqsvm import model_selection
from pqsvm.runtime.progress import progress_bar
from pqsvm.study.answering import answers_of, class_scores, standard_scores
from pqsvm.study.cautions import usual_ranges
from pqsvm.study.class_verdicts import folds_mix_classes
from pqsvm.study.examples import Examples
from pqsvm.study.fitting import fit_model
from pqsvm.study.folds import DEFAULT_FOLDS
from pqsvm.study.importance import Importance, column_names, importances, shuffling_effects
from pqsvm.study.overlap import fingerprint
from pqsvm.study.protocol import Advance, Answers, Protocol, make_protocol
from pqsvm.study.space import Space, count_settings
from pqsvm.study.tuning import Tuning, plain_settings, tune
from pqsvm.study.verdicts import Verdicts
from pqsvm.study.weights import is_linear, selected_columns
from pqsvm.tables.table_model import TableModel


@dataclass(frozen=True)
class Evaluation:
    """The verdicts on rows, then any on groups; and the tuning of the last fold.

    Of the `n_linear` folds that fitted a linear model, `selected` gave each column a weight.
    """

    protocol: Protocol
    space: Space
    verdicts: list[Verdicts]
    last_tuning: Tuning
    importance: list[Importance] = field(default_factory=list)
    selected: np.ndarray | None = None
    n_linear: int = 0

    @property
    def n_settings(self) -> int:
        return len(self.last_tuning.tried)


class FinalFit(NamedTuple):
    """The model of all the rows, and the tuning that chose its settings."""

    model: TableModel
    tuning: Tuning


class _TunedModel:
    """The whole procedure as a `Method`. It remembers what its folds chose."""

    def __init__(self, protocol: Protocol, space: Space, importance: bool, verbose: bool) -> None:
        self.protocol, self.space = protocol, space
        self.importance, self.verbose = importance, verbose
        self.random = np.random.default_rng(protocol.seed)
        self.selected: np.ndarray | None = None
        self.n_linear = 0
        self.pools_folds = len(protocol.folds) > 1 and not protocol.examples.is_regression
        if self.pools_folds and not protocol.group_rule:
            self.pools_folds = not folds_mix_classes(protocol.judged.y, protocol.folds.of_row)

    def __call__(self, train: Examples, test: Examples) -> Answers:
        self.tuning = tune(train, self.space, self.verbose)
        model = fit_model(train, self.space, self.tuning.best)
        if is_linear(model):
            own = selected_columns(model)
            self.selected = 1 * own if self.selected is None else self.selected + own
            self.n_linear += 1
        answers = answers_of(model, test)
        if self.pools_folds and answers.scores is not None:
            is_tuned = len(self.tuning.tried) > 1
            scores = standard_scores(model, train, answers.scores) if is_tuned else answers.scores
            answers = answers._replace(standard_scores=scores)
        if self.importance:
            effects = shuffling_effects(model, test, self.protocol.judged, self.random)
            answers = answers._replace(shuffling=effects)
        return answers


def evaluate(
    protocol: Protocol, space: Space, importance: bool = False, verbose: bool = False
) -> Evaluation:
    """Tune on each fold's training rows, and judge the result on its test rows."""
    n_folds = len(protocol.folds)
    with progress_bar("Evaluating", n_folds, verbose and n_folds > 1) as advance:
        return evaluate_by_steps(protocol, space, advance, importance, verbose and n_folds == 1)


def evaluate_by_steps(
    protocol: Protocol,
    space: Space,
    advance: Advance,
    importance: bool = False,
    verbose: bool = False,
) -> Evaluation:
    """As `evaluate`, with a call of `advance` for each fold."""
    if not importance and _can_share_fits(protocol, space):
        return _evaluate_one_setting(protocol, space, advance)
    method = _TunedModel(protocol, space, importance, verbose)
    answers = protocol.run(method, advance)
    verdicts, ranked = protocol.verdicts(answers, space.costs), _importances(protocol, answers)
    return Evaluation(
        protocol, space, verdicts, method.tuning, ranked, method.selected, method.n_linear
    )


def evaluate_by_possible_groups(
    protocol: Protocol, space: Space, verbose: bool = False
) -> Verdicts | None:
    """Return a second estimate that keeps doubtful subjects whole, where there is need of one."""
    grouped = possible_groups_protocol(protocol)
    return evaluate(grouped, space, verbose=verbose).verdicts[0] if grouped else None


def possible_groups_protocol(protocol: Protocol) -> Protocol | None:
    """Return the protocol that keeps doubtful subjects whole, if it exists."""
    examples = protocol.examples
    if examples.possible_groups is None or protocol.judged is not examples:
        return None
    grouped = replace(examples, groups=examples.possible_groups.groups, possible_groups=None)
    for cv in (protocol.folds.cv, None):
        try:
            return make_protocol(grouped, cv=cv, seed=protocol.seed)
        except ValueError:
            # There are fewer groups than folds, or too few of a class to test on.
            continue
    return None


def validate(
    protocol: Protocol, model: TableModel, importance: bool = False
) -> tuple[list[Verdicts], list[Importance]]:
    """Judge a saved model, without training."""

    def apply(_: Examples, test: Examples) -> Answers:
        random = np.random.default_rng(protocol.seed)
        effects = shuffling_effects(model, test, test, random) if importance else None
        return answers_of(model, test)._replace(shuffling=effects)

    answers, costs = protocol.run(apply), model.about.get("costs")
    verdicts = protocol.verdicts(answers, None if costs is None else np.array(costs, dtype=float))
    return verdicts, _importances(protocol, answers)


def final_fit(evaluation: Evaluation, verbose: bool = False) -> FinalFit:
    """Fit all the rows. After a single split, its tuning is kept rather than done again."""
    protocol, space = evaluation.protocol, evaluation.space
    examples = protocol.examples
    tuning = evaluation.last_tuning if len(protocol.folds) == 1 else tune(examples, space, verbose)
    model = fit_model(examples, space, tuning.best)
    model.ranges, model.about = usual_ranges(examples), _about(evaluation, tuning)
    if evaluation.selected is not None and is_linear(model):
        names, counts = column_names(examples.schema), evaluation.selected
        chosen = {names[column]: int(counts[column]) for column in np.flatnonzero(counts)}
        model.about |= {"linear_folds": evaluation.n_linear, "selected": chosen}
    return FinalFit(model, tuning)


def _about(evaluation: Evaluation, tuning: Tuning) -> dict[str, Any]:
    examples, space = evaluation.protocol.examples, evaluation.space
    about: dict[str, Any] = {
        "file": examples.source,
        "rows": len(examples),
        "fingerprint": fingerprint(examples),
        "settings": plain_settings(tuning.best, examples.labels),
        "estimate": evaluation.protocol.folds.description,
    }
    for name in evaluation.verdicts[0].names:
        value, low, high, _ = evaluation.verdicts[0].figure(name)
        if np.isfinite([value, low, high]).all():
            about |= {name: value, f"{name}_interval": [low, high]}
    if examples.positive is not None:
        about["positive"] = examples.labels[examples.positive]
    if space.aim:
        about["threshold_aim"] = {space.aim.rate: space.aim.level}
    if space.costs is not None:
        about["costs"] = space.costs.tolist()
    return about


def _importances(protocol: Protocol, answers: Answers) -> list[Importance]:
    if answers.shuffling is None:
        return []
    return importances(protocol.judged.take(protocol.tested), answers.shuffling)


def _can_share_fits(protocol: Protocol, space: Space) -> bool:
    """Whether there are many folds, each with every class, and only their scores are needed."""
    examples, of_row = protocol.examples, protocol.folds.of_row
    if len(of_row) > 1 or len(protocol.folds) <= DEFAULT_FOLDS or examples.is_regression:
        return False
    # Another norm may leave columns out, and then the folds' own weights are of interest.
    if space.aim or space.probability or space.others.keys() & {"p", "q", "class_norms"}:
        return False
    in_two_folds = (np.ptp(of_row[0, examples.y == code]) for code in range(len(examples.labels)))
    return all(in_two_folds) and count_settings(space.grids(examples)) == 1


def _evaluate_one_setting(protocol: Protocol, space: Space, advance: Advance) -> Evaluation:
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
    scores = class_scores(decision)[None]
    verdicts = protocol.verdicts(Answers(scores.argmax(axis=2), scores), space.costs)
    return Evaluation(protocol, space, verdicts, tuning)
