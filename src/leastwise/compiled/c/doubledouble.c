// Sums of products to about 32 digits. A number is the unevaluated sum of two float64s, and the
// exact sum and product are those of Knuth and Dekker.
#include "rows.h"

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF // fusing a product into a sum would lose the very error that we keep
#endif

#define PRECISE_ROWS 16 // between roundings of the low halves

typedef struct {
    double high, low;
} Double;

INLINE Double exact_sum(double a, double b) {
    double sum = a + b, b_part = sum - a;
    return (Double){sum, (a - (sum - b_part)) + (b - b_part)};
}

INLINE Double exact_product(double a, double b) {
    double product = a * b;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return (Double){product, __builtin_fma(a, b, -product)};
#else
    double a_scaled = a * (0x1p27 + 1), a_high = a_scaled - (a_scaled - a), a_low = a - a_high;
    double b_scaled = b * (0x1p27 + 1), b_high = b_scaled - (b_scaled - b), b_low = b - b_high;
    double error = (a_high * b_high - product) + a_high * b_low + a_low * b_high;
    return (Double){product, error + a_low * b_low};
#endif
}

INLINE Double normalised(double high, double low) {
    double sum = high + low;
    return (Double){sum, low - (sum - high)};
}

INLINE Double plus(Double a, Double b) {
    Double highs = exact_sum(a.high, b.high), lows = exact_sum(a.low, b.low);
    Double partial = normalised(highs.high, highs.low + lows.high);
    return normalised(partial.high, partial.low + lows.low);
}

INLINE Double times(Double a, Double b) {
    Double product = exact_product(a.high, b.high);
    return normalised(product.high, product.low + (a.high * b.low + a.low * b.high));
}

// Newton's step r + r (1 - v r^2) / 2, with the next term of its series.
static Double inverse_sqrt(Double value) {
    double root = 1 / __builtin_sqrt(value.high);
    Double near_one = times(value, exact_product(root, root));
    double gap = (1 - near_one.high) - near_one.low;
    return normalised(root, root * gap * (0.5 + 0.375 * gap));
}

// Newton's step r + (v - r^2) / 2r.
INLINE Double precise_sqrt(double value) {
    double root = __builtin_sqrt(value);
    Double square = exact_product(root, root);
    return (Double){root, root > 0 ? ((value - square.high) - square.low) / (2 * root) : 0};
}

// row += factor * other
static void add_multiple(double *restrict high, double *restrict low, Double factor,
                         const double *other_high, const double *other_low, Size count) {
    for (Size j = 0; j < count; j++) {
        Double term = times(factor, (Double){other_high[j], other_low[j]});
        Double sum = plus((Double){high[j], low[j]}, term);
        high[j] = sum.high, low[j] = sum.low;
    }
}

// Column i of a block times the 8 from j, added to their sums. The error of every product and sum
// is gathered in one float64, as in the Dot2 of Ogita, Rump and Oishi.
INLINE void add_dots(const double *z_high, const double *z_low, Size count, Size stride, Size i,
                     Size j, double *restrict high, double *restrict low) {
    double sums[8] = {0}, errors[8] = {0};
    for (Size at = 0; at < count * stride; at += stride) {
        double a = z_high[at + i], a_low = z_low[at + i];
        for (int k = 0; k < 8; k++) {
            double b = z_high[at + j + k], b_low = z_low[at + j + k];
            Double product = exact_product(a, b), sum = exact_sum(sums[k], product.high);
            errors[k] += sum.low + (product.low + (a * b_low + a_low * b));
            sums[k] = sum.high;
        }
    }
    for (int k = 0; k < 8; k++) {
        Double sum = plus((Double){high[k], low[k]}, exact_sum(sums[k], errors[k]));
        high[k] = sum.high, low[k] = sum.low;
    }
}

// A table of high halves, and one of low halves.
typedef struct {
    double *high, *low;
} Halves;

INLINE Double entry_of(const Entries *entries, const double *lows, Size at) {
    return (Double){value_of(entries, at), lows ? lows[at] : 0};
}

// Each entry s of row i adds sqrt(w) s z to its slot's row of `side`, and its products with the
// entries up to itself to both triangles of `pairs`.
INLINE void add_precise_entries(const Entries *entries, const double *lows, Size i, Double root,
                                double weight, Halves z, Size stride, Halves side, Halves pairs) {
    Size first = first_entry(entries, i), end = first_entry(entries, i + 1);
    for (Size at = first; at < end; at++) {
        Size slot = slot_of(entries, at);
        Double value = entry_of(entries, lows, at), weighted = times(value, (Double){weight, 0});
        add_multiple(side.high + slot * stride, side.low + slot * stride, times(value, root),
                     z.high, z.low, stride);
        for (Size other = first; other <= at; other++) {
            Size cell = slot * entries->slots + slot_of(entries, other);
            Size mirror = slot_of(entries, other) * entries->slots + slot;
            Double sum = plus((Double){pairs.high[cell], pairs.low[cell]},
                              times(weighted, entry_of(entries, lows, other)));
            pairs.high[cell] = pairs.high[mirror] = sum.high;
            pairs.low[cell] = pairs.low[mirror] = sum.low;
        }
    }
}

// `sums` gets Z'Z and below it S'Z, and `pairs` gets S'S, for z = sqrt(w) ([1, x, y] - origin) and
// S = sqrt(w) times the entries. `remainders` and `lows`, if not null, are the low halves of x and
// of the entries. `running` is as large as `sums`. Each table has its high halves, and then its
// low ones; all but `pairs` have padded rows.
EXPORT void precise_products(const Rows *rows, const Rows *remainders, const Entries *given,
                             const double *lows, const double *origin, double *block,
                             double *running, double *sums, double *pairs) {
    const Entries entries = given ? *given : (Entries){0};
    Size width = rows->width + 2, stride = padded(width), cells = (width + entries.slots) * stride;
    double *block_low = block + PRECISE_ROWS * stride, *sums_low = sums + cells;
    Halves side = {running + width * stride, running + cells + width * stride};
    for (Size start = 0; start < rows->count; start += PRECISE_ROWS) {
        Size count = smaller(PRECISE_ROWS, rows->count - start);
        for (Size r = 0, i = start; r < count; r++, i++) {
            Double root = precise_sqrt(weight_of(rows->weights, i));
            for (Size j = 0; j < width; j++) {
                bool is_x = 0 < j && j <= rows->width;
                Double z = exact_sum(is_x ? cell(rows, i, j - 1) : j ? rows->y[i] : 1, -origin[j]);
                if (is_x && remainders)
                    z = plus(z, (Double){cell(remainders, i, j - 1), 0});
                if (rows->weights)
                    z = times(z, root);
                block[r * stride + j] = z.high, block_low[r * stride + j] = z.low;
            }
            if (given)
                add_precise_entries(&entries, lows, i, root, weight_of(rows->weights, i),
                                    (Halves){block + r * stride, block_low + r * stride}, stride,
                                    side, (Halves){pairs, pairs + entries.slots * entries.slots});
        }
        for (Size i = 0; i < width; i++)
            for (Size j = 0, at = i * stride; j <= i; j += 8)
                add_dots(block, block_low, count, stride, i, j, running + at + j,
                         running + cells + at + j);
        if ((start + count) % RUN_ROWS == 0 || start + count == rows->count) {
            add_multiple(sums, sums_low, (Double){1, 0}, running, running + cells, cells);
            memset(running, 0, 2 * cells * sizeof *running);
        }
    }
    for (Size i = 0; i < width; i++)
        for (Size j = 0; j < i; j++) {
            sums[j * stride + i] = sums[i * stride + j];
            sums_low[j * stride + i] = sums_low[i * stride + j];
        }
}

// result += left * right. Each is a matrix of high halves, and then one of low halves.
EXPORT void precise_matmul(const double *left, const double *right, Size rows, Size inner,
                           Size columns, double *result) {
    for (Size i = 0; i < rows; i++)
        for (Size k = 0; k < inner; k++)
            add_multiple(result + i * columns, result + (rows + i) * columns,
                         (Double){left[i * inner + k], left[(rows + i) * inner + k]},
                         right + k * columns, right + (inner + k) * columns, columns);
}

// Cholesky's row operations on [G | I], of `size` rows, with each of the pivots from `first` to the
// last but one. Those rows become [R | R^-T]. A pivot that is not positive leaves NaN.
EXPORT void precise_elimination(double *high, double *low, Size size, Size first) {
    for (Size j = first; j < size - 1; j++) {
        // Row j is 0 before column j of G and after column j of I.
        double *row = high + j * 2 * size, *row_low = low + j * 2 * size;
        Double scale = inverse_sqrt((Double){row[j], row_low[j]});
        for (Size k = j; k <= size + j; k++) {
            Double scaled = times(scale, (Double){row[k], row_low[k]});
            row[k] = scaled.high, row_low[k] = scaled.low;
        }
        for (Size i = j + 1; i < size; i++)
            add_multiple(high + i * 2 * size + i, low + i * 2 * size + i,
                         (Double){-row[i], -row_low[i]}, row + i, row_low + i, size + j + 1 - i);
    }
}
