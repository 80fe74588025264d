// Each loss's derivative in the score s, for the loops that cannot wait for NumPy's.
#include "rows.h"
#include <math.h>

// Bounds on exponents, as in each loss's own file: a wild step costs a huge loss, and not NaN.
#define LARGEST_SCORE 500.0
#define STEEPEST 200.0

// NaN stays NaN.
INLINE double clamp(double value, double least, double greatest) {
    return value < least ? least : value > greatest ? greatest : value;
}

// exp(min(x, most)) = 2^k exp(r), with |r| <= log(2) / 2 and Taylor's series to r^13. Unlike the C
// library's, it has no branches, and so the loops around it are vectorised.
INLINE double capped_exp(double x, double most) {
    x = clamp(x, -708.0, most);
    double lifted = x * 0x1.71547652b82fep0 + 0x1.8p52, k = lifted - 0x1.8p52;
    double r = (x - k * 0x1.62e42feep-1) - k * 0x1.a39ef35793c76p-33, r2 = r * r, r4 = r2 * r2;
    double from_2 = (1.0 / 2 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    double from_6 = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    double from_10 =
        (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600 + r * (1.0 / 6227020800));
    uint64_t bits;
    double power;
    memcpy(&bits, &lifted, sizeof bits);
    bits = (bits + 1023) << 52;
    memcpy(&power, &bits, sizeof power);
    return power * (1.0 + (r + r2 * (from_2 + r4 * (from_6 + r4 * from_10))));
}

// log(1 + e) for e from 0 to 1, as 2 atanh(t). Past sqrt(2), 1 + e is halved, so that |t| < 0.172.
INLINE double small_log1p(double e) {
    bool is_halved = e > 0.41421356237309503;
    double t = (is_halved ? e - 1 : e) / (e + (is_halved ? 3 : 2)), series = 0;
    for (int k = 21; k > 1; k -= 2)
        series = (series + 2.0 / k) * (t * t);
    return (is_halved ? 0.6931471805599453 : 0) + (2 * t + t * series);
}

// log(1 + exp(z)), and its slope. The logistic losses spend most of their time here.
EXPORT void softplus(const double *restrict z, Size count, double *restrict values,
                     double *restrict slopes) {
    for (Size i = 0; i < count; i++) {
        double odds = fabs(z[i]) > 708 ? 0 : capped_exp(-fabs(z[i]), 0);
        values[i] = small_log1p(odds) + (z[i] > 0 ? z[i] : 0);
        slopes[i] = (z[i] > 0 ? 1 : odds) / (1 + odds);
    }
}

// Starts the definition of a function of y, s and the parameter, and exports the loop over it.
#define ONE_SCORE(name)                                                                            \
    INLINE double of_##name(double y, double s, double parameter);                                 \
    EXPORT void derivative_##name(const double *restrict y, double *restrict scores, Size rows,    \
                                  Size outputs, double parameter) {                                \
        for (Size i = 0; i < rows; i++)                                                            \
            scores[i] = of_##name(y[i], scores[i], parameter);                                     \
    }                                                                                              \
    INLINE double of_##name(double y, double s, double parameter)

ONE_SCORE(squared) {
    return s - y;
}

ONE_SCORE(huber) {
    return clamp(s - y, -parameter, parameter);
}

ONE_SCORE(quantile) {
    return s > y ? 1 - parameter : s < y ? -parameter : 0;
}

ONE_SCORE(hinge) {
    double sign = 2 * y - 1;
    return sign * s < 1 ? -sign : 0;
}

ONE_SCORE(exponential) {
    double against = 1 - 2 * y;
    return against * capped_exp(against * s, STEEPEST);
}

ONE_SCORE(logistic) {
    double odds = capped_exp(-fabs(s), 0);
    return (s > 0 ? (1 - y) - y * odds : (1 - y) * odds - y) / (1 + odds);
}

ONE_SCORE(probit) {
    if (fabs(s) > 35) // erfc would underflow, so the series of Mills' ratio stands in
        return (s + (1 - (2 - 10 / (s * s)) / (s * s)) / s) * (s > 0 ? 1 - y : y);
    double twice_density = capped_exp(-s * s / 2, 0) * 0.7978845608028654, t = s / sqrt(2);
    return twice_density * ((1 - y) / erfc(t) - y / erfc(-t));
}

ONE_SCORE(cloglog) {
    double rate = capped_exp(clamp(s, -STEEPEST, STEEPEST), STEEPEST);
    return rate * ((1 - y) + y * exp(-rate) / expm1(-rate));
}

ONE_SCORE(poisson) {
    return capped_exp(s, LARGEST_SCORE) - y;
}

ONE_SCORE(negative_binomial) {
    double mean = capped_exp(s, LARGEST_SCORE);
    return (mean - y) / (1 + mean / parameter);
}

ONE_SCORE(gamma) {
    return 1 - y * capped_exp(-s, LARGEST_SCORE);
}

ONE_SCORE(tweedie) {
    return capped_exp((2 - parameter) * s, LARGEST_SCORE) -
           y * capped_exp((1 - parameter) * s, LARGEST_SCORE);
}

// Score k aims at +1 in class k + 1, at -1 in class 0, and at 0 in any other.
EXPORT void derivative_squared_on_classes(const double *y, double *scores, Size rows, Size outputs,
                                          double parameter) {
    for (Size i = 0; i < rows; i++, scores += outputs)
        for (Size k = 0; k < outputs; k++)
            scores[k] -= (y[i] == k + 1) - (y[i] == 0);
}

// p_k - [y = k], where the first `unscored` classes, of which there is one at most, score 0.
INLINE void softmax(const double *y, double *scores, Size rows, Size outputs, Size unscored) {
    for (Size i = 0; i < rows; i++, scores += outputs) {
        double largest = unscored ? 0 : scores[0];
        for (Size k = 0; k < outputs; k++)
            largest = scores[k] > largest ? scores[k] : largest;
        for (Size k = 0; k < outputs; k++)
            scores[k] = capped_exp(scores[k] - largest, 0);
        double sum = unscored ? capped_exp(-largest, 0) : 0;
        for (Size k = 0; k < outputs; k++)
            sum += scores[k];
        for (Size k = 0; k < outputs; k++)
            scores[k] = scores[k] / sum - (y[i] == k + unscored);
    }
}

EXPORT void derivative_multinomial(const double *y, double *scores, Size rows, Size outputs,
                                   double parameter) {
    softmax(y, scores, rows, outputs, 1);
}

EXPORT void derivative_softmax(const double *y, double *scores, Size rows, Size outputs,
                               double parameter) {
    softmax(y, scores, rows, outputs, 0);
}
