// The search for the best subsets under least squares: Gatu and Kontoghiorghes' tree of dropped
// columns. A node holds the triangular factor of its free columns and the response. Every leading
// run of its terms has its residual sum of squares for free, and a child costs a few rotations.
#include "vectors.h"

// Dropping a term moves nothing to its right, so a node's columns are the root's from some term on,
// and its factor stays in their rows. A subset's cost is its sum of squares times its penalties.
typedef struct {
    double *factors;         // size x size for each depth
    const int64_t *starts;   // of each term's columns, and the end of the last
    const double *penalties; // of each term
    double *products;        // by depth and place: of the penalties of the terms before it
    int64_t *dropped;        // by depth: the term whose loss made the node
    int64_t *branch;         // by depth: the child last visited, or -1 on arrival
    double *costs;           // the least so far, by the number of terms
    bool *members;           // of each of those subsets
    Size size, terms, fixed, largest, depth;
} Search;

// The factor of the columns from `end` on, once those from `start` to `end` are gone. Their rows
// are rotated, one by one, into the triangle below them.
static void drop(const double *factor, Size size, Size start, Size end, double *child) {
    for (Size row = start; row < size; row++)
        for (Size column = row > end ? row : end; column < size; column++)
            child[row * size + column] = factor[row * size + column];
    for (Size row = start; row < end; row++)
        for (Size pivot = end; pivot < size; pivot++) {
            double *restrict upper = child + row * size, *restrict lower = child + pivot * size;
            double length =
                __builtin_sqrt(upper[pivot] * upper[pivot] + lower[pivot] * lower[pivot]);
            double cosine = lower[pivot] / length, sine = upper[pivot] / length;
            for (Size k = pivot; k < size; k++) {
                double above = upper[k], below = lower[k];
                upper[k] = cosine * above - sine * below;
                lower[k] = cosine * below + sine * above;
            }
        }
}

// Records each leading run of the node's terms that is the best of its size so far.
static void record_runs(Search *search, const double *factor, double *products) {
    Size size = search->size, terms = search->terms, depth = search->depth, last = size - 1;
    Size first = search->dropped[depth] + 1, base = search->fixed - depth;
    for (Size j = first; j < terms; j++)
        products[j + 1] = products[j] * search->penalties[j];
    double squares = factor[last * size + last] * factor[last * size + last];
    for (Size j = terms; j > first; j--) {
        if (base + j <= search->largest && squares * products[j] < search->costs[base + j]) {
            bool *members = search->members + (base + j) * terms;
            search->costs[base + j] = squares * products[j];
            for (Size term = 0; term < terms; term++)
                members[term] = term < j;
            for (Size level = 1; level <= depth; level++)
                members[search->dropped[level]] = false;
        }
        for (Size row = search->starts[j - 1]; row < search->starts[j]; row++)
            squares += factor[row * size + last] * factor[row * size + last];
    }
}

// Goes on until the depth is -1, or it has spent `effort`, counted in cells. Gives what it spent.
EXPORT Size search_subsets(Search *search, Size effort) {
    Size size = search->size, terms = search->terms, spent = 0;
    while (search->depth >= 0 && spent < effort) {
        // The node's terms before place j number base + j.
        Size depth = search->depth, base = search->fixed - depth;
        double *factor = search->factors + depth * size * size;
        double *products = search->products + depth * (terms + 1);
        if (search->branch[depth] < 0) {
            record_runs(search, factor, products);
            search->branch[depth] = smaller(terms - 1, search->largest - base);
        }
        Size j = search->branch[depth] - 1;
        if (j <= search->dropped[depth]) {
            search->depth--;
            continue;
        }
        search->branch[depth] = j;
        double bound = factor[size * size - 1] * factor[size * size - 1] * products[j];
        Size count = base + j + 1, most = smaller(base + terms - 1, search->largest);
        while (count <= most && !(bound < search->costs[count]))
            count++;
        if (count > most)
            continue;
        Size start = search->starts[j], end = search->starts[j + 1];
        drop(factor, size, start, end, factor + size * size);
        spent += (size - start) * (size - start) * (end > start ? end - start : 1);
        search->depth++;
        search->dropped[depth + 1] = j, search->branch[depth + 1] = -1;
        products[terms + 1 + j + 1] = products[j];
    }
    return spent;
}
