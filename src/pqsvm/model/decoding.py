"""From the machines' scores to a score for each class."""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.model.codes import entries_of
from pqsvm.runtime.compiled import entry

VOTE, HAMMING, LOSS, LIBSVM_VOTE, WORST_MARGIN = range(5)
DECODINGS = {"vote": VOTE, "hamming": HAMMING, "loss": LOSS}
NO_SLACK = np.empty(0)


class Words(NamedTuple):
    """The non-zero entries of a code matrix, class by class."""

    starts: np.ndarray
    machines: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, code: np.ndarray) -> Self:
        classes, machines = entries_of(code)
        starts = np.searchsorted(classes, np.arange(len(code) + 1)).astype(np.uint64)
        return cls(starts, machines.astype(np.uint64), code[classes, machines].astype(np.float64))


@entry
def _decode(
    scores: np.ndarray, words: Words, rule: int, slack: np.ndarray, out: np.ndarray
) -> None:
    longest = 1.0
    for k in range(out.shape[1]):
        longest = max(longest, float(words.starts[k + 1] - words.starts[k]))
    for i in range(len(scores)):
        line, lowest, extra = scores[i], np.inf, slack[i] if len(slack) else 0.0
        for k in range(out.shape[1]):
            low, high = words.starts[k], words.starts[k + 1]
            count, total, value = float(high - low), 0.0, 0.0
            if rule == LOSS:
                for at in range(low, high):
                    margin = words.signs[at] * line[words.machines[at]] + extra
                    total += margin
                    value -= max(0.0, 1.0 - margin)
            elif rule == WORST_MARGIN:
                value = np.inf
                for at in range(low, high):
                    value = min(value, words.signs[at] * line[words.machines[at]])
            else:
                # A score of exactly zero votes for the +1 side in scikit-learn, but not in LIBSVM.
                zero_side = -1.0 if rule == LIBSVM_VOTE else 1.0
                for at in range(low, high):
                    margin = words.signs[at] * line[words.machines[at]] + extra
                    total += margin
                    value += (margin > 0.0) | ((margin == 0.0) & (words.signs[at] == zero_side))
            # The margin terms are too small to reorder classes that are not tied.
            squashed = total / (3.0 * (abs(total) + 1.0))
            if rule == VOTE:
                value += squashed
            elif rule == HAMMING:
                value = value / count - 1.0 + squashed / longest**2
            elif rule == LOSS:
                value = value / count + 1e-10 * squashed
            out[i, k] = value
            lowest = min(lowest, value if count else np.inf)
        for k in range(out.shape[1]):
            if words.starts[k] == words.starts[k + 1]:
                out[i, k] = lowest - 1.0 - abs(lowest)


def decode(scores: np.ndarray, words: Words, rule: int, slack: np.ndarray = NO_SLACK) -> np.ndarray:
    """Class scores for each row. A class that no machine saw scores below all others.

    A row's `slack` is added to all of its margins. That bounds the effect of their errors, since
    no class's score falls as its margins rise.
    """
    out = np.empty((len(scores), len(words.starts) - 1))
    _decode(np.ascontiguousarray(scores), words, rule, slack, out)
    return out
