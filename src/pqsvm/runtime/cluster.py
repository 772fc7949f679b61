"""Notice Dask collections and joblib's Dask back end, without importing Dask."""

import sys
from collections.abc import Callable, Iterable
from typing import Any

import joblib


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def cluster_is_active() -> bool:
    if "distributed" not in sys.modules:
        return False
    return type(joblib.parallel.get_active_backend()[0]).__name__ == "DaskDistributedBackend"


def _run_here(function: Callable[..., Any], *arguments: Any) -> Any:
    with joblib.parallel_config(backend="sequential"):
        return function(*arguments)


def spread(function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> list[Any]:
    """Run each task whole on one of the cluster's workers."""
    return joblib.Parallel(n_jobs=-1)(joblib.delayed(_run_here)(function, *task) for task in tasks)


def cluster_size() -> int:
    return joblib.effective_n_jobs(-1)
