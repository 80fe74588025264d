// Products of the rows with a vector: X b, X'v, and both in one reading.
#include "rows.h"

#define ROWS_AHEAD 8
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

// scores += (x - origin) b
INLINE void dense_scores(const Rows *rows, Block block, const double *origin, const double *coef,
                         double *restrict scores) {
    Size size = rows->cell_size;
    for (Size r = 0; block.across && r < block.count; r++) {
        const char *row = cell_at(rows, block.start + r, 0);
        Vector dot = {0};
        for (Size j = 0; j < block.across; j += LANES) {
            prefetch(row, ROWS_AHEAD * rows->down + j * size);
            dot += (load_cells(row + j * size, size) - load(origin + j)) * load(coef + j);
        }
        scores[r] += total(dot);
    }
    for (Size j = block.across; j < rows->width; j++) {
        const char *column = cell_at(rows, block.start, j);
        for (Size r = 0; r < block.down; r += LANES) {
            prefetch(column, (r + BLOCK_ROWS) * size);
            add(scores + r, (load_cells(column + r * size, size) - origin[j]) * coef[j]);
        }
        for (Size r = block.down; r < block.count; r++)
            scores[r] += (cell(rows, block.start + r, j) - origin[j]) * coef[j];
    }
}

// sums += (x - origin)' v
INLINE void dense_sums(const Rows *rows, Block block, const double *origin, const double *values,
                       double *restrict sums) {
    Size size = rows->cell_size, last = block.count - 1;
    for (Size r = 0; block.across && r < block.count; r += 4) {
        const char *own[4];
        for (int k = 0; k < 4; k++) // past the last row, the values are 0
            own[k] = cell_at(rows, block.start + smaller(r + k, last), 0);
        for (Size j = 0; j < block.across; j += LANES) {
            Vector sum = {0};
            for (int k = 0; k < 4; k++)
                sum += (load_cells(own[k] + j * size, size) - load(origin + j)) * values[r + k];
            add(sums + j, sum);
        }
    }
    for (Size j = block.across; j < rows->width; j++) {
        const char *column = cell_at(rows, block.start, j);
        Vector sum = {0};
        double rest = 0;
        for (Size r = 0; r < block.down; r += LANES)
            sum += (load_cells(column + r * size, size) - origin[j]) * load(values + r);
        for (Size r = block.down; r < block.count; r++)
            rest += (cell(rows, block.start + r, j) - origin[j]) * values[r];
        sums[j] += total(sum) + rest;
    }
}

INLINE void gradient_of(Rows rows, Size cell_size, const Entries *entries, Derivative *derivative,
                        double parameter, const double *origin, const double *coef, double *scores,
                        double *running, double *sums) {
    Size width = rows.width;
    rows.cell_size = cell_size;
    for (Size start = 0; start < rows.count; start += BLOCK_ROWS) {
        Block block = block_at(&rows, start, BLOCK_ROWS);
        Size count = block.count;
        double slopes[BLOCK_ROWS] = {0};
        Vector sum = {0};
        for (Size r = 0; r < count; r++)
            slopes[r] = scores[start + r] + coef[width];
        dense_scores(&rows, block, origin, coef, slopes);
        if (entries)
            add_scores(entries, start, count, coef + width + 1, slopes);
        memcpy(scores + start, slopes, 8 * count);
        derivative(rows.y + start, slopes, count, 1, parameter);
        for (Size r = 0; rows.weights && r < count; r++)
            slopes[r] *= rows.weights[start + r];
        for (Size r = 0; r < BLOCK_ROWS; r += LANES)
            sum += load(slopes + r);
        running[width] += total(sum);
        dense_sums(&rows, block, origin, slopes, running);
        if (entries)
            add_sums(entries, start, count, slopes, sums + width + 1);
        if ((start + count) % RUN_ROWS == 0 || start + count == rows.count)
            for (Size j = 0; j <= width; j++)
                sums[j] += running[j], running[j] = 0;
    }
}

// scores += z b, and sums += w z (the loss's derivative at those scores), for z = [x - origin, 1]
// and then the slots. `running` has a 0 for each of the first.
EXPORT void loss_gradient(const Rows *rows, const Entries *entries, Derivative *derivative,
                          double parameter, const double *origin, const double *coef,
                          double *scores, double *running, double *sums) {
    if (rows->cell_size == 8)
        gradient_of(*rows, 8, entries, derivative, parameter, origin, coef, scores, running, sums);
    else
        gradient_of(*rows, 4, entries, derivative, parameter, origin, coef, scores, running, sums);
}
