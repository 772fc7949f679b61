"""As much of CuPy as pqsvm uses, on the CPU, with NumPy twins of the loops in cuda.cu."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from pqsvm.kernels.formulas import FAR, LAPLACIAN, POLY, RBF, SIGMOID


class Array(np.ndarray):
    def set(self, source):
        self[...] = source

    def get(self, out):
        out[...] = self


def read_points(n, d, kind, X, is_single, rows, centre, scale, points, norms):
    assert X.flags.c_contiguous and X.dtype == (np.float32 if is_single else np.float64)
    points[:] = exact = scale * (X[rows] - centre)
    norms[:] = (np.abs(exact) if kind == LAPLACIAN else exact**2).sum(axis=1)


def distances(n, m, d, kind, a, b, out):
    out[:] = cdist(a, b, "sqeuclidean" if kind == RBF else "cityblock")


def unpack(n, kind, starts, columns, entries, rows, scale, row_step, column_step, points, norms):
    own = sparse.csr_array((entries, columns, starts), (len(starts) - 1, points.size // n))
    own = (scale * own[rows]).tocoo()
    points.flat[own.row * row_step + own.col * column_step] = own.data
    norms[:] = (abs(own) if kind == LAPLACIAN else own**2).sum(axis=1) * (kind in (RBF, LAPLACIAN))


def sparse_measures(n, m, kind, starts, columns, entries, rows, scale, sources, norms, out):
    own = sparse.csr_array((entries, columns, starts), (len(starts) - 1, len(sources)))
    own = scale * own[rows]
    if kind == LAPLACIAN:
        distances(n, m, len(sources), kind, own.toarray(), sources.T, out)
    else:
        out[:] = own @ sources
    if kind == RBF:
        out[:] = (own**2).sum(axis=1)[:, None] - 2 * out + norms


def kernel_values(n, m, kind, coef0, degree, measures, own_norms, norms, weights, sums):
    if kind == RBF:
        own = own_norms[:, None]
        values = np.exp2(np.fmin(2 * measures - (own + norms), 0)) * (own <= FAR)
    elif kind in (POLY, SIGMOID):
        values = (measures + coef0) ** degree if kind == POLY else np.tanh(measures + coef0)
    else:
        values = np.exp2(-measures)
    if weights is None:
        measures[:] = values
    else:
        sums += values @ weights


class Card(nullcontext):
    mem_info = 2**33, 2**33

    def synchronize(self):
        pass


def modules():
    """What to put in `sys.modules`."""

    def function(name):
        return lambda grid, block, arguments: globals()[name](*arguments)

    pool = SimpleNamespace(malloc=None, free_bytes=lambda: 0)
    same = "zeros", "asarray", "ascontiguousarray", "arange", "dot", "add"
    cupy = SimpleNamespace(**{name: getattr(np, name) for name in same})
    cupy.empty = lambda shape, dtype: np.full(shape, np.nan, dtype).view(Array)
    cupy.ascontiguousarray = lambda array: np.ascontiguousarray(array).view(Array)
    cupy.RawModule = lambda code: SimpleNamespace(get_function=function)
    cupy.cuda = SimpleNamespace(Device=Card, MemoryPool=lambda: pool, using_allocator=nullcontext)
    cupyx = SimpleNamespace(empty_pinned=np.empty)
    return {"cupy": cupy, "cupyx": cupyx}
