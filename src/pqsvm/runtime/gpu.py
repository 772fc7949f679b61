"""The GPU, through CuPy: finding it, taking turns on it, and moving arrays to and from it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np

from pqsvm.runtime.extras import require
from pqsvm.runtime.threads import Workers, even_slices

DeviceArray = Any

STAGED_BYTES = 2**25  # cross the bus at once, through page-locked memory
COPIED_BYTES = 2**21  # by one thread at once
BYTE_COST = 0.25  # nanoseconds to copy one on the host
KEPT_BYTES = 2**31  # of freed memory, for the next call: asking the driver for it is slow


class Gpu:
    """The first card that CUDA shows."""

    def __init__(self) -> None:
        self.cupy = cupy = require("cupy", "cuda")
        try:
            self.card = cupy.cuda.Device(0)
            self.card.synchronize()
        except RuntimeError as error:
            raise RuntimeError(
                f'device="cuda" needs an NVIDIA GPU, and CuPy can use none ({error}). '
                'To work without one, call set_params(device="cpu").'
            ) from None
        self.cupyx = require("cupyx", "cuda")
        self.pool, self._lock = cupy.cuda.MemoryPool(), threading.Lock()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One thread at a time works on the card, so its memory does not grow with `n_jobs`."""
        with self._lock, self.card, self.cupy.cuda.using_allocator(self.pool.malloc):
            yield
            if self.pool.free_bytes() > KEPT_BYTES:
                self.pool.free_all_blocks()

    @property
    def free_bytes(self) -> int:
        return self.card.mem_info[0] + self.pool.free_bytes()

    @cached_property
    def _stage(self) -> np.ndarray:
        return self.cupyx.empty_pinned(STAGED_BYTES, np.uint8)

    def _staged(self, array: DeviceArray) -> Iterator[tuple[slice, np.ndarray]]:
        """Bands of a matrix's rows, each with a place on the host that the card can reach."""
        n, d = array.shape
        for band in slices_of(n, STAGED_BYTES // (d * array.itemsize)):
            height = band.stop - band.start
            yield band, self._stage.view(array.dtype)[: height * d].reshape(height, d)

    def send(self, X: np.ndarray, rows: np.ndarray, workers: Workers) -> DeviceArray:
        """X[rows] on the card. One thread alone could not keep the bus busy."""
        sent = self.cupy.empty((len(rows), X.shape[1]), X.dtype)
        for band, stage in self._staged(sent):

            def gather(part: slice, own: np.ndarray = rows[band], out: np.ndarray = stage) -> None:
                np.take(X, own[part], axis=0, out=out[part], mode="clip")  # unbuffered

            workers.map(gather, _parts(stage), BYTE_COST * stage.nbytes)
            sent[band].set(stage)
            self.card.synchronize()
        return sent

    def fetch(self, array: DeviceArray, out: np.ndarray, workers: Workers) -> None:
        """Copy a matrix from the card into `out`, which may be a part of a wider one."""
        for band, stage in self._staged(array):
            array[band].get(out=stage)

            def copy(part: slice, own: np.ndarray = stage, to: np.ndarray = out[band]) -> None:
                to[part] = own[part]

            workers.map(copy, _parts(stage), BYTE_COST * stage.nbytes)


def _parts(stage: np.ndarray) -> list[slice]:
    return even_slices(len(stage), 1 + stage.nbytes // COPIED_BYTES)


def slices_of(n: int, longest: int) -> list[slice]:
    return even_slices(n, -(-n // max(longest, 1)))


@cache
def gpu() -> Gpu:
    return Gpu()
