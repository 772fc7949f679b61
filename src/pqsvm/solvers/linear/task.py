"""The values that the parts of the Newton solver hand to each other."""

from typing import NamedTuple

import numpy as np

from pqsvm.solvers.batch import Settings


class Flat(NamedTuple):
    """The best model with w = 0."""

    loss: float
    intercept: float
    room: float  # while scores stay this close to `intercept`, the loss is linear in w


class Task(NamedTuple):
    """One problem at one C."""

    C: float
    r: float
    settings: Settings
    n_rows: int
    total_weight: float
    has_margin: bool  # each row wants a score of +1 or more, or of −1 or less
    flat: Flat
    start_error: float  # how far the start's scores may be off, if that is known; else infinite
    is_retry: bool  # a second try, without the short cuts, that must beat the first to be kept


class Iterate(NamedTuple):
    """Vectors with an entry for each column, and a last one for b."""

    x: np.ndarray  # (w, b)
    step: np.ndarray
    correlation: np.ndarray  # Σ s β x
    descent: np.ndarray  # minus the gradient
    spread: np.ndarray  # each column's root mean square


class Scale(NamedTuple):
    """The solver minimises ω R(w) + cost Σ s loss, with cost = C ω exp(boost)."""

    log_weight: float  # log ω
    cost: float
    boost: float
    least_boost: float  # the boosts that are known to be too small and too large
    most_boost: float


class Answer(NamedTuple):
    """Views into `Solutions`. The intercept is that of the centred columns."""

    coef: np.ndarray
    dual: np.ndarray
    report: np.ndarray
