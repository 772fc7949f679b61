"""Which rows test a method, and collecting its predictions for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pqsvm.study.class_verdicts import ClassVerdicts
from pqsvm.study.examples import Examples
from pqsvm.study.folds import Folds, outer_folds
from pqsvm.study.verdicts import ValueVerdicts, Verdicts
from pqsvm.tables.text import listed


class Answers(NamedTuple):
    """What a method says of some rows. `ClassVerdicts` and `importance` explain the arrays."""

    predicted: np.ndarray
    scores: np.ndarray | None = None
    standard_scores: np.ndarray | None = None
    probabilities: np.ndarray | None = None
    shuffling: np.ndarray | None = None


# It learns from the first examples, and answers for the second.
Method = Callable[[Examples, Examples], Answers]
Advance = Callable[[float], None]


@dataclass(frozen=True)
class Protocol:
    """`folds` divides `judged`, which is `examples` itself unless a test file was given."""

    examples: Examples
    judged: Examples
    folds: Folds
    group_rule: str | None
    seed: int

    @property
    def tested(self) -> np.ndarray:
        """The rows of `judged` that get a prediction."""
        return np.flatnonzero(self.folds.of_row[0] >= 0)

    def run(self, method: Method, advance: Advance = lambda steps: None) -> Answers:
        """Return the method's answers, each with a first axis of repeats and a row for `tested`."""
        tested, gathered = self.tested, {}
        for repeat, (train, test) in self.folds.splits():
            training = self.examples.take(train) if self.judged is self.examples else self.examples
            for name, values in method(training, self.judged.take(test))._asdict().items():
                if values is None:
                    continue
                if name not in gathered:
                    shape = len(self.folds.of_row), len(tested), *values.shape[1:]
                    gathered[name] = np.zeros(shape, values.dtype)
                gathered[name][repeat, tested.searchsorted(test)] = values
            advance(1)
        return Answers(**gathered)

    def verdicts(self, answers: Answers, costs: np.ndarray | None = None) -> list[Verdicts]:
        """Judge the answers of `run`: on rows, then on groups if there is a rule for them."""
        test = self.judged.take(self.tested)
        of_rows = judge(test, answers, self.folds.of_row[:, self.tested], costs)
        if self.group_rule is None or not isinstance(of_rows, ClassVerdicts):
            return [of_rows]
        return [of_rows, of_rows.of_groups(self.group_rule, test.group_truth)]


def judge(test: Examples, answers: Answers, fold: np.ndarray, costs: np.ndarray | None) -> Verdicts:
    """Set answers of shape (repeats, rows) beside the truth."""
    if test.is_regression:
        return ValueVerdicts(
            truth=test.y, predicted=answers.predicted, fold=fold, groups=test.groups
        )
    if costs is not None:
        # Missing a class that training never saw costs 1, like any error that was not named.
        costs = np.pad(costs, (0, len(test.labels) - len(costs)), constant_values=1.0)
    return ClassVerdicts(
        labels=test.labels,
        positive=test.positive,
        truth=test.y,
        predicted=answers.predicted,
        fold=fold,
        groups=test.groups,
        costs=costs,
        scores=answers.scores,
        standard_scores=answers.standard_scores,
        probabilities=answers.probabilities,
    )


def make_protocol(
    examples: Examples,
    *,
    cv: str | None = None,
    test: Examples | None = None,
    group_rule: str | None = None,
    seed: int = 0,
    for_tests: bool = False,
) -> Protocol:
    """Check the choices against each other and against the data.

    `for_tests` says that methods will be tested against each other, which wants more folds.
    """
    _check_group_rule(examples, group_rule)
    if test is None:
        folds = outer_folds(examples, cv, seed, for_tests)
        return Protocol(examples, examples, folds, group_rule, seed)
    if cv is not None:
        raise ValueError("Give --cv or --test, not both.")
    if shared := sorted(set(examples.group_names) & set(test.group_names)):
        raise ValueError(
            f"{examples.source} and {test.source} share groups of {examples.roles.group!r} "
            f"({listed(shared, 3)}), so the test would not be on new ones."
        )
    return Protocol(examples, test, _one_fold(test), group_rule, seed)


def validation_protocol(test: Examples, group_rule: str | None, seed: int) -> Protocol:
    """Return the protocol for a model that needs no training."""
    _check_group_rule(test, group_rule)
    return Protocol(test, test, _one_fold(test), group_rule, seed)


def _one_fold(test: Examples) -> Folds:
    return Folds(np.zeros((1, len(test)), dtype=np.intp), f"the test file {test.source}")


def _check_group_rule(examples: Examples, group_rule: str | None) -> None:
    if group_rule and examples.is_regression:
        raise ValueError("--group-rule does not go with regression.")
    if group_rule and examples.groups is None:
        raise ValueError("--group-rule needs --group COLUMN.")
    if examples.roles.group_truth and not group_rule:
        raise ValueError("--group-truth needs --group-rule any or --group-rule majority.")
    if group_rule == "any" and examples.positive is None:
        raise ValueError("With more than two classes, --group-rule any needs --positive LABEL.")
