// The sums over risk sets of Cox's partial likelihood.
#include "rows.h"

// Within each run of the table's rows, each becomes the sum of those up to it, or from it on.
EXPORT void running_sums(double *table, Size width, const int64_t *bounds, Size runs,
                         Size backward) {
    for (Size run = 0; run < runs; run++) {
        Size first = bounds[run], last = bounds[run + 1] - 1, step = backward ? width : -width;
        for (Size k = 1; k <= last - first; k++) {
            double *own = table + (backward ? last - k : first + k) * width;
            for (Size j = 0; j < width; j++)
                own[j] += own[j + step];
        }
    }
}

// For d tied events that have the share q of the risk, with g = j / d and u = 1 / (1 - g q): the
// sums over j < d of log u, u, g u, u u, g u u and g g u u. `sums` is 6 x count.
EXPORT void efron_sums(const double *ties, const double *shares, Size count, double *sums) {
    for (Size i = 0; i < count; i++) {
        double first = ties[i] > 0, own[6] = {0, first, 0, first, 0, 0};
        for (double j = 1; j < ties[i]; j++) {
            double g = j / ties[i], u = 1 / (1 - g * shares[i]);
            double terms[6] = {__builtin_log(u), u, g * u, u * u, g * u * u, g * g * u * u};
            for (Size k = 0; k < 6; k++)
                own[k] += terms[k];
        }
        for (Size k = 0; k < 6; k++)
            sums[k * count + i] = own[k];
    }
}
