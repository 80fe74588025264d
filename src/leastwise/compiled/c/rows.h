// The rows that the loops read, where they lie in the caller's memory.
#pragma once

#include "vectors.h"

#define BLOCK_ROWS 64 // copied at a time, to a block that stays in the cache
// Sums start again from 0 after this many rows, so that rounding errors do not pile up.
#define RUN_ROWS (16 * BLOCK_ROWS)

// Dense columns of float64 or float32, the response and the weights. Steps are in bytes.
typedef struct {
    const char *cells;
    const char *const *columns; // if not null, where each column starts
    Size count, width, down, across, cell_size;
    const double *y, *weights; // either may be null
} Rows;

// The other columns: compressed sparse rows or, without `starts` and `values`, codes of dummies.
// An entry's slot is 1 + its column. Slot 0 takes the baselines, so that they need no branch.
typedef struct {
    const int64_t *starts;
    const int32_t *indices;
    const double *values;
    Size per_row, slots;
} Entries;

// Overwrites the scores, rows x outputs, with the loss's derivatives.
typedef void Derivative(const double *y, double *scores, Size rows, Size outputs, double parameter);

INLINE const char *cell_at(const Rows *rows, Size i, Size j) {
    return (rows->columns ? rows->columns[j] : rows->cells + j * rows->across) + i * rows->down;
}

INLINE double cell(const Rows *rows, Size i, Size j) {
    const void *at = cell_at(rows, i, j);
    return rows->cell_size == 8 ? *(const double *)at : (double)*(const float *)at;
}

INLINE Vector load_cells(const char *at, Size cell_size) {
    if (cell_size == 8)
        return load(at);
    Singles values;
    memcpy(&values, at, sizeof values);
    return __builtin_convertvector(values, Vector);
}

INLINE bool lies_by_row(const Rows *rows) {
    return !rows->columns && rows->across == rows->cell_size && rows->down > rows->cell_size;
}

// Some rows to be read where they lie. The first `across` columns come as vectors along each row.
// The others are read one by one, and their first `down` rows come as vectors.
typedef struct {
    Size start, count, across, down;
} Block;

INLINE Block block_at(const Rows *rows, Size start, Size most) {
    Size count = smaller(most, rows->count - start), width = rows->width;
    return (Block){start, count, lies_by_row(rows) ? width - width % LANES : 0,
                   rows->down == rows->cell_size ? count - count % LANES : 0};
}

INLINE double weight_of(const double *weights, Size i) {
    return weights ? weights[i] : 1.0;
}

INLINE Size first_entry(const Entries *entries, Size i) {
    return entries->starts ? entries->starts[i] : i * entries->per_row;
}

INLINE Size slot_of(const Entries *entries, Size at) {
    return entries->indices[at] + (entries->values != NULL);
}

INLINE double value_of(const Entries *entries, Size at) {
    return entries->values ? entries->values[at] : 1.0;
}

// A cubic spline's entries are four in consecutive columns, and make one vector. This is the first
// entry of a row that comes after all such runs.
INLINE Size first_single(const Entries *entries, Size at, Size end) {
    const int32_t *columns = entries->indices;
    while (entries->values && at + 4 <= end && columns[at + 1] == columns[at] + 1 &&
           columns[at + 2] == columns[at] + 2 && columns[at + 3] == columns[at] + 3)
        at += 4;
    return at;
}

void pack(const Rows *rows, Size start, Size count, double *marks, double *block);
void fetch_block(const Rows *rows, Size start, Size part, Size parts);
