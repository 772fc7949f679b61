"""Which rows test a method, and collecting its predictions for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pqsvm.study.examples import Examples
from pqsvm.study.folds import Folds, outer_folds
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.text import listed

# Training and test examples in; the test rows' classes and, if it has them, class scores out.
Method = Callable[[Examples, Examples], tuple[np.ndarray, np.ndarray | None]]


@dataclass(frozen=True)
class Protocol:
    """`folds` divides `judged`, which is `examples` itself unless a test file was given."""

    examples: Examples
    judged: Examples
    folds: Folds
    group_rule: str | None
    seed: int

    def run(self, method: Method, advance: Callable[[float], None]) -> list[Verdicts]:
        """Return the method's verdicts on rows, then on groups if there is a rule for them."""
        shape = self.folds.of_row.shape
        predicted, scores = np.zeros(shape, dtype=np.intp), None
        for repeat, rows, train in self._parts():
            predicted[repeat, rows], class_scores = method(train, self.judged.take(rows))
            if class_scores is not None:
                if scores is None:
                    scores = np.zeros((*shape, len(self.judged.labels)))
                scores[repeat, rows] = class_scores
            advance(1)
        return self.verdicts(predicted, scores)

    def verdicts(self, predicted: np.ndarray, scores: np.ndarray | None) -> list[Verdicts]:
        """Judge predictions that have a place for each repeat and each row."""
        tested = np.flatnonzero(self.folds.of_row[0] >= 0)
        test = self.judged.take(tested)
        of_rows = Verdicts(
            test.labels,
            test.positive,
            test.y,
            predicted[:, tested],
            self.folds.of_row[:, tested],
            test.groups,
            None if scores is None else scores[:, tested],
        )
        if self.group_rule is None:
            return [of_rows]
        return [of_rows, of_rows.of_groups(self.group_rule, test.group_truth)]

    def _parts(self) -> Iterator[tuple[int, np.ndarray, Examples]]:
        for repeat, (train, test) in self.folds.splits():
            own_rows = self.judged is self.examples
            yield repeat, test, self.examples.take(train) if own_rows else self.examples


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
    if group_rule and examples.groups is None:
        raise ValueError("--group-rule needs --group COLUMN.")
    if examples.roles.group_truth and not group_rule:
        raise ValueError("--group-truth needs --group-rule any or --group-rule majority.")
    if group_rule == "any" and examples.positive is None:
        raise ValueError("With more than two classes, --group-rule any needs --positive LABEL.")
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
    folds = Folds(np.zeros((1, len(test)), dtype=np.intp), f"the test file {test.source}")
    return Protocol(examples, test, folds, group_rule, seed)
