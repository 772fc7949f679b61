"""A code matrix together with its exponents and its decoding."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pqsvm.model.decoding import DECODINGS, LIBSVM_VOTE, NO_SLACK, VOTE, Words, decode
from pqsvm.runtime.lazy import cached_property


@dataclass(frozen=True)
class Scheme:
    code: np.ndarray  # a class without weight has a row of zeros
    exponents: np.ndarray  # (machine, side), negative side first
    design: str  # "custom" for a user's matrix
    decoding: str  # a key of DECODINGS, or "largest"
    break_ties: bool

    def __reduce__(self) -> tuple[Any, ...]:
        # Without `words`: mapped from a file they would be read-only, and need other compiled code.
        return Scheme, (self.code, self.exponents, self.design, self.decoding, self.break_ties)

    @cached_property
    def words(self) -> Words:
        return Words.of(self.code)

    @cached_property
    def present(self) -> np.ndarray:
        return np.asarray(self.code.any(axis=1))

    @property
    def is_pairwise(self) -> bool:
        return self.design == "ovo" and self.code.shape[1] > 1

    @property
    def has_libsvm_ties(self) -> bool:
        return not self.break_ties and DECODINGS.get(self.decoding) == VOTE

    def class_scores(self, scores: np.ndarray, slack: np.ndarray = NO_SLACK) -> np.ndarray:
        """(row, machine) to (row, class). `slack` is as in `decode`."""
        if self.decoding != "largest":
            return decode(scores, self.words, DECODINGS[self.decoding], slack)
        if len(slack):
            scores = scores + slack[:, None]
        if scores.shape[1] == len(self.code):
            return scores
        lowest = scores.min(axis=1, keepdims=True)
        out = np.repeat(lowest - 1.0 - np.abs(lowest), len(self.code), axis=1)
        out[:, self.present] = scores
        return out

    def predict(self, scores: np.ndarray) -> np.ndarray:
        """(row, machine) to the index of each row's class."""
        if self.code.shape[1] == 1:
            sides = self.code[:, 0]
            return np.where(scores[:, 0] > 0, sides.argmax(), sides.argmin())
        return self._standings(scores, NO_SLACK).argmax(axis=1)

    def predict_within(
        self, scores: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, and whether it stands for any scores within that row's error."""
        if self.code.shape[1] == 1:
            return self.predict(scores), np.abs(scores[:, 0]) > errors
        worst, best = self._standings(scores, -errors), self._standings(scores, errors)
        rows, winners = np.arange(len(scores)), worst.argmax(axis=1)
        best[rows, winners] = -np.inf
        return winners, worst[rows, winners] > best.max(axis=1)

    def _standings(self, scores: np.ndarray, slack: np.ndarray) -> np.ndarray:
        if self.has_libsvm_ties:
            return decode(scores, self.words, LIBSVM_VOTE, slack)
        return self.class_scores(scores, slack)
