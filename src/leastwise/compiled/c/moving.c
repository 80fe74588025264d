// Moving rows.
#include "vectors.h"

#define AHEAD 6 // rows

// out <- table[order], for rows of `bytes` each. NumPy would wait for each to come in its turn.
EXPORT void gather_rows(const char *table, Size bytes, const int64_t *order, Size count,
                        char *out) {
    for (Size r = 0; r < count; r++) {
        for (Size at = 0; at < bytes + LINE - 8; at += LINE)
            prefetch(table, order[smaller(r + AHEAD, count - 1)] * bytes + at);
        memcpy(out + r * bytes, table + order[r] * bytes, bytes);
    }
}
