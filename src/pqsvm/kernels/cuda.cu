// The loops of cuda.py that no library has. Points are as in points.py: centred and scaled.
// It is compiled with `real`, the precision, and the constants that `cuda._program` defines.

#define LANE (threadIdx.x % 32)
#define WARP (((long long)blockIdx.x * blockDim.x + threadIdx.x) / 32)

__device__ double warp_sum(double part) {
    for (int step = 16; step; step /= 2) part += __shfl_xor_sync(~0u, part, step);
    return part;
}

// What one column adds to an l1 distance, a squared distance or an inner product.
__device__ real term(int kind, real a, real b) {
    return kind == LAPLACIAN ? fabs(a - b) : kind == RBF ? (a - b) * (a - b) : a * b;
}

// A warp turns a row of X into a point, and finds its measure against the origin.
extern "C" __global__ void read_points(
    long long n, long long d, long long kind, const void* X, long long is_single,
    const long long* rows, const double* centre, double scale, real* points, real* norms
) {
    const long long i = WARP;
    if (i >= n) return;
    double norm = 0;
    for (long long k = LANE, first = rows[i] * d; k < d; k += 32) {
        double entry = is_single ? ((const float*)X)[first + k] : ((const double*)X)[first + k];
        entry = scale * (entry - centre[k]);
        points[i * d + k] = entry;
        norm += kind == LAPLACIAN ? fabs(entry) : entry * entry;
    }
    norm = warp_sum(norm);
    if (LANE == 0) norms[i] = norm;
}

// A warp writes a sparse row among zeros, and finds its measure against the origin.
extern "C" __global__ void unpack(
    long long n, long long kind, const long long* starts, const int* columns, const double* entries,
    const long long* rows, double scale, long long row_step, long long column_step, real* points,
    real* norms
) {
    const long long i = WARP;
    if (i >= n) return;
    double norm = 0;
    for (long long k = starts[rows[i]] + LANE; k < starts[rows[i] + 1]; k += 32) {
        const double entry = scale * entries[k];
        points[i * row_step + columns[k] * column_step] = entry;
        norm += term(kind, entry, 0);
    }
    norm = warp_sum(norm);
    if (LANE == 0) norms[i] = norm;
}

// Distances from differences. A block of 16 x 16 threads makes 64 x 64 of them.
extern "C" __global__ void distances(
    long long n, long long m, long long d, long long kind, const real* a, const real* b, real* out
) {
    __shared__ real near_a[16][65], near_b[16][65];  // an odd width avoids bank conflicts
    const int x = threadIdx.x % 16, y = threadIdx.x / 16, across = (m + 63) / 64;
    const long long top = blockIdx.x / across * 64LL, left = blockIdx.x % across * 64LL;
    real sums[4][4] = {};
    for (long long first = 0; first < d; first += 16) {
        for (int r = y; r < 64; r += 16) {
            near_a[x][r] = first + x < d && top + r < n ? a[(top + r) * d + first + x] : 0;
            near_b[x][r] = first + x < d && left + r < m ? b[(left + r) * d + first + x] : 0;
        }
        __syncthreads();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) {
                    const real p = near_a[k][y + 16 * i], q = near_b[k][x + 16 * j];
                    if (kind == RBF) sums[i][j] += term(RBF, p, q);
                    else sums[i][j] += term(LAPLACIAN, p, q);
                }
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++)
            if (top + y + 16 * i < n && left + x + 16 * j < m)
                out[(top + y + 16 * i) * m + left + x + 16 * j] = sums[i][j];
}

// Distances or inner products of sparse rows with sources that are laid out by column.
// A warp takes one row and 32 sources, and neighbouring warps share those sources in the cache.
extern "C" __global__ void sparse_measures(
    long long n, long long m, long long kind, const long long* starts, const int* columns,
    const double* entries, const long long* rows, double scale, const real* sources,
    const real* norms, real* out
) {
    const long long i = WARP % n, j = WARP / n * 32 + LANE;
    if (j >= m) return;
    real sum = norms[j];
#pragma unroll 4
    for (long long k = starts[rows[i]], end = starts[rows[i] + 1]; k < end; k++) {
        const real b = sources[columns[k] * m + j];
        sum += term(kind, scale * entries[k], b) - term(kind, 0, b);
    }
    out[i * m + j] = sum;
}

// As `from_products` and `from_distances` in formulas.py. A warp turns a row of measures into
// kernel values in place or, given weights, adds their weighted sum to `sums`.
extern "C" __global__ void kernel_values(
    long long n, long long m, long long kind, double coef0, long long degree,
    real* __restrict__ measures, const real* own_norms, const real* __restrict__ norms,
    const real* __restrict__ weights, double* sums
) {
    const long long i = WARP;
    if (i >= n) return;
    const real own = kind == RBF ? own_norms[i] : 0;
    real* line = measures + i * m;
    double sum = 0;
    for (int first = LANE; first < m; first += 128) {
        real batch[4];  // loaded together, so that the memory has several requests to work on
        for (int k = 0; k < 4; k++) batch[k] = first + 32 * k < m ? line[first + 32 * k] : 0;
#pragma unroll
        for (int k = 0; k < 4; k++) {
            const int j = first + 32 * k;
            if (j >= m) break;
            real x = batch[k], value = 1;
            if (kind == LAPLACIAN) value = exp2(-fmax(x, (real)0));
            // No source is far here, so a far row is far from them all.
            else if (kind == RBF) value = own > FAR ? 0 : exp2(fmin(2 * x - (own + norms[j]), (real)0));
            else if (kind == SIGMOID) value = tanh(x + (real)coef0);
            else {
                x += (real)coef0;
                for (int bits = degree; bits; bits /= 2, x *= x) if (bits % 2) value *= x;
            }
            if (weights) sum += value * weights[j];
            else line[j] = value;
        }
    }
    sum = warp_sum(sum);
    if (weights && LANE == 0) sums[i] += sum;
}
