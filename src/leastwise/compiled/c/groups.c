// Sums for each of many small groups of rows, to which each row is added by itself.
#include "rows.h"

#define AHEAD 8 // rows

// Each group's table has the padded rows of the sum of w z z', where z = [1, x, y] - origin. Below
// them is that origin, which is the group's first row. `z` is room for one row.
EXPORT void products_by_group(const Rows *rows, const int32_t *groups, double *z, double *tables) {
    Size width = rows->width + 2, stride = padded(width), cells = (width + 1) * stride;
    for (Size i = 0; i < rows->count; i++) {
        double *sums = tables + groups[i] * cells, *origin = sums + width * stride;
        for (Size at = 0; i + AHEAD < rows->count && at < 8 * cells; at += LINE)
            prefetch(tables + groups[i + AHEAD] * cells, at);
        bool is_first = sums[0] == 0;
        z[0] = 1.0;
        for (Size j = 1; j < width; j++) {
            double value = j <= rows->width ? cell(rows, i, j - 1) : rows->y[i];
            if (is_first)
                origin[j] = value;
            z[j] = value - origin[j];
        }
        double weight = weight_of(rows->weights, i);
        for (Size j = 0; j < width; j += LANES) {
            Vector weighted = load(z + j) * weight;
            for (Size k = j; k < width; k++)
                add(sums + k * stride + j, weighted * z[k]);
        }
    }
}

// For each group and column: the least value, and minus the greatest.
EXPORT void extent_by_group(const Rows *rows, const int32_t *groups, double *ends) {
    for (Size i = 0; i < rows->count; i++) {
        double *own = ends + 2 * rows->width * groups[i];
        for (Size j = 0; j < rows->width; j++, own += 2) {
            double value = cell(rows, i, j);
            own[0] = value < own[0] ? value : own[0];
            own[1] = -value < own[1] ? -value : own[1];
        }
    }
}

// Adds w [1, x - origin] to the row of `sums` that each row's code names.
EXPORT void sums_by_code(const Rows *given, const double *origin, const int32_t *codes,
                         double *restrict sums) {
    const Rows rows = *given;
    for (Size i = 0; i < rows.count; i++) {
        double weight = weight_of(rows.weights, i), *own = sums + codes[i] * (rows.width + 1);
        prefetch(sums, 8 * (rows.width + 1) * codes[smaller(i + AHEAD, rows.count - 1)]);
        own[0] += weight;
        for (Size j = 0; j < rows.width; j++)
            own[j + 1] += weight * (cell(&rows, i, j) - origin[j]);
    }
}

// Adds w z_j [1, x - origin, y - origin] to the row of table j that each row's code names, where z
// has `count` columns that lie one after another. The dense columns of x, and then y, go to the
// places `at` of a row of `width`; the others go to their slots. `x` is room for one row.
EXPORT void products_by_level(const Rows *given, const Entries *sparse, const double *origin,
                              const int32_t *at, const double *z, Size count, const int32_t *codes,
                              Size levels, Size width, double *restrict x, double *restrict sums) {
    const Rows rows = *given;
    const Entries entries = sparse ? *sparse : (Entries){0};
    Size dense = rows.width + (rows.y != NULL);
    for (Size i = 0; i < rows.count; i++) {
        for (Size k = 0; k < dense; k++)
            x[k] = (k < rows.width ? cell(&rows, i, k) : rows.y[i]) - origin[k];
        Size coming = codes[smaller(i + AHEAD, rows.count - 1)];
        for (Size j = 0; j < count; j++) {
            double weight = weight_of(rows.weights, i) * z[j * rows.count + i];
            double *own = sums + (j * levels + codes[i]) * width;
            prefetch(sums, 8 * (j * levels + coming) * width);
            own[0] += weight;
            for (Size k = 0; k < dense; k++)
                own[at[k]] += weight * x[k];
            for (Size k = first_entry(&entries, i); k < first_entry(&entries, i + 1); k++)
                if (slot_of(&entries, k))
                    own[slot_of(&entries, k)] += weight * value_of(&entries, k);
        }
    }
}
