// The B-splines that are not 0 at each value, by the recurrence of Cox and de Boor.
#include "vectors.h"

#define MOST_DEGREE 50

INLINE Vector knots_at(const double *knots, Bits places) {
    Vector found;
    for (int lane = 0; lane < LANES; lane++)
        found[lane] = knots[places[lane]];
    return found;
}

// For each lane, the last knot from `first` to `last` that is at most x, or else `first`. It has no
// branches to mispredict.
INLINE Bits intervals_of(Vector x, const double *knots, Size first, Size last) {
    Bits found = (Bits){0} + first;
    for (Size length = last - first + 1; length > 1; length -= length / 2)
        found += (Bits)(knots_at(knots, found + length / 2) <= x) & length / 2;
    return found;
}

// A row in each lane. Any spare lanes at the end repeat the last row.
INLINE void splines_of_degree(const double *x, Size count, const double *knots, Size first,
                              Size last, Size degree, int32_t *restrict starts,
                              double *restrict values) {
    for (Size i = 0; i < count; i += LANES) {
        Vector own, around[2 * MOST_DEGREE], alive[MOST_DEGREE + 1];
        for (int lane = 0; lane < LANES; lane++)
            own[lane] = x[smaller(i + lane, count - 1)];
        Bits firsts = intervals_of(own, knots, first, last) - degree;
        for (int lane = 0; lane < LANES; lane++)
            starts[smaller(i + lane, count - 1)] = (int32_t)firsts[lane];
        for (Size j = 0; j < 2 * degree; j++)
            around[j] = knots_at(knots + 1 + j, firsts);
        alive[0] = (Vector){0} + 1.0;
        for (Size k = 1; k <= degree; k++) {
            Vector carried = {0};
            for (Size j = 0; j < k; j++) {
                Vector start = around[degree + j - k], end = around[degree + j];
                Vector share = alive[j] / (end - start);
                alive[j] = carried + (end - own) * share;
                carried = (own - start) * share;
            }
            alive[k] = carried;
        }
        for (Size j = 0; j <= degree; j++)
            for (int lane = 0; lane < LANES; lane++)
                values[j * count + smaller(i + lane, count - 1)] = alive[j][lane];
    }
}

// For each x, the number of its first spline; and in `values`, a row for that and for each later
// one. The intervals from `first` to `last` serve, and the outer two go on beyond their ends.
EXPORT void b_splines(const double *x, Size count, const double *knots, Size first, Size last,
                      Size degree, int32_t *starts, double *values) {
    if (degree == 3)
        splines_of_degree(x, count, knots, first, last, 3, starts, values);
    else
        splines_of_degree(x, count, knots, first, last, degree, starts, values);
}
