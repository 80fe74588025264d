// The gradients of many fits to the same dense rows, as two products of matrices in the cache.
#include "rows.h"

#define TILE (LANES > 4 ? 8 : 4) // rows of a product whose sums fit the registers

INLINE void add_tile(const double *left, Size inner, Size left_stride, const double *right,
                     Size stride, int vectors, double *out) {
    Vector tile[TILE][2] = {0};
    for (Size t = 0; t < inner; t++)
        for (int k = 0; k < TILE; k++)
            for (int v = 0; v < vectors; v++)
                tile[k][v] += load(right + t * stride + v * LANES) * left[k * left_stride + t];
    for (int k = 0; k < TILE; k++)
        for (int v = 0; v < vectors; v++)
            add(out + k * stride + v * LANES, tile[k][v]);
}

// out += left right, for TILE rows of `left`. Those of `right` and `out` are `stride` long.
INLINE void add_product(const double *left, Size inner, Size left_stride, const double *right,
                        Size stride, double *out) {
    Size j = 0;
    for (; j + 2 * LANES <= stride; j += 2 * LANES)
        add_tile(left, inner, left_stride, right + j, stride, 2, out + j);
    if (j < stride)
        add_tile(left, inner, left_stride, right + j, stride, 1, out + j);
}

static void transpose_block(const double *block, Size stride, double *columns) {
    for (Size r = 0; r < BLOCK_ROWS; r += LANES)
        for (Size j = 0; j < stride; j += LANES) {
            Vector square[LANES];
            for (int k = 0; k < LANES; k++)
                square[k] = load(block + (r + k) * stride + j);
            transpose(square);
            for (int k = 0; k < LANES; k++)
                store(columns + (j + k) * BLOCK_ROWS + r, square[k]);
        }
}

// For each row b of `coefs`, that row of `sums` += w z (the loss's derivative at z b + offset),
// where z = [x - origin, 0, 1]. Both have padded(fits) rows, and `blocks` has room for two.
EXPORT void path_gradients(const Rows *rows, const double *y, const double *weights,
                           const double *offsets, Derivative *derivative, double parameter,
                           Size fits, const double *coefs, double *marks, double *blocks,
                           double *sums) {
    Size width = rows->width + 2, stride = padded(width), tiles = (fits + TILE - 1) / TILE;
    double *columns = blocks + BLOCK_ROWS * stride;
    for (Size start = 0; start < rows->count; start += BLOCK_ROWS) {
        Size count = smaller(BLOCK_ROWS, rows->count - start);
        pack(rows, start, count, marks, blocks);
        transpose_block(blocks, stride, columns);
        for (Size first = 0; first < fits; first += TILE) {
            _Alignas(LINE) double slopes[TILE * BLOCK_ROWS] = {0};
            fetch_block(rows, start + BLOCK_ROWS, first / TILE, tiles);
            add_product(coefs + first * stride, width, stride, columns, BLOCK_ROWS, slopes);
            for (Size k = 0; k < smaller(TILE, fits - first); k++) {
                double *own = slopes + k * BLOCK_ROWS;
                for (Size r = 0; offsets && r < count; r++)
                    own[r] += offsets[start + r];
                derivative(y + start, own, count, 1, parameter);
                for (Size r = 0; weights && r < count; r++)
                    own[r] *= weights[start + r];
            }
            add_product(slopes, count, BLOCK_ROWS, blocks, stride, sums + first * stride);
        }
    }
}
