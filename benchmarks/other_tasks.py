"""The cases for regression, the ν machines and one class. See `suites`."""

import itertools
from functools import partial

from sklearn import svm

import pqsvm
from benchmarks.contenders import convex_fits, fitting, grid_search, kernel_fits, selecting
from benchmarks.data import REGRESSION
from benchmarks.suites import EXPONENTS, RAW_AND_SCALED, SIZES

COSTS, NUS = (1, 30), (0.1, 0.5)
EPSILON = 0.1  # scikit-learn's default, on a standardised target


def kernel_regression(sets):
    settings = [("SVR", {"C": C}) for C in COSTS]
    settings += [("NuSVR", {"C": C, "nu": nu}) for C, nu in itertools.product(COSTS, NUS)]
    for sample, (name, own) in itertools.product(sets.samples(REGRESSION, SIZES), settings):
        case = ", ".join([str(sample), *(f"{key}={value}" for key, value in own.items())])
        yield f"kernel {name}", case, *kernel_fits(sets.load(sample), name, **own)


def nu(sets):
    # In the other sets a class is too small for ν = 0.5.
    samples = sets.samples(("spambase", "magic", "satimage", "letter", "fashion20k"), SIZES)
    for sample, name, nu in itertools.product(samples, ("NuSVC", "OneClassSVM"), NUS):
        yield name, f"{sample}, nu={nu}", *kernel_fits(sets.load(sample), name, nu=nu)


def linear_svr(sets):
    for sample, C in itertools.product(sets.samples(REGRESSION, SIZES, RAW_AND_SCALED), COSTS):
        data, judged = sets.load(sample), {"C": C, "epsilon": 0.0}
        ours, peer = (
            fitting(name, partial(module.LinearSVR, C=C), data, judged)
            for name, module in (("pqsvm", pqsvm), ("LIBLINEAR", svm))
        )
        yield "LinearSVR", f"{sample}, C={C}", ours, [peer]


def regression_norms(sets):
    costs = itertools.cycle([1, 30, 30, 1, 1])
    for sample, p in itertools.product(sets.samples(REGRESSION, SIZES), EXPONENTS):
        C = next(costs)
        pair = convex_fits(sets.load(sample), C, p, EPSILON)
        yield "linear regression, other p", f"{sample}, C={C}, p={p}", *pair


def regression_grid(sets):
    for sample in sets.samples(REGRESSION, (300, 1500, 5000)):
        yield "regression grid", str(sample), *selecting(grid_search, sets.load(sample), name="SVR")


SUITES = kernel_regression, nu, linear_svr, regression_norms, regression_grid
