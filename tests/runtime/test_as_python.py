"""Compiled functions and their Python forms give the same answers."""

import ctypes
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding
from numpy.testing import assert_allclose

from pqsvm.runtime import blas
from pqsvm.runtime.bits import bits_of, float_of
from pqsvm.runtime.blas import LOWER, cholesky_solve, potrf
from pqsvm.runtime.compiled import entry, inner

FITS = """
import json
import numpy as np
from scipy import sparse
from pqsvm import SVC, LinearSVC

random = np.random.default_rng(0)
y = np.arange(36) % 3
X = random.normal(size=(36, 3)) + np.eye(3)[y]
models = [SVC(kernel=kernel) for kernel in ("rbf", "poly", "laplacian", "linear")]
models += [SVC(kernel="linear", p=3), SVC(kernel="linear", p=1), LinearSVC(penalty="l1")]
objectives = [
    model.set_params(tol=1e-8).fit(form, y).objective_.tolist()
    for model in models
    for form in (X, sparse.csr_array(X))
]
"""


def test_the_solvers_run_as_plain_python_with_bounds_checked():
    run = subprocess.run(
        [
            sys.executable,
            "-W",
            "error::RuntimeWarning",
            "-c",
            FITS + "print(json.dumps(objectives))",
        ],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    exec(FITS, compiled := {})
    assert_allclose(json.loads(run.stdout), compiled["objectives"], rtol=1e-6)


@inner
def solve(matrix, vector):
    info = potrf((LOWER, len(vector), matrix, len(vector), 0))
    cholesky_solve(matrix, len(vector), len(vector), vector)
    return info, bits_of(vector[0]), float_of(bits_of(vector[1]))


@entry
def compiled_solve(matrix, vector):
    return solve(matrix, vector)


@pytest.mark.parametrize("function", [solve, compiled_solve], ids=["python", "compiled"])
@pytest.mark.parametrize(("dtype", "one"), [(np.float64, 0x3FF << 52), (np.float32, 0x7F << 23)])
def test_an_inner_function_can_be_called_from_python(function, dtype, one):
    matrix, vector = np.array([[4, 2], [2, 5]], dtype), np.array([10, 17], dtype)
    assert function(matrix, vector) == (0, one, 3.0)
    assert function(np.array([[1, 2], [2, 1]], dtype), vector)[0] == 2  # not positive definite


@pytest.mark.parametrize("integer", [ctypes.c_int32, ctypes.c_int64])
def test_blas_may_read_integers_of_either_width(integer, monkeypatch):
    seen = []

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(integer), ctypes.c_void_p, ctypes.POINTER(integer))
    def routine(n, x, info):
        seen.append(n[0])
        info[0] = -3

    address = ctypes.cast(routine, ctypes.c_void_p).value
    monkeypatch.setattr(blas, "_address", lambda library, name: address)
    bound = blas.fortran("lapack", integer.__name__)
    assert binding.address_of_symbol(f"pqsvm_d{integer.__name__}") == address
    for function in (bound, entry(lambda arguments: bound(arguments))):
        assert function((-7, np.zeros(1), 0)) == -3
    assert seen == [-7, -7]
