"""Dask arrays and data frames as lists of row blocks."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from pqsvm.runtime.cluster import is_dask


class Block(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray


def _pinned(inputs: list[Any]) -> list[list[Delayed] | None]:
    """Compute, in one graph, the blocks of each input whose length is not known yet.

    A shuffle orders its rows anew each time that it runs, so X and y must come from the same run.
    Optimising each input's graph alone would give each a shuffle of its own.
    """
    is_open = [is_dask(own) and not _has_known_length(own) for own in inputs]
    wholes = (own for own, flag in zip(inputs, is_open, strict=True) if flag)
    parts = iter(dask.persist(*map(_row_blocks, wholes)))
    return [next(parts) if flag else None for flag in is_open]


def _as_array(data: Any, blocks: list[Delayed] | None) -> da.Array:
    """A Dask array whose chunks are whole rows, of known number."""
    if blocks is not None:
        forms = zip(blocks, gathered(each(_form, blocks)), strict=True)
        return da.concatenate([da.from_delayed(block, *form) for block, form in forms])
    array = data if is_dask(data) else da.from_array(np.asarray(data))
    return array.rechunk({1: -1}) if array.ndim == 2 else array


def _has_known_length(data: Any) -> bool:
    return isinstance(data, da.Array) and not np.isnan(data.shape[0])


def _row_blocks(data: Any) -> list[Delayed]:
    if not isinstance(data, da.Array):
        return each(np.asarray, data.to_delayed(optimize_graph=False))
    data = data.rechunk({1: -1}) if data.ndim == 2 else data
    return list(data.to_delayed(optimize_graph=False).ravel())


def _form(block: np.ndarray) -> tuple[tuple[int, ...], np.dtype]:
    return block.shape, block.dtype


def _checked_block(check: Callable[[Any], np.ndarray], X: Any, y: Any, sample_weight: Any) -> Block:
    return Block(check(X), np.asarray(y), np.asarray(sample_weight, np.float64))


def blocks_of(
    X: Any, y: Any, sample_weight: Any, check: Callable[[Any], np.ndarray]
) -> list[Delayed]:
    """Delayed `Block`s whose rows have passed `check`. None is empty."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    inputs = [X, y, 1.0 if sample_weight is None else sample_weight]
    pinned = _pinned(inputs)
    X, y, weights = map(_as_array, inputs, pinned)
    if weights.ndim == 0:
        weights = da.full(len(X), inputs[2], chunks=X.chunks[:1])
    columns = []
    for name, column in (("y", y), ("sample_weight", weights)):
        if column.shape != (len(X),):
            raise ValueError(f"{name} has shape {column.shape}, but X has {len(X)} rows.")
        columns.append(column.rechunk(X.chunks[:1]).to_delayed())
    parts = zip(X.chunks[0], X.to_delayed().ravel(), *columns, strict=True)
    blocks = [dask.delayed(_checked_block)(check, *arrays) for length, *arrays in parts if length]
    # A cluster drops the pinned blocks once nothing that it knows of needs them.
    return kept(blocks) if any(pinned) else blocks


def each(
    function: Callable[..., Any], *lists: list[Any], shared: Iterable[Any] = ()
) -> list[Delayed]:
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
