"""Probabilities from the machines' scores.

The model is a softmax. A class's logit is its offset, plus its slopes times two summaries of its
margins. It is fitted to Platt's softened targets, and with two classes it is Platt's sigmoid.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.model.decoding import LOSS, WORST_MARGIN, decode
from pqsvm.model.scheme import Scheme

LEAST_SLOPE = 1e-3  # more margin never makes a class less likely
MOST_NEWTON_STEPS, MOST_HALVINGS = 50, 30  # about ten steps are usual
LEAST_GAIN = 1e-7  # of the log loss: a step that promises less is not taken
# Class weights stretch each class's scores differently, so each has slopes of its own. A prior
# holds them together: by about this many logits, over one deviation of the summary.
SLOPE_SPREAD = 1.0
LARGEST_SUMMARY = 1e100  # a non-convex fit may diverge, and the squares of its scores overflow
LEAST_LOG = -700.0  # keeps a probability above zero, so that its logarithm is finite


class Calibration(NamedTuple):
    """The last axis runs along the classes that have weight."""

    slopes: np.ndarray  # (summary, class)
    offsets: np.ndarray


def margin_summaries(scheme: Scheme, scores: np.ndarray) -> np.ndarray:
    """(summary, class with weight, row): a class's worst margin, and minus its mean hinge loss."""
    rules = (WORST_MARGIN,) if scores.shape[1] == 1 else (WORST_MARGIN, LOSS)
    return np.array([decode(scores, scheme.words, rule).T[scheme.present] for rule in rules])


def _log_softmax(summaries: np.ndarray, slopes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    logits = np.einsum("jk,jkn->kn", slopes, summaries)
    logits += offsets[:, None]
    logits -= logits.max(axis=0)
    return logits - np.log(np.exp(logits).sum(axis=0))


def _platt_targets(labels: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """(class, row). A class of n rows is given only (n + 1) / (n + 2) of certainty."""
    doubt = 1.0 / (totals[labels] + 2.0)
    targets = np.tile(doubt / (len(totals) - 1), (len(totals), 1))
    targets[labels, np.arange(len(labels))] = 1.0 - doubt
    return targets


def _prior(summaries: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The curvature of the penalty on the slopes' differences, over slopes and then offsets."""
    shares, n_classes = weights / weights.sum(), summaries.shape[1]
    variances = ((summaries - (summaries @ shares)[..., None]) ** 2 @ shares).mean(axis=1)
    strengths = np.diag([*variances / SLOPE_SPREAD**2, 0.0])
    blocks = strengths[:, None, :, None] * (np.eye(n_classes) - 1 / n_classes)[:, None]
    return blocks.reshape(len(strengths) * n_classes, -1)


def _curvature(inputs: np.ndarray, chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The Hessian of the log loss. `inputs` is (summary or constant, class, row)."""
    n_inputs, n_classes, n = inputs.shape
    expected, classes = inputs * chances, np.arange(n_classes)
    weighted = expected * weights
    hessian = -weighted.reshape(-1, n) @ expected.reshape(-1, n).T
    blocks = hessian.reshape(n_inputs, n_classes, n_inputs, n_classes)
    blocks[:, classes, :, classes] += weighted.transpose(1, 0, 2) @ inputs.transpose(1, 2, 0)
    return hessian


def calibrate(summaries: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Calibration:
    """Minimise the weighted log loss by Newton's method. `labels` index the summaries' classes."""
    n_slopes, n_classes, n = summaries.shape
    summaries = summaries.clip(-LARGEST_SUMMARY, LARGEST_SUMMARY)
    # Weights that sum to one, or are otherwise small, still stand for a row each.
    weights = weights / min(1.0, weights.mean())
    totals = np.bincount(labels, weights, n_classes)
    targets, prior = _platt_targets(labels, totals) * weights, _prior(summaries, weights)
    # At a small C the summaries are nearly constant, and only their variation tells anything.
    means = summaries @ (weights / weights.sum())
    inputs = np.concatenate([summaries - means[..., None], np.ones((1, n_classes, n))])

    def judge(point: np.ndarray) -> tuple[np.ndarray, float]:
        logs = _log_softmax(inputs[:-1], point[:-1], point[-1])
        return logs, 0.5 * point.ravel() @ prior @ point.ravel() - np.vdot(targets, logs)

    least = np.repeat([[LEAST_SLOPE]] * n_slopes + [[-np.inf]], n_classes, axis=1)
    point = np.vstack([least[:-1], np.log(totals + 1.0)])
    logs, loss = judge(point)
    for _ in range(MOST_NEWTON_STEPS):
        chances = np.exp(logs)
        gradient = np.einsum("jkn,kn->jk", inputs, chances * weights - targets).ravel()
        gradient += prior @ point.ravel()
        hessian = _curvature(inputs, chances, weights) + prior
        # The offsets are fixed only up to a constant, and a slope at its bound must stay there.
        is_held = (point <= least).ravel() & (gradient > 0)
        stiffness = np.where(is_held, 1e30, 1e-9 * (hessian.diagonal() + 1e-12))
        step = np.linalg.solve(hessian + np.diag(stiffness), -gradient)
        if -(gradient @ step) <= LEAST_GAIN * loss:
            break
        for halvings in range(MOST_HALVINGS):
            trial = np.maximum(point + step.reshape(point.shape) / 2**halvings, least)
            trial_logs, trial_loss = judge(trial)
            if trial_loss < loss:
                break
        else:
            break
        point, logs, loss = trial, trial_logs, trial_loss
    return Calibration(point[:-1], point[-1] - (point[:-1] * means).sum(axis=0))


def probabilities(scheme: Scheme, calibration: Calibration, scores: np.ndarray) -> np.ndarray:
    chances = np.zeros((len(scores), len(scheme.code)))
    logs = _log_softmax(margin_summaries(scheme, scores), *calibration)
    chances[:, scheme.present] = np.exp(np.maximum(logs, LEAST_LOG)).T
    return chances
