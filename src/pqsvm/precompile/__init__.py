"""Compile every signature of every solver, by running small fits that reach them all."""

import warnings
from pathlib import Path

import joblib
import numba

from pqsvm.precompile.workloads import WORKLOADS
from pqsvm.runtime import code_cache


def run_workloads(step: int = 1) -> dict[str, Path | None]:
    """Run them in this process, forwards or backwards. Returns the files of code, by name."""
    with warnings.catch_warnings(action="ignore"):  # the fits are cut short
        for workload in WORKLOADS[::step]:
            workload()
    return code_cache.files_in_use


def compile_everything() -> list[Path]:
    """Return the files that hold the code."""
    if numba.config.DISABLE_JIT:
        raise ValueError("Nothing can be compiled while NUMBA_DISABLE_JIT is set.")
    # Numba compiles on one thread. Two processes start from opposite ends, and so on different
    # solvers, and each soon finds that the other has done the rest.
    steps = [1, -1][: joblib.cpu_count()]
    code_cache.announce("Compiling what this computer lacks, which can take a minute or two.")
    files = joblib.Parallel(len(steps))(joblib.delayed(run_workloads)(step) for step in steps)[0]
    if None in files.values():
        raise OSError(
            "The compiled code could not be saved. "
            "Set NUMBA_CACHE_DIR to a folder that can be written and has room."
        )
    return sorted(files.values())
