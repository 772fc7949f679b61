"""Dask arrays and data frames as lists of row blocks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from pqsvm.runtime.cluster import is_dask


class Block(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray


def _as_array(data: Any) -> Any:
    """A Dask array whose chunks are whole rows, of known number."""
    if not is_dask(data):
        return da.from_array(np.asarray(data))
    array = data if isinstance(data, da.Array) else data.to_dask_array(lengths=True)
    if np.isnan(array.shape[0]):
        array = array.copy().compute_chunk_sizes()
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _checked_block(check: Callable[[Any], np.ndarray], X: Any, y: Any, sample_weight: Any) -> Block:
    return Block(check(X), np.asarray(y), np.asarray(sample_weight, np.float64))


def blocks_of(X: Any, y: Any, sample_weight: Any, check: Callable[[Any], np.ndarray]) -> list[Any]:
    """Delayed `Block`s whose rows have passed `check`. None is empty."""
    X, weights = _as_array(X), 1.0 if sample_weight is None else sample_weight
    if np.isscalar(weights):
        weights = da.full(len(X), weights, chunks=X.chunks[:1])
    columns = []
    for name, column in (("y", _as_array(y)), ("sample_weight", _as_array(weights))):
        if column.shape != (len(X),):
            raise ValueError(f"{name} has shape {column.shape}, but X has {len(X)} rows.")
        columns.append(column.rechunk(X.chunks[:1]).to_delayed())
    parts = zip(X.chunks[0], X.to_delayed().ravel(), *columns, strict=True)
    return [dask.delayed(_checked_block)(check, *arrays) for length, *arrays in parts if length]


def each(function: Callable[..., Any], *lists: list[Any], shared: Any = ()) -> list[Any]:
    """Delay `function(*own, *shared)` for every block."""
    common = dask.delayed(tuple(shared), traverse=False)
    call = dask.delayed(_call)
    return [call(function, common, *own) for own in zip(*lists, strict=True)]


def _call(function: Callable[..., Any], shared: tuple[Any, ...], *own: Any) -> Any:
    return function(*own, *shared)


def kept(tasks: list[Any]) -> list[Any]:
    """Hold the results where they are made. Dask makes them again if a worker is lost."""
    return list(dask.persist(*tasks))


def gathered(tasks: list[Any]) -> list[Any]:
    return list(dask.compute(*tasks))


def combined(combine: Callable[[list[Any]], Any], tasks: list[Any]) -> Any:
    """Reduce in a tree, so that the caller receives one block's worth however many there are."""
    while len(tasks) > 8:
        tasks = [dask.delayed(combine)(tasks[low : low + 8]) for low in range(0, len(tasks), 8)]
    return combine(gathered(tasks))


def map_rows(method: Callable[[Any], np.ndarray], X: Any, sample: Any) -> Any:
    """Apply a fitted estimator's method to each block, lazily. `sample` is one row like X's."""
    example = method(sample)

    def apply(block: Any) -> np.ndarray:
        return method(block) if len(block) else example[:0]

    if isinstance(X, da.Array):
        X = X.rechunk({1: -1})
        lengths, parts = X.chunks[0], X.to_delayed().ravel()
    else:
        lengths, parts = [np.nan] * X.npartitions, X.to_delayed()
    pieces = [
        da.from_delayed(task, (length, *example.shape[1:]), example.dtype)
        for length, task in zip(lengths, each(apply, list(parts)), strict=True)
    ]
    return da.concatenate(pieces)
