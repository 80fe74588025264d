// Sparse rows times dense tables. Unless they are codes, the rows have `starts` and `values`.
#include "rows.h"

#define AHEAD 16 // entries

// products <- S table, for the rows from `first` to `end`. The tables have eight columns.
EXPORT void entries_matmul(const Entries *given, Size first, Size end, const Line *table,
                           Line *products) {
    const Entries entries = *given;
    Size last = entries.starts[end] - 1;
    for (Size i = first; i < end; i++) {
        Line sum = {0};
        for (Size at = entries.starts[i]; at < entries.starts[i + 1]; at++) {
            __builtin_prefetch(table + entries.indices[smaller(at + AHEAD, last)]);
            sum += entries.values[at] * table[entries.indices[at]];
        }
        products[i] = sum;
    }
}

// Adds S' table to the products, for the same rows.
EXPORT void entries_rmatmul(const Entries *given, Size first, Size end, const Line *table,
                            Line *products) {
    const Entries entries = *given;
    Size last = entries.starts[end] - 1;
    for (Size i = first; i < end; i++) {
        Line own = table[i];
        for (Size at = entries.starts[i]; at < entries.starts[i + 1]; at++) {
            __builtin_prefetch(products + entries.indices[smaller(at + AHEAD, last)]);
            products[entries.indices[at]] += entries.values[at] * own;
        }
    }
}

// Adds each row of the table to the rows of `sums` that its codes name.
EXPORT void codes_rmatmul(const Entries *given, Size rows, const double *restrict table, Size width,
                          double *restrict sums) {
    const Entries entries = *given;
    for (Size i = 0; i < rows; i++, table += width)
        for (Size at = i * entries.per_row; at < (i + 1) * entries.per_row; at++)
            for (Size j = 0; j < width; j++)
                sums[entries.indices[at] * width + j] += table[j];
}

// s' T s for each row s, where T is symmetric.
EXPORT void entries_quadratic(const Entries *given, Size rows, const double *table, double *forms) {
    const Entries entries = *given;
    Size width = entries.slots - 1;
    for (Size i = 0; i < rows; i++) {
        Size first = entries.starts[i], end = entries.starts[i + 1];
        const int32_t *columns = entries.indices;
        const double *values = entries.values;
        Size single = first_single(&entries, first, end);
        Four fours = {0};
        double sum = 0;
        for (Size a = first; a < single; a += 4) { // a run of four, against each run up to itself
            for (Size b = first; b <= a; b += 4) {
                const double *corner = table + columns[a] * width + columns[b];
                Four own = {0};
                for (int k = 0; k < 4; k++)
                    own += values[a + k] * *(const Four *)(corner + k * width);
                fours += own * *(const Four *)(values + b) * (b == a ? 0.5 : 1.0);
            }
        }
        for (Size a = single; a < end; a++) {
            const double *row = table + columns[a] * width;
            for (Size b = first; b < single; b += 4)
                fours +=
                    values[a] * *(const Four *)(row + columns[b]) * *(const Four *)(values + b);
            for (Size b = single; b < a; b++)
                sum += values[a] * values[b] * row[columns[b]];
            sum += 0.5 * values[a] * values[a] * row[columns[a]];
        }
        forms[i] = 2 * (sum + fours[0] + fours[1] + fours[2] + fours[3]);
    }
}

// Counts each column's entries that are not 0.
EXPORT void count_entries(const Entries *given, Size rows, int64_t *restrict counts) {
    const Entries entries = *given;
    for (Size at = 0; at < entries.starts[rows]; at++)
        counts[entries.indices[at]] += entries.values[at] != 0;
}
