// Taking the effects of categories out of several columns at once.
//
// The rows of each group lie together, from its start to the next. M takes out the groups' weighted
// means, and D stands for the dummies of the other levels, which are given by their slots.
#include "rows.h"

#define SWEPT_ROWS 256
#define AHEAD 16 // rows

// work <- M [x, y], in padded rows.
EXPORT void centre_groups(const Rows *given, const int64_t *starts, Size groups, double *work) {
    const Rows rows = *given;
    Size stride = padded(rows.width + 1), lines = stride / 8, copied = 0;
    for (Size group = 0; group < groups || copied < rows.count; group++) {
        // Copied well ahead: a vector cannot be loaded at once from cells that were just stored.
        Size wanted = group < groups ? starts[group + 1] + SWEPT_ROWS : rows.count;
        for (wanted = smaller(wanted, rows.count); copied < wanted; copied++) {
            for (Size j = rows.width / 8; j < lines; j++)
                ((Line *)work)[copied * lines + j] = (Line){0};
            for (Size j = 0; j < rows.width; j++)
                work[copied * stride + j] = cell(&rows, copied, j);
            work[copied * stride + rows.width] = rows.y[copied];
        }
        for (Size j = 0; group < groups && j < lines; j++) {
            Line *column = (Line *)work + j, sum = {0};
            double weight = 0;
            for (Size i = starts[group]; i < starts[group + 1]; i++) {
                sum += weight_of(rows.weights, i) * column[i * lines];
                weight += weight_of(rows.weights, i);
            }
            for (Size i = starts[group]; i < starts[group + 1]; i++)
                column[i * lines] -= sum * (1 / weight);
        }
    }
}

// The sweep of the eight columns at which `table`, `work` and `sums` point. A row has `lines`.
INLINE void sweep_line(const int32_t *slots, Size rows, Size categories, const int64_t *starts,
                       Size groups, const double *weights, const Line *table, Size unknowns,
                       Size lines, Line *work, Line *scratch, Line *sums) {
    Size first = groups ? 1 : 0;
    for (Size start = 0, group = 0, end; start < rows; start = end, group++) {
        end = groups ? starts[group + 1] : smaller(start + SWEPT_ROWS, rows);
        Line sum = {0}, squares = {0};
        double weight = 0;
        for (Size i = start; i < end; i++) {
            const int32_t *own = slots + i * categories;
            const int32_t *coming = slots + smaller(i + AHEAD, rows - 1) * categories;
            Line values = work ? work[i * lines] : (Line){0};
            for (Size k = first; k < categories; k++) {
                __builtin_prefetch(table + coming[k] * lines);
                __builtin_prefetch(sums + coming[k] * lines);
                values -= table[own[k] * lines];
            }
            scratch[i - start] = values;
            sum += weight_of(weights, i) * values;
            weight += weight_of(weights, i);
        }
        Line mean = sum * (groups ? 1 / weight : 0);
        for (Size i = start; i < end; i++) {
            Line values = scratch[i - start] - mean, weighted = weight_of(weights, i) * values;
            squares += weighted * values;
            if (work)
                work[i * lines] = values;
            for (Size k = first; k < categories; k++)
                sums[slots[i * categories + k] * lines] += weighted;
        }
        sums[unknowns * lines] += squares;
    }
}

// r = M (work - D table), which replaces `work`; without it, r = -M D table. `sums` gains D'W r
// and, in the row after the `unknowns`, the sum of w r^2. With groups, the first slot of each row
// is its group's, and is skipped. `scratch` has a line for each row of the longest group, and of a
// run.
EXPORT void sweep(const int32_t *slots, Size rows, Size categories, const int64_t *starts,
                  Size groups, const double *weights, const Line *table, Size unknowns, Size width,
                  Line *work, Line *scratch, Line *sums) {
    for (Size j = 0, lines = padded(width) / 8; j < lines; j++)
        sweep_line(slots, rows, categories, starts, groups, weights, table + j, unknowns, lines,
                   work ? work + j : NULL, scratch, sums + j);
}
