// The regularised incomplete beta function I_x(a, b), at x = 1 / (1 + r).
#include "vectors.h"
#include <math.h>

#define MOST_TERMS 100000

// log Gamma(a) less Stirling's formula, for a of 20 or more.
static double stirling_error(double a) {
    double t = 1 / (a * a);
    return (1.0 / 12 - t * (1.0 / 360 - t * (1.0 / 1260 - t * (1.0 / 1680 - t / 1188)))) / a;
}

// Where a is large, log Gamma(a + b) - log Gamma(a) would cancel its digits.
static double log_beta(double a, double b) {
    if (a < b)
        return log_beta(b, a);
    if (a < 20)
        return lgamma(a) + lgamma(b) - lgamma(a + b);
    return lgamma(b) - ((a - 0.5) * log1p(b / a) + b * (log(a + b) - 1)) +
           (stirling_error(a) - stirling_error(a + b));
}

// x^a y^b / (B(a, b) I_x(a, b)) for y = 1 - x, as Didonato and Morris' continued fraction.
static double fraction(double a, double b, double x, double y) {
    double gap = a * y - b * x + 1, value = a * gap / (a + 1), upper = value, lower = 0;
    for (double m = 1; m < MOST_TERMS; m++) {
        double before = a + (2 * m - 1), share = m * (b - m) * x / before;
        double top = (a + (m - 1)) / before * (a + b + (m - 1)) * share * x;
        double bottom = m + share + (a + m) / (before + 2) * (gap + m * (1 + y));
        lower = 1 / (bottom + top * lower), upper = bottom + top / upper;
        value *= upper * lower;
        if (!(fabs(upper * lower - 1) > 3e-16))
            break;
    }
    return value;
}

// `tails` gets I_x(a, b), and `slopes` minus its derivative in log r.
EXPORT void incomplete_beta(const double *a, const double *b, const double *r, Size count,
                            double *tails, double *slopes) {
    for (Size i = 0; i < count; i++) {
        double x = 1 / (1 + r[i]), y = 1 / (1 + 1 / r[i]);
        slopes[i] = exp(-a[i] * log1p(r[i]) - b[i] * log1p(1 / r[i]) - log_beta(a[i], b[i]));
        // The fraction converges quickly on one side of the mean, and I_x(a, b) = 1 - I_y(b, a).
        if (a[i] * y - b[i] * x < fmin(a[i], 2) / 4)
            tails[i] = 1 - slopes[i] / fraction(b[i], a[i], y, x);
        else
            tails[i] = slopes[i] / fraction(a[i], b[i], x, y);
    }
}
