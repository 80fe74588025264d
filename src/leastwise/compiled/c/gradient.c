// Products of the rows with a vector: X b, X'v, and both in one reading.
#include "rows.h"

#define ENTRIES_AHEAD 48
#define CACHED_SLOTS 65536 // beyond which a table of them is worth prefetching

// scores += S b, where b has a number for each slot. Codes go a category at a time, so that no
// row waits for its own last sum.
static void add_scores(const Entries *given, Size start, Size count, const double *coef,
                       double *restrict scores) {
    const Entries entries = *given;
    Size first = first_entry(&entries, start), last = first_entry(&entries, start + count) - 1;
    for (Size at = first; entries.slots > CACHED_SLOTS && at <= last; at++)
        prefetch(coef, 8 * slot_of(&entries, at));
    for (Size r = 0; entries.starts && r < count; r++)
        for (Size at = entries.starts[start + r]; at < entries.starts[start + r + 1]; at++)
            scores[r] += coef[1 + entries.indices[at]] * entries.values[at];
    for (Size k = 0; k < entries.per_row; k++)
        for (Size r = 0; r < count; r++)
            scores[r] += coef[entries.indices[first + r * entries.per_row + k]];
}

// sums += S'v
static void add_sums(const Entries *given, Size start, Size count, const double *values,
                     double *restrict sums) {
    const Entries entries = *given;
    for (Size i = start; entries.starts && i < start + count; i++)
        for (Size at = entries.starts[i]; at < entries.starts[i + 1]; at++)
            sums[1 + entries.indices[at]] += values[i - start] * entries.values[at];
    for (Size i = start; !entries.starts && i < start + count; i++)
        for (Size k = 0; k < entries.per_row; k++)
            sums[entries.indices[i * entries.per_row + k]] += values[i - start];
}

EXPORT void entries_matvec(const Entries *entries, Size rows, const double *coef, double *scores) {
    for (Size start = 0; start < rows; start += BLOCK_ROWS)
        add_scores(entries, start, smaller(BLOCK_ROWS, rows - start), coef, scores + start);
}

EXPORT void entries_rmatvec(const Entries *entries, Size rows, const double *values, double *sums) {
    add_sums(entries, 0, rows, values, sums);
}

// Four sums for each slot, over the rows that have it: of w, then its first value as an origin,
// then of w (s - origin) and of w (s - origin)^2.
EXPORT void entries_moments(const Entries *given, Size rows, const double *weights, double *sums) {
    const Entries entries = *given;
    Size last = first_entry(&entries, rows) - 1;
    for (Size i = 0; i < rows; i++) {
        double weight = weight_of(weights, i);
        for (Size at = first_entry(&entries, i); at < first_entry(&entries, i + 1); at++) {
            prefetch(sums, 32 * slot_of(&entries, smaller(at + ENTRIES_AHEAD, last)));
            double *own = sums + 4 * slot_of(&entries, at), value = value_of(&entries, at);
            own[1] = own[0] == 0 ? value : own[1];
            double gap = value - own[1];
            own[0] += weight, own[2] += weight * gap, own[3] += weight * gap * gap;
        }
    }
}

// scores <- w (scores + S v), and u += S' scores. `pairs` has v and u side by side for each slot,
// so that both come from memory together.
EXPORT void entries_hessian_product(const Entries *given, Size rows, const double *weights,
                                    double *scores, double *pairs) {
    const Entries entries = *given;
    Size last = first_entry(&entries, rows) - 1;
    for (Size i = 0; i < rows; i++) {
        Size first = first_entry(&entries, i), end = first_entry(&entries, i + 1);
        double score = scores[i];
        for (Size at = first; at < end; at++) {
            prefetch(pairs, 16 * slot_of(&entries, smaller(at + ENTRIES_AHEAD, last)));
            score += value_of(&entries, at) * pairs[2 * slot_of(&entries, at)];
        }
        scores[i] = score *= weights[i];
        for (Size at = first; at < end; at++)
            pairs[2 * slot_of(&entries, at) + 1] += value_of(&entries, at) * score;
    }
}

// scores += Z b for a whole block. Transposing adds up the lanes of several rows at once.
static void block_scores(const double *block, Size width, const double *coef, double *scores) {
    Size stride = padded(width);
    for (Size r = 0; r < BLOCK_ROWS; r += LANES) {
        Vector dots[LANES] = {0}, sum = load(scores + r);
        for (Size j = 0; j < width; j += LANES)
            for (int k = 0; k < LANES; k++)
                dots[k] += load(block + (r + k) * stride + j) * load(coef + j);
        transpose(dots);
        for (int k = 0; k < LANES; k++)
            sum += dots[k];
        store(scores + r, sum);
    }
}

// scores += z b, and sums += w z (the loss's derivative at those scores), for z = [x - origin, 0,
// 1] and then the slots. The rows come with neither y nor weights.
EXPORT void loss_gradient(const Rows *rows, const Entries *entries, const double *y,
                          const double *weights, Derivative *derivative, double parameter,
                          const double *coef, double *marks, double *block, double *scores,
                          double *sums) {
    Size width = rows->width + 2, stride = padded(width), strips = (width + LANES - 1) / LANES;
    for (Size start = 0; start < rows->count; start += BLOCK_ROWS) {
        Size count = smaller(BLOCK_ROWS, rows->count - start);
        double slopes[BLOCK_ROWS] = {0};
        pack(rows, start, count, marks, block);
        fetch_block(rows, start + BLOCK_ROWS, 0, strips + 1);
        memcpy(slopes, scores + start, 8 * count);
        block_scores(block, width, coef, slopes);
        if (entries)
            add_scores(entries, start, count, coef + stride, slopes);
        memcpy(scores + start, slopes, 8 * count);
        derivative(y + start, slopes, count, 1, parameter);
        for (Size r = 0; r < BLOCK_ROWS; r++)
            slopes[r] = r < count ? slopes[r] * weight_of(weights, start + r) : 0;
        for (Size j = 0; j < width; j += LANES) {
            fetch_block(rows, start + BLOCK_ROWS, 1 + j / LANES, strips + 1);
            Vector parts[4] = {0};
            for (Size r = 0; r < BLOCK_ROWS; r += 4)
                for (int k = 0; k < 4; k++)
                    parts[k] += load(block + (r + k) * stride + j) * slopes[r + k];
            add(sums + j, (parts[0] + parts[1]) + (parts[2] + parts[3]));
        }
        if (entries)
            add_sums(entries, start, count, slopes, sums + stride);
    }
}
