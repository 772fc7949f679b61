"""Choose where a batch takes its kernel values from, and which problems are solved in one piece.

Times are in nanoseconds, estimated from sizes and never from a clock. A choice changes how long a
fit takes, and not what it must reach. `docs/kernel-solver.md` describes the routes.
"""

import numpy as np

from pqsvm.kernels.formulas import LAPLACIAN, RBF, Formula
from pqsvm.kernels.gram import MIRROR_COST, Gram
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Problems, Settings
from pqsvm.solvers.kernel.paths import LEAST_ROUGH_ROWS
from pqsvm.solvers.kernel.small import LEAST_ROUGH_TARGET
from pqsvm.solvers.kernel.smo import MOST_VARIABLES

FETCH_COST = 1.0  # to pick one value from a stored matrix
PACK_COST = 1.3  # to read one entry of X into a panel
ROW_SETUP, STORE_SETUP = 150.0, 5e4  # to begin making one row, and to begin a whole matrix
# SMO takes about a step for each row, and asks for this share of the rows. A step has a cost for
# each variable; it and a solve each have one for setting up.
USUAL_SHARE, STEP_COST, STEP_SETUP, SOLVE_SETUP = 0.3, 0.3, 300.0, 2e3
COSTLY = 1.0  # a value that takes longer than this is better stored than made again
PACKED_SHARE = 1 / 6  # of the budget, for the packed rows of one problem
CACHE_SHARE = 0.75  # of the budget, for kernel rows
# A lone machine is solved whole, on one thread, up to this many rows and this long for its kernel
# values. Beyond them, threads repay the waste of working sets.
LARGEST_LONE, LONGEST_LONE = 3000, 2e6
LARGEST_AMONG_SEVERAL = 4000  # rows; several machines keep the threads busy by going side by side
LARGEST_OWN_BLOCK = 1500  # rows, for a kernel that cannot be made a row at a time
LEAST_ROUGH_PATH = 1000  # rows; along a path of C rows are made once, but audits come at each C
# Rounding and audits are repaid from this many rows × columns, counting SMO as so many columns.
ROUGH_SETUP, STEP_COLUMNS = 25_000, 30
LEAST_WHOLE = 256  # rows that are solved whole however small the budget
# With kernel values of at most 1, and C and `tol` within these, a solve keeps near its estimate.
# So does any problem this small, unless C is beyond the last figure.
TAME_COST, TAME_TOL, TAME_ROWS, WILD_COST = 100.0, 1e-3, 500, 1e3


def is_costly(gram: Gram) -> bool:
    return gram.matrix is None and gram.value_cost > COSTLY


def has_single_rows(gram: Gram, n: int) -> bool:
    """Whether the rows of a problem this large can be made one at a time."""
    if gram.matrix is not None or gram.is_narrow:
        return True
    packed = min(n, MOST_VARIABLES) * gram.n_columns
    return gram.points is not None and packed <= PACKED_SHARE * gram.budget


def may_be_rough(gram: Gram, longest: int, costs: np.ndarray, settings: Settings) -> bool:
    """Whether float32 could gain. A hard margin, or a solve that is cut short, has no audit."""
    least = max(LEAST_ROUGH_ROWS, ROUGH_SETUP / (gram.n_columns + STEP_COLUMNS))
    if longest < (LEAST_ROUGH_PATH if len(costs) > 2 else least) or gram.is_sigmoid:
        return False
    return settings.tol > 1.5 * LEAST_ROUGH_TARGET and settings.max_iter < 0 and costs[0] < np.inf


def usual_support(lengths: np.ndarray) -> np.ndarray:
    """How many of a problem's rows SMO usually asks for. Support vectors thin out with size."""
    return np.minimum(lengths, 9.0 * np.sqrt(lengths))


def cheapest_supply(
    exact: Gram, allows_rough: bool, lengths: np.ndarray, n_costs: int, workers: Workers
) -> Gram:
    """Compute rows on demand, or store the matrix, roughly or exactly: whichever is quickest."""
    rough = exact.rough(workers) if allows_rough else None
    direct, n, d = rough or exact, exact.n_rows, exact.n_columns
    if exact.matrix is not None or len(lengths) * n_costs == 1:
        return direct
    support = usual_support(lengths) if has_single_rows(exact, lengths.max()) else 0.5 * lengths
    asked, audits = float(support @ lengths), 0.0
    if rough is not None:
        each = 0.5 * exact.value_cost * float(support @ support) + PACK_COST * d * support.sum()
        audits = n_costs * each
    packing = (ROW_SETUP + PACK_COST * d / (4 if rough else 1)) * int(lengths.sum())
    times: dict[Gram | None, float] = {None: 1.3 * asked * direct.value_cost + packing + audits}
    for gram, rest in ((exact, 0.0), (rough, audits)):
        if gram is not None and gram.fits:
            value = gram.value_cost + MIRROR_COST * np.dtype(gram.dtype).itemsize / 4
            times[gram] = STORE_SETUP + 0.5 * n * n * value + FETCH_COST * asked + rest
    best = min(times, key=times.__getitem__)
    if best is not None:
        best.store_anyway(workers)
    return best or direct


def are_whole(gram: Gram, problems: Problems, n_costs: int) -> np.ndarray:
    """Which problems are solved in one piece."""
    lengths = problems.lengths
    longest = int(lengths.max())
    limit = (
        longest if longest <= LEAST_WHOLE else _largest_whole(gram, longest, problems.size, n_costs)
    )
    if longest <= limit or not has_single_rows(gram, longest):
        return lengths <= limit
    # A rare class leaves few support vectors, and so few steps, however large the other is.
    up = np.add.reduceat(problems.high > 0, problems.starts[:-1], dtype=np.int64)
    down = np.add.reduceat(problems.low < 0, problems.starts[:-1], dtype=np.int64)
    rarer = np.where(problems.total == 0, np.minimum(up, down), lengths)
    return (lengths <= limit) | ((2 * rarer * lengths <= limit**2) & (lengths <= MOST_VARIABLES))


def _largest_whole(gram: Gram, longest: int, n_problems: int, n_costs: int) -> float:
    if not has_single_rows(gram, longest):
        return min(LARGEST_OWN_BLOCK, max(LEAST_WHOLE, (0.4 * gram.budget) ** 0.5))
    cached = (CACHE_SHARE * gram.budget * 8 / np.dtype(gram.dtype).itemsize) ** 0.5
    if n_problems * n_costs == 1 and gram.matrix is None:
        limit = min(LARGEST_LONE, (LONGEST_LONE / (0.4 * gram.value_cost)) ** 0.5)
    elif n_costs > 2 or gram.matrix is not None:
        limit = min(max(cached, LARGEST_AMONG_SEVERAL), MOST_VARIABLES)
    else:
        limit = LARGEST_AMONG_SEVERAL
    # Costly rows must not be made again and again for want of room.
    return min(limit, max(LEAST_WHOLE, cached)) if is_costly(gram) else limit


def efforts(gram: Gram, lengths: np.ndarray, n_solves: int) -> np.ndarray:
    """The usual time for each problem."""
    for_each_pair = STEP_COST * n_solves + (gram.matrix is None) * USUAL_SHARE * gram.value_cost
    return lengths * (for_each_pair * lengths + STEP_SETUP * n_solves) + SOLVE_SETUP * n_solves


def may_run_long(gram: Gram, problems: Problems, longest: int, C: float, tol: float) -> bool:
    """Whether ill-conditioning could make a solve take far longer than its size suggests."""
    if longest <= TAME_ROWS:
        return tol < TAME_TOL or C > WILD_COST
    is_bounded = isinstance(gram.kernel, Formula) and gram.kernel.kind in (RBF, LAPLACIAN)
    cost = C * max(problems.high.max(), -problems.low.min())
    # A fixed mass can stand for any C.
    return not is_bounded or cost > TAME_COST or tol < TAME_TOL or bool(problems.mass.any())
