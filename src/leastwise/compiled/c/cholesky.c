// The factor U'D U of a sparse symmetric matrix, and its inverse at the same entries.
//
// The upper triangle is stored by rows. The first `head` rows are sparse, with rising columns that
// start at the diagonal. The square of the others, the tail, follows them in full, and is left to
// BLAS.
#include "vectors.h"
#include <stdlib.h>

#define DENSE_SHARE 6 // a row that has one in so many of the later columns starts the tail

typedef struct {
    int64_t *starts;
    int32_t *columns;
    Size head, size;
} Pattern;

static int by_value(const void *left, const void *right) {
    return *(const int32_t *)left - *(const int32_t *)right;
}

// Where column 0 of a row of the tail would be.
INLINE Size tail_row(const Pattern *pattern, Size row) {
    Size head = pattern->head;
    return pattern->starts[head] + (row - head) * (pattern->size - head) - head;
}

// The first place from `at` whose column is not below this one. As a rule it is `at` itself.
INLINE Size search(const int32_t *columns, Size at, Size end, int32_t column) {
    if (at == end || columns[at] >= column)
        return at;
    while (end - at > 1) {
        Size middle = (at + end) / 2;
        if (columns[middle] < column)
            at = middle;
        else
            end = middle;
    }
    return end;
}

// Copies the `given` rows to `filled`, with the entries that elimination adds: a row takes over
// those of each earlier row whose first entry off the diagonal is in its column. Returns the rows
// before the tail, at least `fewest`; or -1 if there is no room. `work` is 3 x size cells of -1.
EXPORT Size fill_pattern(const Pattern *given, Size fewest, Size room, int32_t *work,
                         Pattern *filled) {
    Size size = given->size, end = 0;
    int32_t *seen_in = work, *child = work + size, *sibling = work + 2 * size;
    int32_t *columns = filled->columns;
    filled->starts[0] = 0;
    for (Size row = 0; row < size; row++) {
        Size start = end;
        if (start + size - row > room)
            return -1;
        for (Size at = given->starts[row]; at < given->starts[row + 1]; at++)
            seen_in[columns[end++] = given->columns[at]] = (int32_t)row;
        Size own = end;
        for (Size earlier = child[row]; earlier >= 0; earlier = sibling[earlier])
            for (Size at = filled->starts[earlier] + 1; at < filled->starts[earlier + 1]; at++)
                if (seen_in[columns[at]] != row)
                    seen_in[columns[end++] = columns[at]] = (int32_t)row;
        if (row >= fewest && DENSE_SHARE * (end - start) >= size - row)
            return row;
        if (end > own)
            qsort(columns + start, (size_t)(end - start), sizeof *columns, by_value);
        filled->starts[row + 1] = end;
        if (end - start > 1) {
            sibling[row] = child[columns[start + 1]];
            child[columns[start + 1]] = (int32_t)row;
        }
    }
    return size;
}

// Where each entry is stored, or -1 if it is not. No row may lie beyond its column.
EXPORT void find_entries(const Pattern *pattern, const int32_t *rows, const int32_t *columns,
                         Size count, int64_t *places) {
    for (Size i = 0; i < count; i++) {
        if (rows[i] >= pattern->head) {
            places[i] = tail_row(pattern, rows[i]) + columns[i];
            continue;
        }
        Size end = pattern->starts[rows[i] + 1];
        Size at = search(pattern->columns, pattern->starts[rows[i]], end, columns[i]);
        places[i] = at < end && pattern->columns[at] == columns[i] ? at : -1;
    }
}

// Each row of the head becomes its pivot and its row of U, and the tail its Schur complement.
EXPORT void eliminate_head(const Pattern *given, double *values) {
    const Pattern pattern = *given;
    const int32_t *columns = pattern.columns;
    for (Size row = 0; row < pattern.head; row++) {
        Size start = pattern.starts[row], end = pattern.starts[row + 1];
        for (Size a = start + 1; a < end; a++) {
            double factor = values[a] / values[start];
            if (columns[a] >= pattern.head) {
                Size target = tail_row(&pattern, columns[a]);
                for (Size b = a; b < end; b++)
                    values[target + columns[b]] -= factor * values[b];
            } else {
                Size at = pattern.starts[columns[a]], last = pattern.starts[columns[a] + 1];
                for (Size b = a; b < end; b++, at++) {
                    at = search(columns, at, last, columns[b]);
                    values[at] -= factor * values[b];
                }
            }
            values[a] = factor;
        }
    }
}

INLINE void take_multiple(double *restrict row, double factor, const double *restrict other,
                          Size width) {
    for (Size j = 0; j < width; j++)
        row[j] -= factor * other[j];
}

// table <- inv(U') table, as far as the head goes.
EXPORT void solve_forward(const Pattern *pattern, const double *values, double *table, Size width) {
    for (Size row = 0; row < pattern->head; row++)
        for (Size a = pattern->starts[row] + 1; a < pattern->starts[row + 1]; a++)
            take_multiple(table + pattern->columns[a] * width, values[a], table + row * width,
                          width);
}

// The head's rows of inv(D U) table, given the tail's.
EXPORT void solve_back(const Pattern *pattern, const double *values, double *table, Size width) {
    for (Size row = pattern->head - 1; row >= 0; row--) {
        double *own = table + row * width, scale = 1 / values[pattern->starts[row]];
        for (Size j = 0; j < width; j++)
            own[j] *= scale;
        for (Size a = pattern->starts[row] + 1; a < pattern->starts[row + 1]; a++)
            take_multiple(own, values[a], table + pattern->columns[a] * width, width);
    }
}

// Takahashi's rule, S = inv(D) - (U - I) S, from the last row up. `inverse` comes with the tail's
// entries, and zeros before them.
EXPORT void invert_head(const Pattern *given, const double *restrict values,
                        double *restrict inverse) {
    const Pattern pattern = *given;
    const int32_t *columns = pattern.columns;
    for (Size row = pattern.head - 1; row >= 0; row--) {
        Size start = pattern.starts[row], end = pattern.starts[row + 1];
        double diagonal = 1 / values[start];
        for (Size a = start + 1; a < end; a++) {
            bool is_in_tail = columns[a] >= pattern.head;
            Size at = is_in_tail ? tail_row(&pattern, columns[a]) : pattern.starts[columns[a]];
            double sum = values[a] * inverse[is_in_tail ? at + columns[a] : at];
            for (Size b = a + 1; b < end; b++) {
                if (!is_in_tail)
                    at = search(columns, at + 1, pattern.starts[columns[a] + 1], columns[b]);
                double entry = inverse[is_in_tail ? at + columns[b] : at];
                sum += values[b] * entry;
                inverse[b] -= values[a] * entry;
            }
            inverse[a] -= sum;
            diagonal -= values[a] * inverse[a];
        }
        inverse[start] = diagonal;
    }
}
