// Moving rows, and renumbering columns.
#include "vectors.h"

#define AHEAD 6 // rows
#define RUN 64  // rows that stay in the cache

// out <- table[order], for rows of `bytes` each. NumPy would wait for each to come in its turn.
EXPORT void gather_rows(const char *table, Size bytes, const int64_t *order, Size count,
                        char *out) {
    for (Size r = 0; r < count; r++) {
        for (Size at = 0; at < bytes + LINE - 8; at += LINE)
            prefetch(table, order[smaller(r + AHEAD, count - 1)] * bytes + at);
        memcpy(out + r * bytes, table + order[r] * bytes, bytes);
    }
}

// Adds each row r of the table, as r + r[0] step, to the row of `sums` that `places` names.
EXPORT void add_rows(const double *table, Size count, Size width, const double *step,
                     const int64_t *places, double *restrict sums) {
    for (Size r = 0; r < count; r++, table += width)
        for (Size j = 0; j < width; j++)
            sums[places[r] * width + j] += table[j] + table[0] * step[j];
}

// Compressed rows of `count` entries each, from arrays that have one entry of every row. Each
// entry's column moves by its shift.
EXPORT void interleave_entries(const int32_t *const *columns, const int32_t *shifts,
                               const double *const *values, Size count, Size rows,
                               int32_t *restrict all_columns, double *restrict all_values) {
    for (Size start = 0; start < rows; start += RUN)
        for (Size k = 0; k < count; k++)
            for (Size i = start; i < smaller(start + RUN, rows); i++) {
                all_columns[i * count + k] = columns[k][i] + shifts[k];
                all_values[i * count + k] = values[k][i];
            }
}

// Sets each code's bit.
EXPORT void mark_codes(const int32_t *codes, Size count, uint64_t *words) {
    for (Size i = 0; i < count; i++)
        words[codes[i] / 64] |= (uint64_t)1 << codes[i] % 64;
}

// Each code becomes its rank, from 1, among the codes whose bits are set; or 0 if its own is not.
// `ranks` counts the bits before each word. Unlike a table of all the codes, these fit the cache.
EXPORT void rank_codes(const int32_t *codes, Size count, const uint64_t *words,
                       const int32_t *ranks, int32_t *out) {
    for (Size i = 0; i < count; i++) {
        uint64_t up_to_own = words[codes[i] / 64] << (63 - codes[i] % 64);
        out[i] = up_to_own >> 63 ? ranks[codes[i] / 64] + __builtin_popcountll(up_to_own) : 0;
    }
}
