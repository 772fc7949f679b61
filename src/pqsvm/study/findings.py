"""Everything that a study found, ready to be reported."""

from collections.abc import Sequence
from dataclasses import dataclass

from pqsvm.study.comparison import SIGNIFICANCE
from pqsvm.study.importance import Importance
from pqsvm.study.permutation import ChanceTest
from pqsvm.study.protocol import Protocol
from pqsvm.study.tuning import Tuning
from pqsvm.study.verdicts import Verdicts
from pqsvm.tables.table_model import TableModel

# In cross-validation, two rows that are alike by luck each help to predict the other. Where there
# is nothing else to learn, that doubles the variance of a figure.
_SPREAD_ON_NOISE = 2**0.5


@dataclass(frozen=True)
class Findings:
    """The verdicts on rows, then any on groups, of a method that aimed at `score`.

    `if_grouped` is a second estimate, with doubtful subjects kept whole. `model` is the fit of all
    the rows or the saved model, if there is one, and `tuning` chose its settings.
    `n_seen` of the test rows are known to be among those that it learnt from.
    `is_validation` says that a saved model was tested, and nothing was trained.
    """

    protocol: Protocol
    verdicts: list[Verdicts]
    score: str
    importance: Sequence[Importance] = ()
    chance_test: ChanceTest | None = None
    if_grouped: Verdicts | None = None
    model: TableModel | None = None
    tuning: Tuning | None = None
    n_seen: int = 0
    is_validation: bool = False

    @property
    def lost_to_guessing(self) -> str | None:
        """The figure, if any, by which the rows' predictions are no better than a constant."""
        return self._not_beating_guess(1.0)

    @property
    def close_to_guessing(self) -> str | None:
        """The figure, if any, whose lead over a constant may be the luck of cross-validation."""
        is_tested = self.chance_test is not None and self.chance_test.pvalue <= SIGNIFICANCE
        if is_tested or len(self.protocol.folds) == 1:
            return None
        return self._not_beating_guess(_SPREAD_ON_NOISE)

    def _not_beating_guess(self, stretch: float) -> str | None:
        rows = self.verdicts[0]
        names = ["balanced_accuracy", "accuracy"][: 2 if self.score == "accuracy" else 1]
        if self.protocol.judged.is_regression:
            names = ["r2"]
        elif self.score == "cost":
            names = ["cost"]
        return next((name for name in names if not rows.beats_guessing(name, stretch)), None)
