// Copying a few rows to a block in the cache: z = sqrt(w) ([x, y, 1] - origin), row by row.
//
// `marks` has three padded rows: the origin, and the least and the greatest x so far.
#include "rows.h"

typedef struct {
    Vector origin, least, greatest;
    Bits is_column; // false in the lanes past the last column
} Strip;

// A NaN leaves the extent as it is, and shows in whatever is summed from the block.
INLINE void put(Strip *strip, Vector values, double root, double *to) {
    strip->least = choose(values < strip->least, values, strip->least);
    strip->greatest = choose(values > strip->greatest, values, strip->greatest);
    store(to, (Vector)((Bits)((values - strip->origin) * root) & strip->is_column));
}

// The columns from j that one vector holds.
INLINE void pack_strip(const Rows *rows, Size start, Size count, Size j, Size cell_size,
                       const double *roots, double *marks, double *block) {
    Size stride = padded(rows->width + 2), down = rows->down, r = 0;
    Strip strip = {load(marks + j), load(marks + stride + j), load(marks + 2 * stride + j), {0}};
    const char *columns[LANES];
    for (int k = 0; k < LANES; k++) {
        strip.is_column[k] = j + k < rows->width ? -1 : 0;
        columns[k] = cell_at(rows, start, smaller(j + k, rows->width - 1));
    }
    if (lies_by_row(rows)) {
        // A vector may reach into the rows that follow, so the last few are left to the loop below.
        for (Size safe = smaller(count, rows->count - start - LANES); r < safe; r++)
            put(&strip, load_cells(columns[0] + r * down, cell_size), roots[r],
                block + r * stride + j);
    } else if (down == cell_size) {
        for (; r + LANES <= count; r += LANES) {
            Vector square[LANES];
            for (int k = 0; k < LANES; k++)
                square[k] = load_cells(columns[k] + r * down, cell_size);
            transpose(square);
            for (int k = 0; k < LANES; k++)
                put(&strip, square[k], roots[r + k], block + (r + k) * stride + j);
        }
    }
    for (; r < count; r++) {
        Vector values = {0};
        for (int k = 0; k < LANES && j + k < rows->width; k++)
            values[k] = cell(rows, start + r, j + k);
        put(&strip, values, roots[r], block + r * stride + j);
    }
    store(marks + stride + j, strip.least);
    store(marks + 2 * stride + j, strip.greatest);
}

void pack(const Rows *given, Size start, Size count, double *marks, double *block) {
    const Rows rows = *given; // a copy, which stores to the block cannot change
    Size width = rows.width, stride = padded(width + 2);
    double roots[BLOCK_ROWS];
    for (Size r = 0; r < count; r++)
        roots[r] = rows.weights ? __builtin_sqrt(rows.weights[start + r]) : 1.0;
    for (Size j = 0; j < width; j += LANES) {
        if (rows.cell_size == 8)
            pack_strip(&rows, start, count, j, 8, roots, marks, block);
        else
            pack_strip(&rows, start, count, j, 4, roots, marks, block);
    }
    for (Size r = 0; r < count; r++) {
        block[r * stride + width] = rows.y ? (rows.y[start + r] - marks[width]) * roots[r] : 0.0;
        block[r * stride + width + 1] = roots[r];
    }
}

// Prefetch one of the `parts` of the block from `start`. Spread among the arithmetic on the block
// before, this hides the wait for memory.
void fetch_block(const Rows *rows, Size start, Size part, Size parts) {
    if (start >= rows->count || !rows->width)
        return;
    bool by_row = lies_by_row(rows);
    Size runs = by_row ? BLOCK_ROWS : rows->width;
    Size bytes = (by_row ? rows->width : BLOCK_ROWS) * rows->cell_size;
    for (Size run = part * runs / parts, end = (part + 1) * runs / parts; run < end; run++) {
        const char *first = cell_at(rows, start, by_row ? 0 : run);
        for (Size at = 0; at < bytes; at += LINE)
            prefetch(first, (by_row ? run * rows->down : 0) + at);
    }
}

// All the rows, for BLAS to multiply.
EXPORT void pack_rows(const Rows *rows, double *marks, double *block) {
    Size step = lies_by_row(rows) ? 4 : BLOCK_ROWS; // few long rows stream better than many
    for (Size start = 0; start < rows->count; start += step)
        pack(rows, start, smaller(step, rows->count - start), marks,
             block + start * padded(rows->width + 2));
}
