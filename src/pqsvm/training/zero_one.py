"""A search for the plane that minimises R(w) + C × (the weight of the rows with margin under 1).

The optimum is the hard margin of the rows that it keeps, so the search is over which rows to give
up. It peels the worst rows off hinge fits from several starts, then tries dropping, restoring and
swapping single rows. Every plane met on the way is rescaled to its best length and judged.
"""

from typing import NamedTuple

import numpy as np

from pqsvm.kernels.norms import conjugate
from pqsvm.solvers.batch import (
    GAP,
    INTERCEPT,
    ITERATIONS,
    NORM,
    OBJECTIVE,
    SOLVED,
    STATUS,
    Problems,
    Solutions,
)
from pqsvm.training.starts import balanced
from pqsvm.training.trainers import Machines, Trainer

CLEAR = 1.0 - 1e-6  # a margin of at least this is no violation
START_FACTORS = (1.0, 0.25, 4.0, 0.06, 16.0)  # times C, for the hinge fits that peeling starts from
# The search may solve this many rows in all: that of LEAST_FITS fits, or more on small problems.
ROW_BUDGET, LEAST_FITS = 150_000, 24
FEW_ROWS = 7  # up to here every set of rows is tried
MOVES = 8  # rows tried on each side of a swap
VIOLATOR = 1.0 - 2e-3  # a margin under this is a violation beyond the hinge fit's own tolerance
ON_MARGIN = 1.01  # up to here a kept row may be what holds the plane back
PEEL_GROWTH = 8.0  # of the hinge cost over a whole peeling, by which the rest nears a hard margin
PEEL_HASTE = 1.5  # times an even share of the violators, so that the last rounds have few left
LEAST_GAIN = 1e-5  # of the objective; a smaller one is within the fits' tolerance


class Plane(NamedTuple):
    objective: float
    margins: np.ndarray
    dual: np.ndarray  # for all the machine's rows
    coef: np.ndarray
    report: np.ndarray


class _Search:
    def __init__(self, trainer: Trainer, problem: Problems, C: float, smaller: float) -> None:
        self.trainer, self.problem, self.C, self.smaller = trainer, problem, C, smaller
        self.rows, self.weights, self.signs = problem.rows, problem.weights, problem.targets
        r = float(conjugate(np.array(smaller)))
        self.degree = 1.0 if r == np.inf else r
        n = len(self.rows)
        self.fits_left = max(LEAST_FITS, int(ROW_BUDGET / n / max(1.0, n / 200) ** 0.5))
        self.tried: set[bytes] = set()
        self.steps = 0.0

    def fit(
        self, subsets: list[np.ndarray], cost: float, start: Plane | None
    ) -> list[tuple[Plane, Plane]]:
        """Hinge fits on subsets of the rows. Each comes as solved, and at its best length."""
        positive = self.signs > 0
        subsets = [kept for kept in subsets if (kept & positive).any() and (kept > positive).any()]
        if not subsets:
            return []
        self.trainer.workers.check()
        self.fits_left -= len(subsets)
        owners, places = np.nonzero(subsets)
        starts = np.searchsorted(owners, np.arange(len(subsets) + 1))
        problems = self.problem.select(starts, places, np.zeros(len(subsets), int))
        solutions = Solutions.zeros(problems, 1, self.trainer.n_coefficients)
        if start is not None:
            own = np.where(start.dual * self.signs > 0, start.dual, 0.0)
            solutions.dual[0], solutions.coef[0] = balanced(problems, own[places]), start.coef
            solutions.report[0, :, INTERCEPT] = start.report[INTERCEPT]
        smaller = np.full(len(subsets), self.smaller)
        self.trainer.solve(problems, np.array([cost]), smaller, solutions)
        self.steps += solutions.report[0, :, ITERATIONS].sum()
        return self.planes(problems, solutions, places, cost)

    def planes(
        self, problems: Problems, solutions: Solutions, places: np.ndarray, cost: float
    ) -> list[tuple[Plane, Plane]]:
        smaller, reports = np.full(problems.size, self.smaller), solutions.report[0]
        machines = Machines(self.trainer, problems, solutions, smaller)
        margins = machines.scores(self.trainer.X, self.rows)[:, 0].T * self.signs
        duals = np.zeros(margins.shape)
        duals[problems.owners, places] = solutions.dual[0]
        # An indefinite kernel has no norm, but its penalty is still half of βᵀKβ.
        energies = (duals * (margins * self.signs - reports[:, INTERCEPT, None])).sum(axis=1)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            penalties = 0.5 * reports[:, NORM] ** self.degree
            penalties = np.where(np.isnan(penalties), 0.5 * np.abs(energies), penalties)
            plain = penalties + self.C * ((margins < CLEAR) @ self.weights)
            order = np.argsort(margins, axis=1)
            ranked, lost = np.take_along_axis(margins, order, 1), self.weights[order]
            stretches = (1.0 + 1e-9) / ranked
            totals = penalties[:, None] * stretches**self.degree + self.C * (lost.cumsum(1) - lost)
        totals[~((ranked > 1e-6) & np.isfinite(totals))] = np.inf
        pairs = []
        for k, at in enumerate(totals.argmin(axis=1).tolist()):
            solved = best = Plane(plain[k], margins[k], duals[k], solutions.coef[0, k], reports[k])
            if totals[k, at] < plain[k]:
                t, report = stretches[k, at], reports[k].copy()
                report[INTERCEPT] *= t
                report[NORM] *= t
                best = Plane(totals[k, at], t * margins[k], t * duals[k], t * solved.coef, report)
            pairs.append((solved, best))
        return pairs

    def flat(self, like: Plane) -> Plane:
        """w = 0, giving up the lighter class."""
        side = 1.0 if self.signs @ self.weights >= 0 else -1.0
        report = np.zeros_like(like.report)
        report[INTERCEPT] = side if self.trainer.settings.fit_intercept else 0.0
        margins = report[INTERCEPT] * self.signs
        objective = self.C * self.weights[margins < CLEAR].sum()
        return Plane(objective, margins, 0.0 * like.dual, 0.0 * like.coef, report)

    def peel(self, solved: Plane, best: Plane, cost: float, rounds: int) -> Plane:
        """Give up the worst violators, a share at a time, while the cost of the rest rises."""
        kept = np.ones(len(self.rows), bool)
        for remaining in range(rounds, 0, -1):
            kept |= solved.margins >= CLEAR
            violators = np.flatnonzero(kept & (solved.margins < VIOLATOR))
            if len(violators) == 0 or self.fits_left <= 0:
                break
            count = max(1, round(len(violators) * min(1.0, PEEL_HASTE / remaining)))
            kept[violators[np.argsort(solved.margins[violators])[:count]]] = False
            cost *= PEEL_GROWTH ** (1.0 / rounds)
            if not (fits := self.fit([kept], cost, solved)):
                break
            solved, best = fits[0][0], min(best, fits[0][1], key=_objective)
        return best

    def improve(self, best: Plane) -> Plane:
        """Move to the best neighbouring set of rows until none is better."""
        while self.fits_left > 0:
            kept = best.margins >= CLEAR
            drops = np.flatnonzero(kept & (best.margins < ON_MARGIN))
            drops = drops[np.argsort(-np.abs(best.dual[drops]), kind="stable")][:MOVES].tolist()
            adds = np.flatnonzero(~kept)
            adds = adds[np.argsort(-best.margins[adds])][:MOVES].tolist()
            singles = [[], *([row] for row in drops + adds)]
            singles += [side[:count] for side in (drops, adds) for count in range(2, len(side) + 1)]
            swaps = [[drop, add] for drop in drops for add in adds]
            swaps += [[a, b] for side in (drops, adds) for a in side for b in side if a < b]
            for flips in (singles, swaps):
                found = min(self._flip(best, kept, flips), key=_objective, default=best)
                if found.objective < best.objective * (1 - LEAST_GAIN):
                    break
            else:
                return min(best, found, key=_objective)
            best = found
        return best

    def _flip(self, best: Plane, kept: np.ndarray, flips: list[list[int]]) -> list[Plane]:
        subsets: list[np.ndarray] = []
        for rows in flips:
            subset = kept.copy()
            subset[rows] ^= True
            key = np.packbits(subset).tobytes()
            if key not in self.tried and len(subsets) < self.fits_left and subset.any():
                self.tried.add(key)
                subsets.append(subset)
        return [stretched for _, stretched in self.fit(subsets, self._hard_cost(best), best)]

    def _hard_cost(self, best: Plane) -> float:
        """No multiplier of a better hard margin reaches this cost, so it acts as infinite."""
        return min(2.0 * self.degree * best.objective / self.weights.min(), 1e4 * self.C)

    def run(self, hinge: tuple[Plane, Plane]) -> Plane:
        n, lightest = len(self.rows), self.C * self.weights.min()
        if (hinge[1].margins >= CLEAR).all() and hinge[1].objective <= lightest:
            return hinge[1]  # giving up any row would cost more
        if n <= FEW_ROWS:
            subsets = list((np.arange(1, 2**n)[:, None] >> np.arange(n) & 1).astype(bool))
            ends = [hinge[1], self.flat(hinge[0])]
            fits = self.fit(subsets, self._hard_cost(min(ends, key=_objective)), None)
            return min(ends + [stretched for _, stretched in fits], key=_objective)
        everything = np.ones(n, bool)
        roomy = self.fits_left > 10 * LEAST_FITS
        rounds = 20 if roomy else 8
        ends = [self.flat(hinge[0])]
        for factor in START_FACTORS if roomy else START_FACTORS[:2]:
            starts = [hinge] if factor == 1.0 else self.fit([everything], factor * self.C, hinge[0])
            ends += [self.peel(*start, factor * self.C, rounds) for start in starts]
            ends += [start[1] for start in starts if roomy]
        ends.sort(key=_objective)
        return min((self.improve(end) for end in ends), key=_objective)


def _objective(plane: Plane) -> float:
    return plane.objective


def search_zero_one(
    trainer: Trainer,
    problems: Problems,
    costs: np.ndarray,
    smaller: np.ndarray,
    solutions: Solutions,
) -> None:
    """Replace each hinge solution by the best plane that the search finds."""
    for k in range(problems.size):
        problem, views = problems.run(k, k + 1), solutions.run(problems, k, k + 1)
        for c, C in enumerate(costs.tolist()):
            if C == np.inf:
                continue
            search = _Search(trainer, problem, C, smaller[k])
            hinge = Solutions(*(part[c : c + 1].copy() for part in views))
            best = search.run(search.planes(problem, hinge, np.arange(len(problem.rows)), C)[0])
            views.dual[c], views.coef[c, 0], views.report[c, 0] = best.dual, best.coef, best.report
            report = views.report[c, 0]
            report[OBJECTIVE], report[GAP], report[STATUS] = best.objective, np.nan, SOLVED
            report[ITERATIONS] = hinge.report[0, 0, ITERATIONS] + search.steps
