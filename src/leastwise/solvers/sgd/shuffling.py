"""Handing SGD its rows in random order, in memory that does not grow with them.

Every stretch of steps draws on the whole data. Otherwise a file sorted by its label would pull the
parameters towards one class after another.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Ints
from leastwise.compiled import calls
from leastwise.matrix import Batch, Matrix, join_batches
from leastwise.matrix.blocks import Sparse, join_blocks
from leastwise.objective import Survey
from leastwise.running.spool import Spool
from leastwise.running.stream import Stream
from leastwise.running.threads import in_order
from leastwise.solvers.problem import Problem
from leastwise.solvers.sgd.epochs import Visit, visits
from leastwise.tuning import CACHE_CELLS, POOL_CELLS, runs

_HEAD_ROWS = 100_000
_SHORTEST_VIEW = 1_000
_JOINED_POOLS = 4  # rows that would fill no more are all shuffled in memory


class Pool:
    """Batches in memory, among whose rows any order can be followed without copying them all."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self.parts = _join_views([batch.x for batch in batches])
        self.starts = np.cumsum([0, *map(len, self.parts)])
        self.rows = join_batches(
            [replace(one, x=Matrix.of(np.empty((len(one), 0)))) for one in batches]
        )

    def chunks(self, sampling: str, batch: int, random: np.random.Generator) -> Iterator[Visit]:
        first = self.parts[0]
        is_direct = len(self.parts) == 1 and _is_ready(first)
        is_vast = first.dense.size > 2 * POOL_CELLS
        order = visits(len(self.rows), sampling, random, is_direct and is_vast)
        # Rows that lie far apart in memory are better fetched by other threads, ahead of the steps.
        is_direct &= not (is_vast and sampling == "random")
        # The parameters of sparse columns are all brought up to date after each chunk.
        # A call must be short enough for Ctrl-C and, where its rows are copied, for the cache.
        cells = max(POOL_CELLS if is_direct else 4 * CACHE_CELLS, 4 * first.width)
        rows = cells * len(order) // (sum(x.size for x in self.parts) + 4 * len(order) + 1)
        rows = max(rows // batch, 1) * batch
        orders = (order[run] for run in runs(len(order), rows))
        if is_direct:
            return (Visit(replace(self.rows, x=first), run) for run in orders)
        return in_order(self._gather_rows, orders)

    def _gather_rows(self, run: Ints) -> Visit:
        first, rows, order, cuts = self.parts[0], run, np.arange(len(run)), np.array([0, len(run)])
        if len(self.parts) > 1:
            ranking = np.argsort(run)
            rows, order[ranking] = run[ranking], np.arange(len(run))
            cuts = np.searchsorted(rows, self.starts)
        dense, blocks = np.empty((len(rows), len(first.dense_at))), []
        for x, start, low, high in zip(self.parts, self.starts, cuts, cuts[1:], strict=False):
            own = rows[low:high] - start
            if _is_ready(x):
                calls.gather_rows(x.dense, own, dense[low:high])
            else:
                dense[low:high] = x.dense[own]
            if x.block:
                blocks.append(x.block[own])
        x = Matrix(dense, first.dense_at, join_blocks(blocks) if blocks else None)
        return Visit(replace(self.rows[rows], x=x), order)


class Shuffler:
    """The chunks of one epoch after another."""

    def __init__(self, problem: Problem, survey: Survey, sampling: str, batch: int) -> None:
        self.stream, self.sampling, self.batch = problem.batches, sampling, batch
        self.pool: Pool | None = None
        self.buckets: list[list[int]] = []
        self.spool: Spool[Batch] = Spool(budget=0)
        cells = survey.cells + 4 * survey.rows
        size = survey.sample.nbytes / len(survey.sample) * survey.rows
        is_small = size <= 8 * POOL_CELLS * _JOINED_POOLS
        if survey.is_whole:
            self.pool = Pool([survey.sample])
        # A joined copy is quicker to visit, but does not repay its cost in a single epoch.
        elif (is_small and problem.is_one_epoch) or _is_in_memory(self.stream, survey):
            self.pool = Pool([batch for batch in self.stream if len(batch)])
        elif is_small:
            self.pool = Pool([join_batches(list(self.stream))])
        elif sampling != "order":
            self._deal(math.ceil(cells / POOL_CELLS), np.random.default_rng([problem.seed, 1]))

    def chunks(self, random: np.random.Generator) -> Iterator[Visit]:
        for pool in self._pools(random):
            yield from pool.chunks(self.sampling, self.batch, random)

    def _pools(self, random: np.random.Generator) -> Iterable[Pool]:
        if self.pool is not None:
            return [self.pool]
        if not self.buckets:
            return (Pool([rows]) for rows in pools_in_order(self.stream, self.batch))
        return map(self._load, random.permutation(len(self.buckets)))

    def _load(self, bucket: int) -> Pool:
        return Pool([join_batches([self.spool[index] for index in self.buckets[bucket]])])

    def _deal(self, count: int, random: np.random.Generator) -> None:
        """Deal the rows at random into buckets on disk. Each is then a fair sample of them all."""
        buckets: list[list[int]] = [[] for _ in range(count)]
        for rows in pools_in_order(self.stream, 1):
            hands = np.array_split(random.permutation(len(rows)), count)
            for bucket, hand in zip(random.permutation(count), hands, strict=True):
                if len(hand):
                    buckets[bucket].append(len(self.spool))
                    self.spool.append(piece := rows[hand], piece.nbytes)
        self.buckets = [bucket for bucket in buckets if bucket]


def pools_in_order(
    batches: Iterable[Batch], multiple: int, most: int | None = None
) -> Iterator[Batch]:
    """The first `most` rows, in order, in pools whose lengths are multiples of `multiple`."""
    held: list[Batch] = []
    rows, room, left = 0, 0, math.inf if most is None else most
    for batch in batches:
        while len(batch):
            if not rows:
                fitting = POOL_CELLS * len(batch) // (batch.x.size + 4 * len(batch))
                room = int(min(max(fitting // multiple, 1) * multiple, left))
            held.append(batch[: room - rows])
            batch, rows = batch[room - rows :], rows + len(held[-1])
            if rows == room:
                pool, held, left, rows = join_batches(held), [], left - rows, 0
                yield pool
                if not left:
                    return
    if rows:
        yield join_batches(held)


def with_head(problem: Problem) -> tuple[Stream[Batch], Problem]:
    """The first rows of a stream that can be read only once, and the problem with them put back."""
    rest, head, rows, cells = iter(problem.batches), [], 0, 0
    for batch in rest:
        head.append(batch)
        rows, cells = rows + len(batch), cells + batch.x.size
        if rows >= _HEAD_ROWS or cells >= POOL_CELLS:
            break
    whole: Stream[Batch] = Stream([_Remainder(itertools.chain(head, rest))])
    return Stream.of([join_batches(head)]), replace(problem, batches=whole)


@dataclass(frozen=True)
class _Remainder:
    batches: Iterator[Batch]

    def read(self, position: int) -> Iterator[Batch]:
        return self.batches


def _is_in_memory(stream: Stream[Batch], survey: Survey) -> bool:
    """Whether holding all batches costs nothing: two readings of the last give the same memory."""
    if survey.rows < _SHORTEST_VIEW * len(stream.parts):
        return False
    last = replace(stream, parts=stream.parts[-1:])
    readings = [next(iter(last)).x for _ in range(2)]
    first, second = (x.sparse.data if isinstance(x.block, Sparse) else x.dense for x in readings)
    return bool(np.may_share_memory(first, second))


def _join_views(parts: list[Matrix]) -> list[Matrix]:
    """Consecutive slices of one dense array, as one view again."""
    first = parts[0].dense
    for before, x in zip([None, *parts], parts, strict=False):
        if x.block or not _is_ready(x) or x.dense.base is not first.base:
            return parts
        if before and x.dense.ctypes.data != before.dense.ctypes.data + before.dense.nbytes:
            return parts
    if first.base is None or len(first) < 2:
        return parts
    shape = sum(map(len, parts)), first.shape[1]
    return [Matrix(np.lib.stride_tricks.as_strided(first, shape), parts[0].dense_at)]


def _is_ready(x: Matrix) -> bool:
    return bool(x.dense.dtype == np.float64 and x.dense.flags.c_contiguous)
