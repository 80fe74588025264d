"""The passes in which `scale`, `poly` and the like learn, and pooling what they learned."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.formula.calculator import Calculator, require_enough
from leastwise.formula.coding import Coded, Piece
from leastwise.formula.factors import Factor, Role
from leastwise.formula.layout import KEY_JOINER, axis_of
from leastwise.formula.levels import SeenLevels
from leastwise.formula.syntax import Call, Node, walk
from leastwise.matrix.batch import repetitions
from leastwise.running.stream import Stream, merge_all
from leastwise.sources.table import Chunk, ColumnType
from leastwise.transforms.base import Learner
from leastwise.transforms.polynomials import Polynomial


def learners(nodes: Iterable[Node]) -> dict[str, Call]:
    """The calls that learn, by their text."""
    return {
        part.text: part
        for node in nodes
        for part in walk(node)
        if isinstance(part, Call) and isinstance(part.transform, Learner)
    }


def learn(
    calls: Mapping[str, Call],
    known: Mapping[str, Any],
    types: Mapping[str, ColumnType],
    chunks: Stream[Chunk],
    frequency: str | None = None,
) -> dict[str, Any]:
    """The states of all `calls`. Those whose arguments can be computed share each pass."""
    states = dict(known)
    passes, asked = {}, {}
    while waiting := [key for key in calls if key not in states]:
        for key in waiting:
            call = calls[key]
            if key not in passes and learners([call.argument]).keys() <= states.keys():
                assert isinstance(call.transform, Learner)
                passes[key] = call.transform.learn()
                asked[key] = next(passes[key])
        tasks = [(calls[key].argument, summarise) for key, summarise in asked.items()]
        sums = chunks.sum(partial(_summaries, tasks, types, dict(states), frequency))
        for key, total in zip(list(asked), sums, strict=True):
            try:
                asked[key] = passes[key].send(total)
            except StopIteration as end:
                states[key] = end.value
                del asked[key]
    return states


def _summaries(
    tasks: list[tuple[Node, Callable[[Floats], Any]]],
    types: Mapping[str, ColumnType],
    states: Mapping[str, Any],
    frequency: str | None,
    chunk: Chunk,
) -> tuple[Any, ...]:
    calculator = Calculator(chunk, types, states)
    columns = [(calculator.floats(node), summarise) for node, summarise in tasks]
    counts = None if frequency is None else chunk.frame[frequency].to_numpy()
    runs = [slice(None)] if counts is None else (rows for rows, _ in repetitions(counts))
    return merge_all(tuple(summarise(one[rows]) for one, summarise in columns) for rows in runs)


def movable(others: Sequence[Factor], factors: Sequence[Factor]) -> dict[Factor, Polynomial]:
    """The factors whose sums can be moved to another state by a linear map: polynomials that
    are nowhere inside another function, nor in the `others`: the response and offsets."""
    outermost, inner = {}, [one.node for one in others]
    for factor in factors:
        match factor.node:
            case Call(transform=Polynomial() as transform) if factor.role is Role.NUMBERS:
                outermost[factor] = transform
                inner.append(factor.node.argument)
            case _:
                inner.append(factor.node)
    fixed = learners(inner)
    return {factor: one for factor, one in outermost.items() if factor.key not in fixed}


def saturated(pieces: Iterable[Piece], moving: Mapping[Factor, Polynomial]) -> list[Piece]:
    """The pieces with no baseline left out, then those that a change of basis spills into:
    center(x):z under one mean is center(x):z plus a multiple of z under another."""
    wholes = [tuple(Coded(coded.factor, False) for coded in piece) for piece in pieces]
    found = {frozenset(piece): piece for piece in wholes}
    pending = list(found.values())
    for piece in pending:
        for coded in piece:
            rest = tuple(other for other in piece if other != coded)
            if coded.factor in moving and rest and frozenset(rest) not in found:
                found[frozenset(rest)] = rest
                pending.append(rest)
    return pending


def change_of_basis(
    moving: Mapping[Factor, Polynomial],
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    keys: Sequence[str],
) -> Floats | None:
    """Each column is a product of factors' columns, so expand each of those and multiply out."""
    expansions: dict[str, list[tuple[str, float]]] = {}
    for factor, transform in moving.items():
        before, after = old[factor.key], new[factor.key]
        if before == after:
            continue
        assert isinstance(factor.node, Call)
        require_enough(factor.node, before)
        require_enough(factor.node, after)
        axis = axis_of(factor, SeenLevels())
        parts = ["", *axis.keys()]  # "" is the constant
        change = transform.change_of_basis(before, after)
        for k in range(1, len(parts)):
            expansions[parts[k]] = list(zip(parts[: k + 1], change[: k + 1, k], strict=True))
    if not expansions:
        return None
    places = {key: place for place, key in enumerate(["", *keys])}
    result = np.zeros((len(places), len(places)))
    for key, column in places.items():
        sums = [expansions.get(part, [(part, 1.0)]) for part in key.split(KEY_JOINER)]
        for chosen in itertools.product(*sums):
            row = places[KEY_JOINER.join(part for part, _ in chosen if part)]
            result[row, column] = math.prod(weight for _, weight in chosen)
    return result
