// Measuring each column: its sums, and its least and greatest cell.
#include "rows.h"

// Of rows that lie row by row: few enough to stay in the cache for all their columns.
#define SHORT_BLOCK 16

typedef struct {
    Vector sum, squares, least, greatest;
} Measures;

INLINE Measures no_cells(void) {
    Vector infinity = __builtin_inf() + (Vector){0};
    return (Measures){{0}, {0}, infinity, -infinity};
}

// A NaN leaves the ends as they are, and shows in the sums.
INLINE void measure(Measures *found, Vector cells, Vector origin, Vector weights) {
    Vector gaps = cells - origin;
    found->sum += weights * gaps;
    found->squares += weights * gaps * gaps;
    found->least = choose(cells < found->least, cells, found->least);
    found->greatest = choose(cells > found->greatest, cells, found->greatest);
}

// Into one column of the table.
INLINE void record(double *to, Size width, double sum, double squares, double least,
                   double greatest) {
    to[0] += sum, to[width] += squares;
    to[2 * width] = least < to[2 * width] ? least : to[2 * width];
    to[3 * width] = greatest > to[3 * width] ? greatest : to[3 * width];
}

INLINE void measure_across(const Rows *rows, Block block, const double *origin, double *table) {
    Size width = rows->width;
    for (Size j = 0; j < block.across; j += LANES) {
        Measures found = {{0}, {0}, load(table + 2 * width + j), load(table + 3 * width + j)};
        for (Size i = block.start; i < block.start + block.count; i++) {
            const char *at = cell_at(rows, i, j);
            prefetch(at, SHORT_BLOCK * rows->down);
            measure(&found, load_cells(at, rows->cell_size), load(origin + j),
                    weight_of(rows->weights, i) + (Vector){0});
        }
        add(table + j, found.sum), add(table + width + j, found.squares);
        store(table + 2 * width + j, found.least), store(table + 3 * width + j, found.greatest);
    }
}

INLINE void measure_down(const Rows *rows, Block block, const double *origin, double *table) {
    for (Size j = block.across; j < rows->width; j++) {
        Measures found = no_cells();
        Size i = block.start;
        for (; i < block.start + block.down; i += LANES)
            measure(&found, load_cells(cell_at(rows, i, j), rows->cell_size),
                    origin[j] + (Vector){0},
                    rows->weights ? load(rows->weights + i) : 1 + (Vector){0});
        for (int k = 0; block.down && k < LANES; k++)
            record(table + j, rows->width, found.sum[k], found.squares[k], found.least[k],
                   found.greatest[k]);
        found = no_cells();
        for (; i < block.start + block.count; i++) // with the same cell in every lane
            measure(&found, cell(rows, i, j) + (Vector){0}, origin[j] + (Vector){0},
                    weight_of(rows->weights, i) + (Vector){0});
        record(table + j, rows->width, found.sum[0], found.squares[0], found.least[0],
               found.greatest[0]);
    }
}

INLINE void measure_all(Rows rows, Size cell_size, const double *origin, double *table) {
    rows.cell_size = cell_size;
    Size most = lies_by_row(&rows) ? SHORT_BLOCK : RUN_ROWS;
    for (Size start = 0; start < rows.count; start += most) {
        measure_across(&rows, block_at(&rows, start, most), origin, table);
        measure_down(&rows, block_at(&rows, start, most), origin, table);
    }
}

// The table has four rows: the sums of w (x - origin) and of w (x - origin)^2, and the least and
// the greatest x so far.
EXPORT void column_sums(const Rows *rows, const double *origin, double *table) {
    if (rows->cell_size == 8)
        measure_all(*rows, 8, origin, table);
    else
        measure_all(*rows, 4, origin, table);
}

// Two rows: the least and the greatest finite cell of each of the float64 columns that lie apart.
EXPORT void finite_ends(const Rows *rows, double *ends) {
    for (Size j = 0; j < rows->width; j++) {
        const double *column = (const double *)rows->columns[j], infinity = __builtin_inf();
        Vector least = infinity + (Vector){0}, greatest = -least;
        for (Size i = 0; i < rows->count; i += LANES) {
            Vector values = infinity + (Vector){0};
            if (i + LANES <= rows->count)
                values = load(column + i);
            else
                memcpy(&values, column + i, 8 * (rows->count - i));
            values += values - values; // infinity becomes NaN, which fails both comparisons
            least = choose(values < least, values, least);
            greatest = choose(values > greatest, values, greatest);
        }
        for (int k = 1; k < LANES; k++) {
            least[0] = least[k] < least[0] ? least[k] : least[0];
            greatest[0] = greatest[k] > greatest[0] ? greatest[k] : greatest[0];
        }
        ends[j] = least[0], ends[rows->width + j] = greatest[0];
    }
}
