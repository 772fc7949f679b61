"""A rough forecast of how long an exact kernel fit of many rows will take."""

from time import perf_counter

import numpy as np
from sklearn.model_selection import ParameterGrid

from pqsvm.study.examples import Examples
from pqsvm.study.fitting import fit_setting
from pqsvm.study.folds import LARGE, sample_rows
from pqsvm.study.space import Space


def kernel_fit_seconds(examples: Examples, space: Space) -> float | None:
    """Extrapolate from two small samples. None if the fit is small, linear or approximate."""
    if len(examples) <= 2 * LARGE or space.landmarks or set(space.kernel) == {"linear"}:
        return None
    # The first fit only loads or compiles the solver.
    samples = [examples.take(sample_rows(examples, n, space.seed)) for n in (200, 1000, 2000)]
    grids = [grid for grid in space.grids(samples[-1]) if grid["svm__kernel"] != ["linear"]]
    middle = {name: [values[len(values) // 2]] for name, values in grids[0].items()}
    seconds = []
    for sample in samples:
        start = perf_counter()
        try:
            fit_setting(sample, space, ParameterGrid(middle)[0])
        except ValueError:
            return None
        seconds.append(perf_counter() - start)
    # Fixed costs hide the growth on samples this small, so it is held to what is usual.
    power = np.clip(np.log2(seconds[2] / seconds[1]), 1.3, 2.0)
    return float(seconds[2] * (len(examples) / len(samples[2])) ** power)
