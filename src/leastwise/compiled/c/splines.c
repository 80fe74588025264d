// The B-splines that are not 0 at each value, by the recurrence of Cox and de Boor.
#include "vectors.h"

#define MOST_DEGREE 50

// The last knot from `first` to `last` that is at most x, or else `first`. It has no branches to
// mispredict.
INLINE Size interval_of(double x, const double *knots, Size first, Size last) {
    for (Size length = last - first + 1; length > 1; length -= length / 2)
        first += knots[first + length / 2] <= x ? length / 2 : 0;
    return first;
}

INLINE void splines_of_degree(const double *x, Size count, const double *knots, Size first,
                              Size last, Size degree, int32_t *restrict starts,
                              double *restrict values) {
    for (Size i = 0; i < count; i++) {
        Size interval = interval_of(x[i], knots, first, last);
        double alive[MOST_DEGREE + 1];
        alive[0] = 1.0;
        for (Size k = 1; k <= degree; k++) {
            double carried = 0.0;
            for (Size j = 0; j < k; j++) {
                double start = knots[interval + 1 + j - k], end = knots[interval + 1 + j];
                double share = alive[j] / (end - start);
                alive[j] = carried + (end - x[i]) * share;
                carried = (x[i] - start) * share;
            }
            alive[k] = carried;
        }
        starts[i] = (int32_t)(interval - degree);
        for (Size j = 0; j <= degree; j++)
            values[j * count + i] = alive[j];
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
