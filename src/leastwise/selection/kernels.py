"""The lower branches of the best-subset search for least squares, compiled.

This is the dropping-columns tree of Gatu and Kontoghiorghes. A node holds the triangular factor of
its free columns and the response, with the fixed ones projected out. Every leading run of its
terms has its residual sum of squares for free, and a child costs a few Givens rotations.
"""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.running.jit import kernel


@kernel
def search(
    factors: Floats,
    terms: Ints,
    starts: Ints,
    tolls: Floats,
    fixed: Ints,
    paid: Floats,
    costs: Floats,
    members: Mask,
    effort: float,
) -> float:
    """Lower `costs`, and set `members`, by the subsets with all of `fixed` and any of `terms`.

    Here a cost is the residual sum of squares times the terms' `tolls`. `factors` has a table for
    each depth, the root's first, in which term j has the columns from `starts[j]`. `paid[d, j]` is
    for the tolls before place j at depth d; the caller gives those of `fixed`. Returns what is
    left of `effort`, counted in cells of the factors; it stops early if that runs out.
    """
    count, last, largest = len(terms), factors.shape[1] - 1, len(costs) - 1
    # Dropping a term moves nothing to its right, so a node's columns are the root's from some
    # term on, and its factor stays in their rows.
    dropped = np.full(count + 1, -1)  # by depth: the term whose loss made the node
    branch = np.full(count + 1, -1)  # the child last visited, or −1 on arrival

    depth = 0
    while depth >= 0 and effort > 0:
        factor, first = factors[depth], dropped[depth] + 1
        base = len(fixed) - depth  # the node's terms before place j number base + j
        if branch[depth] < 0:
            for j in range(first, count):
                paid[depth, j + 1] = paid[depth, j] * tolls[terms[j]]
            squares = factor[last, last] ** 2
            for j in range(count, first, -1):
                if base + j <= largest and squares * paid[depth, j] < costs[base + j]:
                    costs[base + j] = squares * paid[depth, j]
                    _mark(members[base + j], fixed, terms[:j], dropped[1 : depth + 1], terms)
                for row in range(starts[j - 1], starts[j]):
                    squares += factor[row, last] ** 2
            branch[depth] = min(count - 1, largest - base)
        j = branch[depth] - 1
        if j < first:
            depth -= 1
            continue
        branch[depth] = j
        bound = factor[last, last] ** 2 * paid[depth, j]
        for size in range(base + j + 1, min(base + count - 1, largest) + 1):
            if bound < costs[size]:
                _drop(factor, starts[j], starts[j + 1], factors[depth + 1])
                effort -= (last - starts[j]) ** 2 * max(starts[j + 1] - starts[j], 1)
                depth += 1
                dropped[depth], branch[depth], paid[depth, j + 1] = j, -1, paid[depth - 1, j]
                break
    return effort


@kernel
def _mark(members: Mask, fixed: Ints, leading: Ints, dropped: Ints, terms: Ints) -> None:
    for term in range(len(members)):
        members[term] = False
    for term in fixed:
        members[term] = True
    for term in leading:
        members[term] = True
    for place in dropped:
        members[terms[place]] = False


@kernel
def _drop(factor: Floats, start: int, end: int, child: Floats) -> None:
    """The factor of the columns from `end` on, once those from `start` to `end` are gone.

    The rows of the dropped columns are rotated, one by one, into the triangle below them.
    """
    size = len(factor)
    for row in range(start, size):
        for column in range(max(row, end), size):
            child[row, column] = factor[row, column]
    for row in range(start, end):
        for pivot in range(end, size):
            upper, lower = child[row, pivot:], child[pivot, pivot:]
            length = np.sqrt(upper[0] ** 2 + lower[0] ** 2)
            cosine, sine = lower[0] / length, upper[0] / length
            for k in range(len(lower)):
                above, below = upper[k], lower[k]
                upper[k], lower[k] = cosine * above - sine * below, cosine * below + sine * above
