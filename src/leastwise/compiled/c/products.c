// Cross-products of z = sqrt(w) ([x, y, 1] - origin), in one reading of the rows.
#include "rows.h"

#define TILE 4 // columns that are multiplied at once by two vectors of others

// Columns from i times vectors of columns from j, with the sums kept in registers.
INLINE void add_tile(const double *block, Size count, Size stride, Size i, Size j, int columns,
                     int vectors, double *sums) {
    Vector tile[8][2] = {0};
    for (const double *row = block; row < block + count * stride; row += stride)
        for (int c = 0; c < columns; c++)
            for (int v = 0; v < vectors; v++)
                tile[c][v] += load(row + j + v * LANES) * row[i + c];
    for (int c = 0; c < columns; c++)
        for (int v = 0; v < vectors; v++)
            add(sums + (i + c) * stride + j + v * LANES, tile[c][v]);
}

// The lower triangle of Z'Z for a block. Meanwhile the rows from `coming` are fetched.
static void add_block(const Rows *rows, Size coming, const double *block, Size count,
                      double *sums) {
    Size width = rows->width + 2, stride = padded(width), part = 0;
    Size parts = width * width / (4 * TILE * LANES) + 1;
    for (Size j = 0; j < width; j += 2 * LANES) {
        for (Size i = j; i < width;) {
            if (part < parts)
                fetch_block(rows, coming, part++, parts);
            if (i == j && LANES >= TILE) { // on the diagonal, the second vector is not needed
                add_tile(block, count, stride, i, j, LANES, 1, sums);
                i += LANES;
            } else {
                add_tile(block, count, stride, i, j, TILE, 2, sums);
                i += TILE;
            }
        }
    }
}

// Each entry s of row i adds s z to its slot's sums, and its products with the entries before it to
// `pairs`, with half its square. A dummy's square is its product with the constant, so that is left
// to the caller.
INLINE void add_entries(const Entries *entries, Size i, const double *z, Size width, double *sums,
                        double *pairs) {
    Size first = first_entry(entries, i), end = first_entry(entries, i + 1);
    Size single = first_single(entries, first, end), slots = entries->slots;
    double root = z[width - 1];
    for (Size at = first; at < single; at += 4) { // a run of four, against each run up to itself
        Size slot = slot_of(entries, at);
        Four own = root * *(const Four *)(entries->values + at), weighted = root * own;
        for (Size j = 0; j < width; j += LANES)
            for (int k = 0; k < 4; k++)
                add(sums + (slot + k) * padded(width) + j, load(z + j) * own[k]);
        for (Size other = first; other <= at; other += 4) {
            Four values = *(const Four *)(entries->values + other) * (other == at ? 0.5 : 1.0);
            double *corner = pairs + slot * slots + slot_of(entries, other);
            for (int k = 0; k < 4; k++)
                *(Four *)(corner + k * slots) += weighted[k] * values;
        }
    }
    for (Size at = single; at < end; at++) {
        Size slot = slot_of(entries, at), other = first;
        double value = value_of(entries, at) * root, *row = pairs + slot * slots;
        for (Size j = 0; j < width; j += LANES)
            add(sums + slot * padded(width) + j, load(z + j) * value);
        double weighted = value * root;
        for (; other < single; other += 4)
            *(Four *)(row + slot_of(entries, other)) +=
                weighted * *(const Four *)(entries->values + other);
        for (; other < at; other++)
            row[slot_of(entries, other)] += weighted * value_of(entries, other);
        if (entries->values)
            row[slot] += 0.5 * weighted * entries->values[at];
    }
}

static void end_run(double *running, double *sums, Size cells) {
    for (Size at = 0; at < cells; at += LANES) {
        add(sums + at, load(running + at));
        store(running + at, (Vector){0});
    }
}

// For each group: `sums` has Z'Z and below it S'Z, and `pairs` has S'S, split across its diagonal.
// `running` is as large as `sums`. Without `groups`, all rows are in the first. With them, a row
// waits in its group's block, of those after the first, until that is full.
EXPORT void cross_products(const Rows *rows, const Entries *given, const int32_t *groups,
                           Size group_count, double *marks, double *blocks, int64_t *waiting,
                           double *running, double *sums, double *pairs) {
    const Entries entries = given ? *given : (Entries){0};
    Size width = rows->width + 2, stride = padded(width), slots = entries.slots;
    Size cells = (stride + slots) * stride, block_cells = BLOCK_ROWS * stride;
    for (Size start = 0; start < rows->count; start += BLOCK_ROWS) {
        Size count = smaller(BLOCK_ROWS, rows->count - start), coming = start + BLOCK_ROWS;
        pack(rows, start, count, marks, blocks);
        if (!groups)
            add_block(rows, coming, blocks, count, running);
        for (Size r = 0; (groups || slots) && r < count; r++) {
            Size group = groups ? groups[start + r] : 0;
            double *z = blocks + r * stride, *own = running + group * cells;
            if (slots)
                add_entries(&entries, start + r, z, width, own + stride * stride,
                            pairs + group * slots * slots);
            if (!groups)
                continue;
            if (r % 4 == 0)
                fetch_block(rows, coming, r / 4, BLOCK_ROWS / 4);
            double *block = blocks + (1 + group) * block_cells,
                   *to = block + waiting[group] * stride;
            for (Size j = 0; j < width; j += LANES)
                store(to + j, load(z + j));
            if (++waiting[group] % BLOCK_ROWS == 0) {
                add_block(rows, rows->count, block, BLOCK_ROWS, own);
                waiting[group] = 0;
            }
            if (++waiting[group_count + group] % RUN_ROWS == 0)
                end_run(own, sums + group * cells, cells);
        }
        if (!groups && coming % RUN_ROWS == 0)
            end_run(running, sums, cells);
    }
    for (Size group = 0; groups && group < group_count; group++)
        add_block(rows, rows->count, blocks + (1 + group) * block_cells, waiting[group],
                  running + group * cells);
    end_run(running, sums, group_count * cells);
    for (double *own = sums; own < sums + group_count * cells; own += cells)
        for (Size i = 0; i < width; i++)
            for (Size j = 0; j < i; j++)
                own[j * stride + i] = own[i * stride + j];
}
