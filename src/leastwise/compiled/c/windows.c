// Least squares on windows of consecutive rows. Each routine is compiled twice: for float64, and
// with `precise` for double-double, on whole vectors.
#include "rows.h"

#ifdef __clang__
#pragma STDC FP_CONTRACT OFF // see doubledouble.c
#endif

#define RUN 128 // rows that are summed in float64 before they join a precise total
#define ZERO ((Vector){0})

typedef struct {
    Vector high, low; // only `precise` work has a low half
} Pair;

// Window i has the rows from starts[i] to before ends[i]. In a table of sums, z = [1, x, y] -
// origin.
typedef struct {
    const int64_t *starts, *ends;
    const double *origin;  // if null, a window is measured from one of its own rows
    const double *earlier; // null, or sums that every window has too: [high, low] x z x z
    double *estimates, *errors, *amplification; // windows x terms, twice; and windows
    Size count, earlier_rows, first;            // the first term is 1 if there is no intercept
    double rank_tolerance;
} Windows;

INLINE Pair exact_sum(Vector a, Vector b) {
    Vector sum = a + b, b_part = sum - a;
    return (Pair){sum, (a - (sum - b_part)) + (b - b_part)};
}

INLINE Pair exact_product(Vector a, Vector b) {
    Vector product = a * b, error = ZERO;
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    for (int k = 0; k < LANES; k++)
        error[k] = __builtin_fma(a[k], b[k], -product[k]);
#else
    Vector a_scaled = a * (0x1p27 + 1), a_high = a_scaled - (a_scaled - a), a_low = a - a_high;
    Vector b_scaled = b * (0x1p27 + 1), b_high = b_scaled - (b_scaled - b), b_low = b - b_high;
    error = (a_high * b_high - product) + a_high * b_low + a_low * b_high + a_low * b_low;
#endif
    return (Pair){product, error};
}

INLINE Pair normalised(Vector high, Vector low) {
    Vector sum = high + low;
    return (Pair){sum, low - (sum - high)};
}

INLINE Pair pair(Vector high) {
    return (Pair){high, ZERO};
}

INLINE Pair negated(Pair a) {
    return (Pair){-a.high, -a.low};
}

INLINE Pair plus(Pair a, Pair b, bool precise) {
    if (!precise)
        return pair(a.high + b.high);
    Pair highs = exact_sum(a.high, b.high);
    return exact_sum(highs.high, highs.low + (a.low + b.low));
}

INLINE Pair times(Pair a, Pair b, bool precise) {
    if (!precise)
        return pair(a.high * b.high);
    Pair product = exact_product(a.high, b.high);
    return normalised(product.high, product.low + (a.high * b.low + a.low * b.high));
}

// 1 / a where it is `wanted`, and else 0; precisely by Newton's step r + r (1 - a r).
INLINE Pair reciprocal(Pair a, Bits wanted, bool precise) {
    Vector rough = choose(wanted, 1 / a.high, ZERO);
    if (!precise)
        return pair(rough);
    Pair near_one = times(a, pair(rough), true);
    return normalised(rough, rough * ((1 - near_one.high) - near_one.low));
}

INLINE Pair get(const Pair *from, bool precise) {
    return precise ? *from : pair(from->high);
}

INLINE void put(Pair *to, Pair value, bool precise) {
    to->high = value.high;
    if (precise)
        to->low = value.low;
}

// A table has the lower triangle of the sum of w z z', with each row in whole vectors.
#define EACH_VECTOR(width)                                                                         \
    for (Size j = 0, at = 0; j < (width); j++)                                                     \
        for (Size k = 0; k <= j; k += LANES, at++)

// `to` becomes `from` with row i. `z` is room for the origin and the row's two halves.
INLINE void add_row(const Rows *rows, Size i, double *z, const Pair *from, Pair *to, bool precise) {
    Size width = rows->width + 2, stride = padded(width);
    double *high = z + stride, *low = high + stride;
    for (Size j = 1; j < width; j++) {
        double value = j <= rows->width ? cell(rows, i, j - 1) : rows->y[i];
        Pair moved = exact_sum(ZERO + value, ZERO - z[j]);
        high[j] = moved.high[0];
        if (precise)
            low[j] = moved.low[0];
    }
    Pair weight = pair(ZERO + weight_of(rows->weights, i));
    EACH_VECTOR(width) {
        Pair left = times(weight, (Pair){high[j] - ZERO, low[j] - ZERO}, precise);
        Pair product = times(left, (Pair){load(high + k), load(low + k)}, precise);
        put(to + at, plus(get(from + at, precise), product, precise), precise);
    }
}

// Moves a run's sums into a total, which is always precise.
INLINE void pool(Size size, Pair *run, const Pair *from, Pair *to) {
    for (Size at = 0; at < size; at++) {
        to[at] = plus(from[at], run[at], true);
        run[at] = pair(ZERO);
    }
}

// Some windows, one to a lane.
typedef struct {
    Pair *table, *column, *scaled; // z x z, of which the lower triangle serves; z; z
    Vector *origin, *squares;      // of each column: about the origin
    Bits *unknown;                 // the terms that the rows do not settle
    Vector rows;
} Lanes;

// Column j repeats those before it in these lanes. No term of that relation has an estimate.
INLINE void mark_unknown(Lanes *lanes, const Pair *relation, Size j, Bits repeats, Vector norm) {
    Vector level = lanes->origin[j] + relation[0].high;
    for (Size k = 1; k < j; k++) {
        Vector slope = relation[k].high, share = slope * slope * lanes->squares[k];
        lanes->unknown[k] |= repeats & (share > 1e-12 * lanes->squares[j]);
        level -= slope * lanes->origin[k];
    }
    lanes->unknown[0] |= repeats & (level * level * lanes->squares[0] > 1e-20 * norm);
    lanes->unknown[j] |= repeats;
}

// Sweeping the columns of [1, x] leaves minus their inverse, the coefficients and the residual
// squares. The amplification is how much the relative error of the sums grows in those.
INLINE void solve(const Windows *windows, Size width, Lanes *lanes, Size start, Size count,
                  bool precise) {
    Pair *table = lanes->table, *column = lanes->column, *scaled = lanes->scaled;
    Vector *origin = lanes->origin, *squares = lanes->squares, df = lanes->rows;
    Size last = width - 1, first = windows->first, terms = last - first;
    Bits is_doubtful = {0};
    for (Size j = 0; j < width; j++) {
        squares[j] = table[j * width + j].high;
        lanes->unknown[j] = (Bits){0};
    }
    for (Size j = first; j < last; j++) {
        Pair *own = table + j * width;
        Vector norm = ZERO; // of the relation to the columns before, as the data give them
        for (Size k = 1; k <= j; k++) {
            Vector slope = k < j ? own[k].high : ZERO + 1;
            norm += slope * slope * (squares[k] + squares[0] * origin[k] * origin[k]);
        }
        Bits is_kept = own[j].high > windows->rank_tolerance * windows->rank_tolerance * norm;
        if (total(choose(is_kept, ZERO, ZERO + 1)))
            mark_unknown(lanes, own, j, ~is_kept, norm);
        is_doubtful |= ~is_kept & (squares[j] != 0);
        df -= choose(is_kept, ZERO + 1, ZERO);
        Pair inverse = reciprocal(get(own + j, precise), is_kept, precise);
        for (Size k = first; k < width; k++) {
            Pair entry = get(k < j ? own + k : table + k * width + j, precise);
            put(column + k, negated(entry), precise);
            put(scaled + k, times(entry, inverse, precise), precise);
        }
        for (Size a = first; a < width; a++)
            for (Size b = first; a != j && b <= a; b++) {
                Pair *entry = table + a * width + b;
                Pair step = times(get(column + a, precise), get(scaled + b, precise), precise);
                put(entry, plus(get(entry, precise), step, precise), precise);
            }
        for (Size k = first; k < width; k++)
            put(k < j ? own + k : table + k * width + j, get(scaled + k, precise), precise);
        put(own + j, negated(inverse), precise);
    }
    Pair *coef = table + last * width;
    Vector residual = choose(coef[last].high > 0, coef[last].high, ZERO);
    Vector in_variances = ZERO, in_residual = squares[last];
    for (Size j = first; j < last; j++) {
        in_variances -= table[j * width + j].high * squares[j];
        in_residual += coef[j].high * coef[j].high * squares[j];
    }
    Vector amplification = in_variances + choose(in_residual == 0, ZERO, in_residual / residual);
    amplification = choose(is_doubtful, ZERO + __builtin_inf(), amplification);
    if (!first) { // the intercept is the fit at x = 0, which is [1, -origin] from the origin
        Pair level = plus(get(coef, precise), pair(origin[last]), precise);
        Pair variance = get(table, precise);
        for (Size j = 1; j < last; j++) {
            Pair *own = table + j * width, at = pair(-origin[j]), across = get(own, precise);
            for (Size k = 1; k < j; k++) {
                Pair step = times(get(own + k, precise), pair(-origin[k]), precise);
                across = plus(across, step, precise);
            }
            across = plus(across, across, precise);
            across = plus(across, times(get(own + j, precise), at, precise), precise);
            variance = plus(variance, times(across, at, precise), precise);
            level = plus(level, times(get(coef + j, precise), at, precise), precise);
        }
        coef[0].high = level.high;
        table[0].high = variance.high;
    }
    Vector none = ZERO + __builtin_nan(""), dispersion = choose(df > 0, residual / df, none);
    for (Size j = first; j < last; j++) {
        Vector estimate = choose(lanes->unknown[j], none, coef[j].high);
        Vector error =
            choose(lanes->unknown[j], none, ZERO - table[j * width + j].high * dispersion);
        for (int k = 0; k < LANES; k++)
            error[k] = __builtin_sqrt(error[k]);
        for (Size k = 0; k < count; k++) {
            windows->estimates[(start + k) * terms + j - first] = estimate[k];
            windows->errors[(start + k) * terms + j - first] = error[k];
        }
    }
    for (Size k = 0; k < count; k++)
        windows->amplification[start + k] = amplification[k];
}

// A window's sums are a suffix of the rows before a split, plus a prefix of those after it, so
// nothing is ever subtracted. Once a window starts past the split, its own end is the next one.
// Of the suffixes, every RUN-th is kept, and all of those in the run where the window starts.
INLINE void fit_windows(const Rows *rows, const Windows *windows, double *z, Pair *square,
                        Pair *tables, bool precise) {
    Size width = rows->width + 2, size = 0;
    EACH_VECTOR(width) size++;
    Pair *run = tables, *prefix = run + size, *settled = prefix + size, *suffixes = settled + size;
    Pair *long_suffixes = suffixes + (RUN + 1) * size, *vectors = square + width * width + LANES;
    Lanes lanes = {.table = square, .column = vectors, .scaled = vectors + width};
    lanes.origin = (Vector *)(vectors + 2 * width);
    lanes.squares = lanes.origin + width;
    lanes.unknown = (Bits *)(lanes.squares + width);
    z[padded(width)] = 1;
    if (windows->earlier)
        EACH_VECTOR(width) for (Size m = k; m < smaller(k + LANES, j + 1); m++) {
            long_suffixes[at].high[m - k] = windows->earlier[j * width + m];
            long_suffixes[at].low[m - k] = windows->earlier[(width + j) * width + m];
        }
    Size lowest = 0, split = 0, done = 0, held = -1;
    for (Size i = 0; i < windows->count; i++) {
        Size start = windows->starts[i], end = windows->ends[i], lane = i % LANES;
        if (start < lowest || start >= split || end < done) {
            lowest = start, split = done = end, held = -1;
            for (Size j = 1; j < width; j++) {
                double own = j <= rows->width ? cell(rows, end - 1, j - 1) : rows->y[end - 1];
                z[j] = windows->origin ? windows->origin[j] : own;
            }
            memset(run, 0, 2 * size * sizeof(Pair)); // and the prefix
            for (Size b = 0; split - (b + 1) * RUN > lowest; b++) {
                for (Size k = 1; k <= RUN; k++)
                    add_row(rows, split - b * RUN - k, z, run, run, precise);
                pool(size, run, long_suffixes + b * size, long_suffixes + (b + 1) * size);
            }
        }
        Size block = (split - 1 - start) / RUN, top = split - block * RUN;
        bool has_changed = block != held;
        for (Size k = 0; block != held && k < smaller(RUN, top - lowest); k++)
            add_row(rows, top - 1 - k, z, suffixes + k * size, suffixes + (k + 1) * size, precise);
        held = block;
        while (done < end) {
            add_row(rows, done++, z, run, run, precise);
            if ((done - split) % RUN == 0)
                pool(size, run, prefix, prefix), has_changed = true;
        }
        for (Size at = 0; has_changed && at < size; at++)
            settled[at] = plus(long_suffixes[block * size + at], prefix[at], true);
        const Pair *suffix = suffixes + (top - start) * size;
        EACH_VECTOR(width) {
            Pair sum = plus(get(suffix + at, precise), get(run + at, precise), precise);
            sum = plus(sum, get(settled + at, precise), precise);
            // Lanes past the diagonal land on entries that are unused, or not yet written.
            for (int m = 0; m < LANES; m++) {
                square[j * width + k + m].high[lane] = sum.high[m];
                if (precise)
                    square[j * width + k + m].low[lane] = sum.low[m];
            }
        }
        for (Size j = 0; j < width; j++)
            lanes.origin[j][lane] = z[j];
        lanes.rows[lane] = end - start + windows->earlier_rows;
        if (lane == LANES - 1 || i == windows->count - 1)
            solve(windows, width, &lanes, i - lane, lane + 1, precise);
    }
}

// The last three arguments are zeros to work in.
EXPORT void window_fits(const Rows *given, const Windows *windows, Size precise, double *z,
                        Pair *square, Pair *tables) {
    const Rows rows = *given;
    if (precise)
        fit_windows(&rows, windows, z, square, tables, true);
    else
        fit_windows(&rows, windows, z, square, tables, false);
}
