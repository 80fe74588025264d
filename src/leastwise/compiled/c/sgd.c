// The steps of SGD: b <- b - a (the batch's mean of w z dloss/ds + ridge b), and sums += b.
#include "rows.h"
#include <math.h>

#define AHEAD 6    // rows
#define FADED 1e-4 // a fade below which the sparse weights are brought up to date

// Weights of columns that are scaled to z = (x - centre) * inverse. The first four arrays have a
// number for each column, and the others a row of those for each output.
typedef struct {
    const double *centre, *inverse, *ridge, *l1; // `l1` may be null, and a sparse `ridge` too
    double *weights, *sums, *paid, *velocity;
    Size width, stride;
} Terms;

typedef struct {
    Derivative *derivative;
    Size outputs, batch;
    double parameter, mean_weight, momentum, common_ridge;
    double largest_rate, largest_move; // bounds on a w |z|^2, and on the move of a row's own score
    double travelled;                  // the sum of the steps' sizes
} Rule;

// A step costs nothing for a sparse column that its rows lack. Its weight is held as fade * v, so
// that a common ridge only lowers `fade`. Its sum is v times the time elapsed in the end, less each
// change of v times the time that had elapsed by then.
typedef struct {
    double fade, elapsed; // `elapsed` is the sum of `fade` over the steps
} Clock;

// The cumulative L1 penalty of Tsuruoka, Tsujii and Ananiadou (2009): a weight moves towards 0 by
// all that it owes and has not paid, but not past 0. So noise does not lift it off 0.
INLINE double shrunk(double weight, double owed, double *paid) {
    double left = fabs(weight) - owed - (weight > 0 ? *paid : -*paid);
    double result = copysign(left < 0 ? 0 : left < fabs(weight) ? left : fabs(weight), weight);
    *paid += result - weight;
    return result;
}

// Scales row i into z, whose last term is the intercept's, and adds to its scores. Gives |z|^2.
// Meanwhile it fetches a row that is to come.
INLINE double score_dense(const Rows *rows, Size i, Size coming, const Terms *terms, Size outputs,
                          double *z, double *scores) {
    const double *x = (const double *)(rows->cells + i * rows->down);
    const Line *centre = (const Line *)terms->centre, *inverse = (const Line *)terms->inverse;
    Size whole = rows->width / 8, lines = terms->width / 8;
    Line squares = {0}, dot = {0}, *scaled = (Line *)z;
    for (Size j = 0; j < lines; j++) {
        Line values = {0};
        prefetch(rows->cells, coming * rows->down + j * LINE);
        if (j < whole)
            values = ((const Line *)x)[j];
        else if (8 * j < rows->width)
            for (int k = 0; k < 8; k++)
                values[k] = 8 * j + k < rows->width ? x[8 * j + k] : 0;
        scaled[j] = values = (values - centre[j]) * inverse[j];
        squares += values * values;
        dot += values * ((const Line *)terms->weights)[j];
    }
    scores[0] += line_total(&dot);
    for (Size k = 1; k < outputs; k++) {
        dot = (Line){0};
        for (Size j = 0; j < lines; j++)
            dot += scaled[j] * ((const Line *)(terms->weights + k * terms->stride))[j];
        scores[k] += line_total(&dot);
    }
    return line_total(&squares);
}

INLINE double score_sparse(const Entries *entries, Size i, const Terms *terms, Size outputs,
                           double fade, double *scores) {
    double squares = 0;
    for (Size at = first_entry(entries, i), end = first_entry(entries, i + 1); at < end; at++) {
        Size j = slot_of(entries, at) - 1;
        if (j < 0)
            continue;
        double value = value_of(entries, at) * terms->inverse[j];
        squares += value * value;
        for (Size k = 0; k < outputs; k++)
            scores[k] += fade * terms->weights[k * terms->stride + j] * value;
    }
    return squares;
}

// Each look-up needs the one before, so they run at different distances ahead of the steps.
INLINE void fetch_coming(const Rows *rows, const Entries *entries, const Terms *sparse,
                         const int64_t *order, Size left) {
    Size i = order[smaller(AHEAD, left)], next = order[smaller(AHEAD / 2, left)];
    prefetch(rows->y, 8 * i);
    if (!entries->slots)
        return;
    if (entries->starts) {
        prefetch(entries->starts, 8 * order[smaller(2 * AHEAD, left)]);
        prefetch(entries->values, 8 * first_entry(entries, i));
    }
    prefetch(entries->indices, 4 * first_entry(entries, i));
    for (Size at = first_entry(entries, next); at < first_entry(entries, next + 1); at++) {
        Size bytes = 8 * (slot_of(entries, at) - 1);
        prefetch(sparse->weights, bytes), prefetch(sparse->sums, bytes);
        prefetch(sparse->inverse, bytes);
    }
}

// `moves` has the batch's derivatives, each times its row's rate.
INLINE void step_dense(const Terms *terms, const Rule *rule, Size outputs, double step, Size count,
                       const double *z, const double *moves) {
    for (Size k = 0; k < outputs; k++) {
        for (Size j = 0, at = k * terms->stride; j < terms->width; j += LANES, at += LANES) {
            Vector before = load(terms->weights + at);
            Vector after = before - step * load(terms->ridge + j) * before;
            for (Size r = 0; r < count; r++)
                after -= moves[r * outputs + k] * load(z + r * terms->stride + j);
            if (rule->momentum) {
                after += rule->momentum * load(terms->velocity + at);
                store(terms->velocity + at, after - before);
            }
            store(terms->weights + at, after);
            for (int lane = 0; terms->l1 && lane < LANES; lane++)
                terms->weights[at + lane] =
                    shrunk(terms->weights[at + lane], rule->travelled * terms->l1[j + lane],
                           terms->paid + at + lane);
            add(terms->sums + at, load(terms->weights + at));
        }
    }
}

// A column's own ridge acts only here, where a row has the column.
INLINE void step_sparse(const Entries *entries, Size i, const Terms *terms, const Rule *rule,
                        Size outputs, const Clock *clock, double row_step, const double *moves) {
    double fade = clock->fade, unfade = 1 / fade;
    for (Size at = first_entry(entries, i), end = first_entry(entries, i + 1); at < end; at++) {
        Size j = slot_of(entries, at) - 1;
        if (j < 0)
            continue;
        double value = value_of(entries, at) * terms->inverse[j] * unfade;
        double kept = terms->ridge ? 1 / (1 + row_step * terms->ridge[j]) : 1;
        for (Size k = 0, own = j; k < outputs; k++, own += terms->stride) {
            double before = terms->weights[own], weight = (before - moves[k] * value) * kept;
            if (terms->l1)
                weight = shrunk(fade * weight, rule->travelled * terms->l1[j], terms->paid + own) *
                         unfade;
            terms->weights[own] = weight;
            terms->sums[own] -= (weight - before) * clock->elapsed;
        }
    }
}

static void catch_up(const Terms *terms, Size outputs, Clock *clock) {
    for (Size k = 0; k < outputs; k++)
        for (Size j = 0, own = k * terms->stride; j < terms->width; j++, own++) {
            terms->sums[own] += terms->weights[own] * clock->elapsed;
            terms->weights[own] *= clock->fade;
        }
    clock->fade = 1, clock->elapsed = 0;
}

INLINE void walk(const Rows rows, const Entries entries, const double *offsets,
                 const int64_t *order, Size visits, const double *steps, Rule rule, Size outputs,
                 Size batch, const Terms dense, const Terms sparse, Clock clock, double *z,
                 double *moves) {
    for (Size start = 0; start < visits; start += batch) {
        Size count = smaller(batch, visits - start);
        double step = *steps++, row_step = step / count;
        for (Size r = 0; r < count; r++) {
            Size i = order[start + r];
            double *own = moves + r * outputs;
            fetch_coming(&rows, &entries, &sparse, order + start + r, visits - 1 - start - r);
            for (Size k = 0; k < outputs; k++)
                own[k] = offsets ? offsets[i] : 0;
            double squares = score_dense(&rows, i, order[smaller(start + r + AHEAD, visits - 1)],
                                         &dense, outputs, z + r * dense.stride, own) +
                             score_sparse(&entries, i, &sparse, outputs, clock.fade, own);
            double rate = row_step * (weight_of(rows.weights, i) / rule.mean_weight);
            if (rate * squares > rule.largest_rate)
                rate = rule.largest_rate / squares;
            rule.derivative(rows.y + i, own, 1, outputs, rule.parameter);
            for (Size k = 0; k < outputs; k++) {
                own[k] *= rate;
                if (fabs(own[k]) * squares > rule.largest_move)
                    own[k] = copysign(rule.largest_move / squares, own[k]);
            }
        }
        rule.travelled += step;
        step_dense(&dense, &rule, outputs, step, count, z, moves);
        clock.fade *= 1 - step * rule.common_ridge;
        if (fabs(clock.fade) < FADED)
            catch_up(&sparse, outputs, &clock);
        for (Size r = 0; entries.slots && r < count; r++)
            step_sparse(&entries, order[start + r], &sparse, &rule, outputs, &clock, row_step,
                        moves + r * outputs);
        clock.elapsed += clock.fade;
    }
    catch_up(&sparse, outputs, &clock);
    for (Size k = 0; sparse.l1 && k < outputs; k++)
        for (Size j = 0, own = k * sparse.stride; j < sparse.width; j++, own++)
            sparse.weights[own] =
                shrunk(sparse.weights[own], rule.travelled * sparse.l1[j], sparse.paid + own);
}

// One of `steps` for each batch of the rows in `order`. The dense rows are float64, row by row.
// `z` and `moves` are room for one batch.
EXPORT void sgd_steps(const Rows *rows, const Entries *entries, const double *offsets,
                      const int64_t *order, Size visits, const double *steps, const Rule *rule,
                      const Terms *dense, const Terms *sparse, double *z, double *moves) {
    Entries stored = entries ? *entries : (Entries){0};
    Terms others = entries ? *sparse : (Terms){0};
    Clock clock = {1, 0};
    bool is_usual = rule->outputs == 1 && rule->batch == 1 && !rule->momentum && !dense->l1;
    if (is_usual) { // compiled apart, without the loops and the branches that it does not need
        Rule plain = *rule;
        Terms unshrunk = *dense;
        plain.momentum = 0, unshrunk.l1 = NULL;
        walk(*rows, stored, offsets, order, visits, steps, plain, 1, 1, unshrunk, others, clock, z,
             moves);
    } else
        walk(*rows, stored, offsets, order, visits, steps, *rule, rule->outputs, rule->batch,
             *dense, others, clock, z, moves);
}
