"""A stream's sums on a Dask cluster: workers read their own parts, and summaries travel."""

from __future__ import annotations

import contextlib
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from leastwise.errors import Caveat, DataError, UsageError, quoted
from leastwise.running.progress import progress
from leastwise.running.stream import Part, Step, Stream, for_dask, merge_all, run_steps

if TYPE_CHECKING:
    from distributed import Client, Future


T = TypeVar("T")

_CONNECT_SECONDS = 5
_FAN_IN = 8


def runner_for(client: Client | None) -> Cluster | None:
    if client is None:
        return None
    if not hasattr(client, "submit") or not hasattr(client, "nthreads"):
        raise UsageError(
            f"client must be a dask.distributed.Client, not {quoted(client)}.\n"
            "Make one with Client(address)."
        )
    if getattr(client, "status", None) in ("closing", "closed"):
        raise UsageError("the Dask client is closed.\nMake a new one, or leave client out.")
    return Cluster(client)


@contextlib.contextmanager
def connect(address: str | None) -> Iterator[Client | None]:
    """A client of the scheduler at this address, if there is an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "--client needs Dask, which is not installed.\nInstall leastwise with its extra [dask]."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise DataError(
            f"no Dask scheduler answers at {quoted(address)}.\n"
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from None
    with client:
        yield client


@dataclass
class Cluster:
    """One task for each part, and a tree of tasks to merge. Dask reruns whatever a worker loses."""

    client: Client
    # The rows of each part, once a pass has counted them, by the identity of the list of parts.
    _lengths: dict[int, tuple[Sequence[Part], list[int]]] = field(default_factory=dict)

    def sum(self, stream: Stream[T]) -> T:
        layer = self._submit(_sum_part, stream)
        leaves = list(layer)
        while len(layer) > 1:
            groups = (layer[start : start + _FAN_IN] for start in range(0, len(layer), _FAN_IN))
            layer = [self.client.submit(merge_all, group, pure=False) for group in groups]
        self._wait(leaves)
        summary: T
        summary, lengths, noticed = self._result(layer[0])
        self._lengths[id(stream.parts)] = stream.parts, lengths
        # Warnings about a file arise where it is read; all of a table's parts share one list.
        known = getattr(stream.parts[0], "warnings", [])
        known.extend(warning for warning in dict.fromkeys(noticed) if warning not in known)
        return summary

    def cached(self, stream: Stream[T]) -> Stream[T]:
        kept = self._submit(_CachedPart.of, stream.with_positions())
        return Stream([_OnWorker(future) for future in kept], stream.expected_rows, runner=self)

    def regroup(self, dealt: Stream[Any], join: Callable[[Any], T], count: int) -> Stream[T]:
        kept = self._submit(_CachedPart.of, dealt.with_positions())
        self._wait(kept)
        joining = self._send_steps((join,))
        # A task for each share, so that only the share travels to where it is joined.
        shares_by_place = (
            self.client.map(_CachedPart.share, kept, place=n, pure=False) for n in range(count)
        )
        joined = [
            self.client.submit(_CachedPart.join, shares, joining, pure=False)
            for shares in shares_by_place
        ]
        return Stream([_OnWorker(future) for future in joined], dealt.expected_rows, runner=self)

    def number(self, stream: Stream[object]) -> None:
        if id(stream.parts) not in self._lengths and len(stream.parts) > 1:
            self.sum(Stream(stream.parts, steps=(len,)))

    def _submit(self, task: Callable[..., object], stream: Stream[object]) -> list[Future]:
        self._await_worker()
        _, lengths = self._lengths.get(id(stream.parts), (None, [0] * len(stream.parts)))
        starts = [0, *itertools.accumulate(lengths)][:-1]
        parts = [for_dask(part, self.client) for part in stream.parts]
        steps = self._send_steps(stream.steps)
        keys = [f"leastwise-{uuid.uuid4().hex}" for _ in parts]
        return list(self.client.map(task, parts, starts, steps=steps, key=keys))

    def _send_steps(self, steps: tuple[Step, ...]) -> Future:
        """Sent once, not with every task: the steps hold the design and the current weights."""
        return self.client.submit(_Steps.unwrap, _Steps(steps), pure=False)

    def _await_worker(self) -> None:
        try:
            if not self.client.nthreads():
                self.client.wait_for_workers(1, timeout=6 * _CONNECT_SECONDS)
        except TimeoutError:
            raise DataError(
                "the Dask cluster has no workers.\nStart some with `dask worker ADDRESS`."
            ) from None
        except (OSError, RuntimeError) as fault:
            raise DataError(
                "the Dask client has lost its scheduler.\n"
                "Start the cluster again, and make a new client."
            ) from fault

    def _wait(self, futures: list[Future]) -> None:
        from distributed import as_completed

        with progress("reading") as show:
            for done, future in enumerate(as_completed(futures, loop=self.client.loop), start=1):
                if future.status == "error":
                    # The first in the order of the data, as a local fit would report.
                    for earlier in futures:
                        if earlier.exception() is not None:
                            self._result(earlier)
                show(done / len(futures), f"{done:,} of {len(futures):,} parts")

    def _result(self, future: Future) -> Any:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            return future.result()
        except (KilledWorker, CancelledError) as fault:
            raise DataError(
                f"the Dask cluster could not finish: {fault}\n"
                "See the workers' logs; if they ran out of memory, pass a smaller batch_rows."
            ) from None


@dataclass(frozen=True)
class _Steps:
    """Opaque to Dask, which would take a tuple that starts with a function for a call."""

    steps: tuple[Step, ...]

    def unwrap(self) -> _Steps:
        return self

    def run_on(self, part: Part, position: int) -> Iterator[tuple[int, Any]]:
        return (run_steps(self.steps, piece) for piece in part.read(position))


@dataclass(frozen=True)
class _CachedPart:
    """A part's items, in a worker's memory, which Dask spills to its disk when it must."""

    items: list[Any]

    @classmethod
    def of(cls, part: Part, position: int, steps: _Steps) -> _CachedPart:
        return cls([item for _, item in steps.run_on(part, position)])

    @classmethod
    def join(cls, shares: list[_CachedPart], steps: _Steps) -> _CachedPart:
        return cls([steps.steps[0]([item for kept in shares for item in kept.items])])

    def share(self, place: int) -> _CachedPart:
        return _CachedPart([shares[place] for shares in self.items])

    def read(self, position: int) -> Iterator[Sized]:
        return iter(self.items)

    def __sizeof__(self) -> int:
        shares = (item if isinstance(item, list) else [item] for item in self.items)
        return sum(getattr(one, "nbytes", 0) for one in itertools.chain.from_iterable(shares))


@dataclass(frozen=True)
class _OnWorker:
    future: Future

    def for_dask(self, client: Client) -> Future:
        return self.future

    def read(self, position: int) -> Iterator[Sized]:
        """For work that must go row by row, such as SGD: the items come to the client."""
        kept: _CachedPart = self.future.result()
        return kept.read(position)


def _sum_part(part: Part, position: int, steps: _Steps) -> tuple[object, list[int], list[Caveat]]:
    rows, summary = merge_all(steps.run_on(part, position))
    return summary, [rows], list(getattr(part, "warnings", []))
