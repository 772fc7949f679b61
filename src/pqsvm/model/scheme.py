"""A code matrix together with its exponents and its decoding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pqsvm.model.codes import entries_of
from pqsvm.model.decoding import DECODINGS, LIBSVM_VOTE, VOTE, Words, decode
from pqsvm.solvers.signed import Problems


@dataclass(frozen=True)
class Scheme:
    code: np.ndarray  # a class without weight has a row of zeros
    exponents: np.ndarray  # (machine, side), negative side first
    design: str  # "custom" for a user's matrix
    decoding: str  # a key of DECODINGS, or "largest"
    break_ties: bool

    @cached_property
    def words(self) -> Words:
        return Words.of(self.code)

    @cached_property
    def present(self) -> np.ndarray:
        return np.asarray(self.code.any(axis=1))

    @cached_property
    def smaller(self) -> np.ndarray:
        """Each machine's lesser exponent: all that its training depends on."""
        return self.exponents.min(axis=1)

    @cached_property
    def is_shifted(self) -> bool:
        return bool((self.exponents[:, 0] != self.exponents[:, 1]).any())

    @cached_property
    def training_key(self) -> tuple[bytes, bytes]:
        """Equal for schemes that one fit can serve."""
        return self.code.tobytes(), self.smaller.tobytes()

    @property
    def is_pairwise(self) -> bool:
        return self.design == "ovo" and self.code.shape[1] > 1

    def problems(
        self,
        labels: np.ndarray,
        weights: np.ndarray,
        rows: np.ndarray,
        columns: slice = slice(None),
    ) -> Problems:
        """One binary problem for each of the columns, from the labels and weights of `rows`."""
        if not weights.all():
            kept = weights > 0
            labels, weights, rows = labels[kept], weights[kept], rows[kept]
        code = self.code[:, columns]
        n_machines, n = code.shape[1], len(rows)
        if self.code.shape[1] == 1:
            return Problems.single(rows, code[:, 0].take(labels) * weights)
        if not self.is_pairwise and code[self.present].all():
            signed = code.T.take(labels, axis=1) * weights
            return Problems(
                np.arange(n_machines + 1) * n, np.tile(rows, n_machines), signed.ravel()
            )
        order = np.argsort(labels, kind="stable")
        counts = np.bincount(labels, minlength=len(self.code))
        classes, machines = entries_of(code)
        by_machine = np.argsort(machines, kind="stable")
        classes, machines = classes[by_machine], machines[by_machine]
        lengths = counts[classes]
        ends = lengths.cumsum()
        picks = order[np.arange(ends[-1]) + np.repeat(counts.cumsum()[classes] - ends, lengths)]
        starts = np.append(0, ends)[np.searchsorted(machines, np.arange(n_machines + 1))]
        signs = np.repeat(code[classes, machines], lengths)
        return Problems(starts, rows[picks], signs * weights[picks])

    def class_scores(self, scores: np.ndarray) -> np.ndarray:
        """(row, machine) to (row, class)."""
        if self.decoding != "largest":
            return decode(scores, self.words, DECODINGS[self.decoding])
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
        if not self.break_ties and DECODINGS.get(self.decoding) == VOTE:
            return decode(scores, self.words, LIBSVM_VOTE).argmax(axis=1)
        return self.class_scores(scores).argmax(axis=1)
