"""The one loop: read parts, map a function over their items, and merge the results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from leastwise.running.progress import progress
from leastwise.running.spool import MEMORY_BUDGET, Spool
from leastwise.running.threads import in_order

if TYPE_CHECKING:
    from distributed import Client, Future


T = TypeVar("T", covariant=True)
U = TypeVar("U")
S = TypeVar("S")
Piece = TypeVar("Piece", bound=Sized)
Step: TypeAlias = Callable[[Any], Any]  # each takes what the one before it gives


class Part(Protocol):
    """A share of the rows that one worker can read by itself: a file, a row group, a slice."""

    def read(self, position: int) -> Iterator[Sized]:
        """Yield the rows in pieces, given how many rows of the whole come before this part."""


class Runner(Protocol):
    """Where a stream's work is done, if not on this machine's threads."""

    def sum(self, stream: Stream[S]) -> S: ...

    def cached(self, stream: Stream[U]) -> Stream[U]: ...

    def regroup(self, dealt: Stream[Any], join: Callable[[Any], U], count: int) -> Stream[U]: ...

    def number(self, stream: Stream[object]) -> None: ...


@dataclass(frozen=True)
class Stream(Generic[T]):
    """Items that can be gone through any number of times, always in the same order.

    Parts are read one after another; the steps run on all cores. Every source yields at least
    one piece, if only an empty one, so a sum always has a value.
    """

    parts: Sequence[Part]
    expected_rows: int | None = None  # an estimate, for the progress bar
    steps: tuple[Step, ...] = ()
    runner: Runner | None = field(default=None, repr=False)

    @staticmethod
    def of(pieces: Sequence[Piece]) -> Stream[Piece]:
        """Of pieces that are already in memory."""
        return Stream([InMemory(one) for one in pieces], sum(map(len, pieces)))

    def map(self, step: Callable[[T], U]) -> Stream[U]:
        return Stream(self.parts, self.expected_rows, (*self.steps, step), self.runner)

    def sum(self, summarise: Callable[[T], S]) -> S:
        """Summarise each item and merge the summaries with `+`; tuples merge place by place."""
        summaries = self.map(summarise)
        return self.runner.sum(summaries) if self.runner else merge_all(summaries)

    def collect(self) -> list[T]:
        """The items, which a runner works out where their rows are."""
        return self.sum(_in_list)

    def cached(
        self, size: Callable[[T], int] = attrgetter("nbytes"), budget: int = MEMORY_BUDGET
    ) -> Stream[T]:
        """Do the steps now and keep their results, of `size` bytes each, for the passes to come.

        The items must have a length. Each becomes a part, so `parts` gives random access.
        """
        if self.runner:
            return self.runner.cached(self)
        spool: Spool[Any] = Spool(budget)
        for item in self:
            spool.append(item, size(item))
        return stream_of_spool(spool)

    def gathered(self) -> Stream[T]:
        """In this process's memory: for few rows and many passes, where a cluster only delays."""
        items: list[Any] = self.collect()
        return Stream.of(items)

    def regroup(
        self,
        deal: Callable[[T], Sequence[Any]],
        join: Callable[[Sequence[Any]], U],
        count: int,
        budget: int = MEMORY_BUDGET,
    ) -> Stream[U]:
        """Deal each item into `count` shares, and keep `count` new items: the first joins all the
        first shares, and so on. What exceeds the `budget`, in bytes, waits on disk."""
        if self.runner:
            return self.runner.regroup(self.map(deal), join, count)
        spool: Spool[Any] = Spool(budget)
        for shares in self.map(deal):
            for share in shares:
                spool.append(share, share.nbytes)
        parts = [_SpooledShares(spool, range(first, len(spool), count)) for first in range(count)]
        return Stream(parts, steps=(join,)).cached(budget=budget)

    def head(self, rows: int) -> Stream[T]:
        """The first pieces, up to the one that brings the count to `rows`."""
        return Stream([_Head(self, rows)], rows, self.steps)

    def on(self, runner: Runner | None) -> Stream[T]:
        """Have the runner do the sums, unless the rows can only be read by this process."""
        if runner is None or not self.can_be_sent:
            return replace(self, runner=None)
        shares = (part.shares() if hasattr(part, "shares") else [part] for part in self.parts)
        return replace(self, parts=[one for own in shares for one in own], runner=runner)

    @property
    def can_be_sent(self) -> bool:
        """False for rows that arrive here once, as from standard input."""
        return all(getattr(part, "can_be_sent", True) for part in self.parts)

    def with_positions(self) -> Stream[T]:
        """With positions that hold from the first pass. Workers must count their parts for that."""
        if self.runner:
            self.runner.number(self)
        return self

    def __iter__(self) -> Iterator[T]:
        rows = 0
        with progress("reading") as show:
            for count, item in in_order(partial(run_steps, self.steps), self._pieces()):
                rows += count
                share = min(rows / self.expected_rows, 1.0) if self.expected_rows else None
                show(share, f"{rows:,} rows")
                yield item

    def _pieces(self) -> Iterator[Sized]:
        position = 0
        for part in self.parts:
            for piece in part.read(position):
                position += len(piece)
                yield piece


@dataclass(frozen=True)
class InMemory:
    """A part that is one piece already in memory."""

    piece: Sized

    def read(self, position: int) -> Iterator[Sized]:
        yield self.piece


@dataclass(frozen=True)
class _Head:
    stream: Stream[object]
    rows: int

    def read(self, position: int) -> Iterator[Sized]:
        for piece in self.stream._pieces():
            yield piece
            position += len(piece)
            if position >= self.rows:
                return


@dataclass(frozen=True)
class _SpooledPart:
    spool: Spool[Sized]
    index: int

    def read(self, position: int) -> Iterator[Sized]:
        yield self.spool[self.index]


@dataclass(frozen=True)
class _SpooledShares:
    spool: Spool[Sized]
    indices: range

    def read(self, position: int) -> Iterator[Sized]:
        yield [self.spool.pop(index) for index in self.indices]


def _in_list(item: U) -> list[U]:
    return [item]


def stream_of_spool(spool: Spool[Any]) -> Stream[Any]:
    return Stream([_SpooledPart(spool, index) for index in range(len(spool))], spool.rows)


def merge(left: Any, right: Any) -> Any:
    """None is no rows. Tuples merge by place, dicts by key, frozen sets by union, others by `+`."""
    if left is None or right is None:
        return right if left is None else left
    if type(left) is tuple:
        return tuple(map(merge, left, right))
    if type(left) is dict:
        return left | {key: merge(left.get(key), one) for key, one in right.items()}
    return left | right if type(left) is frozenset else left + right


def merge_all(summaries: Iterable[S]) -> S:
    """Merge in order and in a balanced tree, so that rounding grows with log(n), not n."""
    subtrees: list[S] = []
    for count, summary in enumerate(summaries, start=1):
        subtrees.append(summary)
        # As in a binary counter: each trailing zero of the count is a carry.
        for _ in range((count & -count).bit_length() - 1):
            subtrees[-2:] = [merge(*subtrees[-2:])]
    while len(subtrees) > 1:
        subtrees[-2:] = [merge(*subtrees[-2:])]
    return subtrees[0]


def for_dask(part: Part, client: Client) -> Part | Future:
    """What to hand a Dask task: the part itself, unless it has a future to stand for it."""
    return part.for_dask(client) if hasattr(part, "for_dask") else part


def run_steps(steps: Sequence[Step], piece: Sized) -> tuple[int, Any]:
    """The rows that a piece had, and what the steps make of it."""
    count = len(piece)
    for step in steps:
        piece = step(piece)
    return count, piece
