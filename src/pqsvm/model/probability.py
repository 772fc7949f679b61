"""Probabilities from the machines' scores.

The model is a softmax of  slopes · (two summaries of a class's margins) + that class's offset,
fitted to Platt's softened targets. With two classes it is Platt's sigmoid.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.model.decoding import LOSS, WORST_MARGIN, decode
from pqsvm.model.scheme import Scheme

LEAST_SLOPE = 1e-3  # more margin never makes a class less likely
MOST_NEWTON_STEPS, MOST_HALVINGS = 50, 30  # about ten steps are usual
LEAST_GAIN = 1e-7  # of the log loss: a step that promises less is not taken
LEAST_LOG = -700.0  # keeps a probability above zero, so that its logarithm is finite


class Calibration(NamedTuple):
    slopes: np.ndarray
    offsets: np.ndarray  # one for each class that has weight


def margin_summaries(scheme: Scheme, scores: np.ndarray) -> np.ndarray:
    """(summary, class with weight, row): a class's worst margin, and minus its mean hinge loss."""
    rules = (WORST_MARGIN,) if scores.shape[1] == 1 else (WORST_MARGIN, LOSS)
    return np.stack([decode(scores, scheme.words, rule).T[scheme.present] for rule in rules])


def _log_softmax(summaries: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    logits = (slopes @ summaries.reshape(len(slopes), -1)).reshape(summaries.shape[1:])
    logits += offsets[:, None]
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def calibrate(summaries: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Calibration:
    """Minimise the weighted log loss by Newton's method. `labels` index the summaries' classes."""
    n_slopes, n_classes, n = summaries.shape
    # Weights that sum to one, or are otherwise small, still stand for a row each.
    weights = weights / min(1.0, weights.mean())
    totals = np.bincount(labels, weights, n_classes)
    doubt = 1.0 / (totals[labels] + 2.0)
    targets = np.tile(doubt / (n_classes - 1), (n_classes, 1))
    targets[labels, np.arange(n)] = 1.0 - doubt
    targets *= weights
    flat = summaries.reshape(n_slopes, -1)
    point = np.concatenate([np.full(n_slopes, LEAST_SLOPE), np.log(totals + 1.0)])
    logs = _log_softmax(summaries, point[:n_slopes], point[n_slopes:])
    loss = -np.vdot(targets, logs)
    for _ in range(MOST_NEWTON_STEPS):
        chances = np.exp(logs)
        expected = chances * weights
        excess = expected - targets
        gradient = np.concatenate([flat @ excess.ravel(), excess.sum(axis=1)])
        centred = summaries - (summaries * chances).sum(axis=1, keepdims=True)
        weighted = centred * expected
        hessian = np.empty((len(point), len(point)))
        hessian[:n_slopes, :n_slopes] = weighted.reshape(flat.shape) @ centred.reshape(flat.shape).T
        hessian[:n_slopes, n_slopes:] = weighted.sum(axis=2)
        hessian[n_slopes:, :n_slopes] = hessian[:n_slopes, n_slopes:].T
        hessian[n_slopes:, n_slopes:] = np.diag(expected.sum(axis=1)) - expected @ chances.T
        # The offsets are fixed only up to a constant, and a slope at its bound must stay there.
        stiffness = 1e-9 * (hessian.diagonal() + 1e-12)
        stiffness[:n_slopes][(point[:n_slopes] <= LEAST_SLOPE) & (gradient[:n_slopes] > 0)] = 1e30
        step = np.linalg.solve(hessian + np.diag(stiffness), -gradient)
        if -(gradient @ step) <= LEAST_GAIN * loss:
            break
        for _ in range(MOST_HALVINGS):
            trial = point + step
            trial[:n_slopes] = np.maximum(trial[:n_slopes], LEAST_SLOPE)
            trial_logs = _log_softmax(summaries, trial[:n_slopes], trial[n_slopes:])
            if (trial_loss := -np.vdot(targets, trial_logs)) < loss:
                break
            step /= 2
        else:
            break
        point, logs, loss = trial, trial_logs, trial_loss
    return Calibration(point[:n_slopes], point[n_slopes:])


def probabilities(scheme: Scheme, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
    chances = np.zeros((len(scores), len(scheme.code)))
    logs = _log_softmax(margin_summaries(scheme, scores), *calibration)
    chances[:, scheme.present] = np.exp(np.maximum(logs, LEAST_LOG)).T
    return chances
