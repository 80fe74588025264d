// Taking the effects of categories out of several columns at once: a vector holds part of one row.
//
// The rows of each group lie together, from its start to the next. M takes out the groups' weighted
// means, and D stands for the dummies of the other levels, which are given by their slots.
#include "rows.h"

#define RUN_ROWS 256

// `values` has a vector for each row, `stride` apart.
INLINE Vector group_mean(const double *values, Size stride, const double *weights, Size count) {
    Vector sum = {0};
    double weight = 0;
    for (Size r = 0; r < count; r++) {
        sum += weight_of(weights, r) * load(values + r * stride);
        weight += weight_of(weights, r);
    }
    return sum * (1 / weight);
}

// work <- M [x, y], in padded rows.
EXPORT void centre_groups(const Rows *given, const int64_t *starts, Size groups, double *work) {
    const Rows rows = *given;
    Size width = rows.width + 1, stride = padded(width), copied = 0;
    for (Size group = 0; group < groups || copied < rows.count; group++) {
        // Copied well ahead: a vector cannot be loaded at once from cells that were just stored.
        Size wanted = group < groups ? starts[group + 1] + RUN_ROWS : rows.count;
        for (wanted = smaller(wanted, rows.count); copied < wanted; copied++) {
            for (Size j = 0; j < rows.width; j++)
                work[copied * stride + j] = cell(&rows, copied, j);
            work[copied * stride + rows.width] = rows.y[copied];
        }
        for (Size j = 0; group < groups && j < width; j += LANES) {
            Size start = starts[group], count = starts[group + 1] - start;
            double *own = work + start * stride + j;
            Vector mean =
                group_mean(own, stride, rows.weights ? rows.weights + start : NULL, count);
            for (Size r = 0; r < count; r++)
                add(own + r * stride, -mean);
        }
    }
}

// r = M (work - D table), which replaces `work`; without it, r = -M D table. `sums` gains D'W r
// and, in the row after the `unknowns`, the sum of w r^2. With groups, the first slot of each row
// is its group's, and is skipped. `scratch` has a line for each row of the longest group, and of a
// run.
EXPORT void sweep(const int32_t *slots, Size rows, Size categories, const int64_t *starts,
                  Size groups, const double *weights, const double *table, Size unknowns,
                  Size width, double *work, double *scratch, double *sums) {
    Size stride = padded(width), first = groups ? 1 : 0;
    // A run of groups at a time, in loops so plain that many look-ups are under way at once.
    for (Size start = 0, low = 0, high = 0, end; start < rows; start = end, low = high) {
        while (high < groups && starts[high] - start < RUN_ROWS)
            high++;
        end = groups ? starts[high] : smaller(start + RUN_ROWS, rows);
        const int32_t *own = slots + start * categories;
        for (Size j = 0, count = end - start; j < width; j += LANES) {
            for (Size r = 0; r < count; r++) {
                Vector values = work ? load(work + (start + r) * stride + j) : (Vector){0};
                for (Size k = first; k < categories; k++)
                    values -= load(table + own[r * categories + k] * stride + j);
                store(scratch + r * LANES, values);
            }
            for (Size group = low; group < high; group++) {
                Size length = starts[group + 1] - starts[group];
                double *values = scratch + (starts[group] - start) * LANES;
                Vector mean =
                    group_mean(values, LANES, weights ? weights + starts[group] : NULL, length);
                for (Size r = 0; r < length; r++)
                    add(values + r * LANES, -mean);
            }
            Vector squares = {0};
            for (Size r = 0; r < count; r++) {
                Vector values = load(scratch + r * LANES);
                Vector weighted = weight_of(weights, start + r) * values;
                squares += weighted * values;
                if (work)
                    store(work + (start + r) * stride + j, values);
                for (Size k = first; k < categories; k++)
                    add(sums + own[r * categories + k] * stride + j, weighted);
            }
            add(sums + unknowns * stride + j, squares);
        }
    }
}
