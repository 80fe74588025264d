"""The passes in which `scale`, `poly` and the like learn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.formula.language.syntax import Call, Node, walk
from leastwise.formula.values.calculator import Calculator
from leastwise.formula.values.coding import CodedFactor, Piece
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.states import States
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
    known: States,
    types: Mapping[str, ColumnType],
    chunks: Stream[Chunk],
    frequency: str | None = None,
) -> States:
    """The states of all `calls`. Those whose arguments can be computed share each pass."""
    states = dict(known.calls)
    passes, asked = {}, {}
    while waiting := [key for key in calls if key not in states]:
        for key in waiting:
            call = calls[key]
            if key not in passes and learners(call.arguments).keys() <= states.keys():
                assert isinstance(call.transform, Learner)
                passes[key] = call.transform.learn()
                asked[key] = next(passes[key])
        tasks = [(calls[key].arguments, summarise) for key, summarise in asked.items()]
        sums = chunks.sum(
            partial(_summaries, tasks, types, replace(known, calls=dict(states)), frequency)
        )
        for key, total in zip(list(asked), sums, strict=True):
            try:
                asked[key] = passes[key].send(total)
            except StopIteration as end:
                states[key] = end.value
                del asked[key]
    return replace(known, calls=states)


def _summaries(
    tasks: list[tuple[tuple[Node, ...], Callable[..., object]]],
    types: Mapping[str, ColumnType],
    states: States,
    frequency: str | None,
    chunk: Chunk,
) -> tuple[Any, ...]:
    calculator = Calculator(chunk, types, states)
    values = [
        [np.broadcast_to(calculator.floats(node), len(chunk)) for node in nodes]
        for nodes, _ in tasks
    ]
    counts = None if frequency is None else chunk.frame[frequency].to_numpy()
    runs = [slice(None)] if counts is None else (rows for rows, _ in repetitions(counts))
    both = list(zip(tasks, values, strict=True))
    return merge_all(
        tuple(summarise(*(one[rows] for one in own)) for (_, summarise), own in both)
        for rows in runs
    )


def movable_factors(
    others: Sequence[Factor], factors: Sequence[Factor]
) -> dict[Factor, Polynomial]:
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


def saturate_pieces(pieces: Iterable[Piece], moving: Mapping[Factor, Polynomial]) -> list[Piece]:
    """The pieces with no baseline left out, then those that a change of basis spills into:
    center(x):z under one mean is center(x):z plus a multiple of z under another."""
    wholes = [tuple(CodedFactor(coded.factor, False) for coded in piece) for piece in pieces]
    found = {frozenset(piece): piece for piece in wholes}
    pending = list(found.values())
    for piece in pending:
        for coded in piece:
            rest = tuple(other for other in piece if other != coded)
            if coded.factor in moving and rest and frozenset(rest) not in found:
                found[frozenset(rest)] = rest
                pending.append(rest)
    return pending
