"""Small data sets, and independent judges of a fit."""

import tracemalloc

import cvxpy as cp
import numpy as np
from scipy import sparse

from pqsvm import datasets


def blobs(k, n, sep, seed=0):
    """k unit Gaussians of n rows each in the plane, with centres on a circle of radius sep."""
    angles = 2 * np.pi * np.arange(k) / k
    y = np.repeat(np.arange(k), n)
    noise = np.random.default_rng(seed).standard_normal((k * n, 2))
    return sep * np.c_[np.cos(angles), np.sin(angles)][y] + noise, y


def noisy_plane(n, d, seed=0, noise=1.0):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n, d))
    y = (X[:, :3].sum(axis=1) + noise * generator.standard_normal(n) > 0.3).astype(int)
    y[:2] = 0, 1
    return X, y


def paper_set(name, standardised=False):
    X, y = datasets.load(name, return_X_y=True)
    X = np.ascontiguousarray(X, float)
    return ((X - X.mean(0)) / X.std(0) if standardised else X), np.asarray(y)


def conjugate(p):
    return np.inf if p == 1 else 1.0 if p == np.inf else p / (p - 1)


def penalty(w, p):
    r = conjugate(p)
    return 0.5 * (np.abs(w).max() if r == np.inf else (np.abs(w) ** r).sum())


def objective(X, y, w, b, C, p=2, squared=False, weights=1.0):
    shortfall = np.maximum(0, 1 - np.where(y > 0, 1, -1) * (X @ w + b))
    return penalty(w, p) + C * (weights * shortfall ** (1 + squared)).sum()


def objective_of(model, X, y, weights=1.0):
    """Recompute a two-class linear SVC's objective from its public attributes."""
    p, b = min(model.p, model.q or model.p), model.intercept_[0] + model.bias_shift_[0]
    w = (model.coef_.toarray() if sparse.issparse(model.coef_) else model.coef_)[0]
    return objective(X, y, w, b, model.C, p, model.loss == "squared_hinge", weights)


def convex_solution(X, y, C, p=2, squared=False, weights=1.0, fit_intercept=True):
    """Clarabel's plane, and the objective that it reaches."""
    w, b, r = cp.Variable(X.shape[1]), cp.Variable(), conjugate(p)
    margins = cp.multiply(np.where(y > 0, 1.0, -1.0), X @ w + b * fit_intercept)
    if C == np.inf:
        problem = cp.Problem(cp.Minimize(cp.norm(w, r)), [margins >= 1])
        problem.solve(cp.CLARABEL)
        return w.value, b.value, problem.value
    size = cp.norm(w, r) if r in (1, np.inf) else cp.sum(cp.power(cp.abs(w), r))
    loss = cp.sum(cp.multiply(weights, cp.pos(1 - margins) ** (1 + squared)))
    cp.Problem(cp.Minimize(0.5 * size + C * loss)).solve(cp.CLARABEL)
    bias = float(b.value) * fit_intercept
    return w.value, bias, objective(X, y, w.value, bias, C, p, squared, weights)


def plane(n=80, seed=0):
    """Three normal columns, with y = x₁ + 2 x₂ + unit noise."""
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n, 3))
    return X, X[:, 0] + 2 * X[:, 1] + generator.standard_normal(n)


def rare_features(n=120, d=200, n_classes=2, seed=0):
    """Most columns are set in one or two rows, and the labels are noise."""
    generator = np.random.default_rng(seed)
    return 1.0 * (generator.random((n, d)) < 0.015), generator.permutation(n) % n_classes


def peak_megabytes(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()
