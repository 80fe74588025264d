"""Rows that are ready for a solver: taking some, joining them, and their scores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix.blocks import Renumbering, Sparse, join_blocks, take_rows
from leastwise.matrix.keys import random_keys, rows_by_code
from leastwise.matrix.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Roles:
    """What a row has besides its columns and its response. Each is a value for every row."""

    weights: Floats | None = None  # precision weights × frequency × trials
    frequency: Floats | None = None  # how many rows each stands for
    multipliers: Floats | None = None  # of a solver that keeps a slope for each row
    trials: Floats | None = None  # of which y is the share that succeeded
    censoring: Floats | None = None  # 0 where y is exact; 1 or −1 where the truth is above or below
    entry: Floats | None = None  # the time from which the row is at risk, until y
    stratum: Ints | None = None  # keys of 64 bits; a row is compared only with those of its own
    slots: Ints | None = None  # rows × [end, any entry]: its places among the times of events
    offset: Floats | None = None  # added to the scores
    cluster: Ints | None = None  # keys of 64 bits: rows, or rows × ways
    sampling: Ints | None = None  # rows × [its stratum in the sample, the units drawn from that]
    time: Floats | None = None
    absorbed: Ints | None = None  # rows × categories: the levels whose effects are to be fitted

    @classmethod
    def of(cls, **roles: Any) -> Roles:
        """From precision weights, which are multiplied by the frequency and the trials."""
        factors = [roles[name] for name in ("weights", "frequency", "trials") if name in roles]
        weights = math.prod(factors[1:], start=factors[0]) if factors else None
        return cls(**roles | {"weights": weights})

    @classmethod
    def join(cls, parts: Sequence[Roles]) -> Roles:
        names = parts[0].present()
        return cls(**{name: np.concatenate([vars(one)[name] for one in parts]) for name in names})

    def present(self) -> dict[str, Any]:
        return {name: values for name, values in vars(self).items() if values is not None}


@dataclass(frozen=True, eq=False)
class Batch:
    """Complete, finite rows of positive weight. It may be empty."""

    x: Matrix
    y: Floats  # the response; for classes, each row's place in the list of classes
    roles: Roles = Roles()
    # The rows' places in the whole data, from 0; one number where they are consecutive.
    places: Ints | int = 0

    def __len__(self) -> int:
        return len(self.y)

    @property
    def observed(self) -> Floats:
        """What a loss is given: y, or if that is censored, rows × [y, censoring] and any entry."""
        if self.roles.censoring is None:
            return self.y
        entry = [] if self.roles.entry is None else [self.roles.entry]
        return np.array([self.y, self.roles.censoring, *entry]).T

    @property
    def nbytes(self) -> int:
        """Roughly, for deciding what to keep in memory."""
        per_entry = 12 if isinstance(self.x.block, Sparse) else 4
        return (
            self.x.dense.nbytes
            + per_entry * (self.x.size - self.x.dense.size)
            + 8 * (2 + len(self.roles.present())) * len(self)
        )

    @property
    def positions(self) -> Ints:
        if isinstance(self.places, int):
            return np.arange(self.places, self.places + len(self))
        return self.places

    @property
    def weights(self) -> Floats | None:
        return self.roles.weights

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def count(self) -> int:
        """The rows that these stand for."""
        return len(self) if self.roles.frequency is None else int(self.roles.frequency.sum())

    @property
    def log_weights(self) -> float:
        """Σ log w over the rows that these stand for."""
        return 0.0 if self.weights is None else float(self.row_log_weights.sum())

    @property
    def row_log_weights(self) -> Floats:
        """Each row's part of that."""
        logs, frequency = np.log(self.per_copy(self.row_weights)), self.roles.frequency
        return logs if frequency is None else logs * frequency

    @property
    def row_offsets(self) -> Floats:
        return np.zeros(len(self)) if self.roles.offset is None else self.roles.offset

    @property
    def mean_offset(self) -> float:
        offset = self.roles.offset
        return 0.0 if offset is None else float(np.average(offset, weights=self.weights))

    @property
    def offset_sum(self) -> float:
        """Σ w offset."""
        return 0.0 if self.roles.offset is None else self.total(self.roles.offset)

    def per_copy(self, values: Floats) -> Floats:
        """Of something that a row adds to a sum, the part of one of the rows it stands for."""
        return values if self.roles.frequency is None else values / self.roles.frequency

    def without_frequency(self) -> Batch:
        """With each row standing for itself alone."""
        if self.roles.frequency is None:
            return self
        return self.with_roles(weights=self.per_copy(self.row_weights), frequency=None)

    def weighted(self, values: Floats) -> Floats:
        """Values for each row, or rows of them, times the weights."""
        return values if self.weights is None else (values.T * self.weights).T

    def total(self, values: Floats) -> float:
        return float(self.weighted(values).sum())

    def with_roles(self, **roles: Any) -> Batch:
        return replace(self, roles=replace(self.roles, **roles))

    def with_columns(self, columns: Renumbering) -> Batch:
        return replace(self, x=self.x.take(columns))

    def by_class(self, weights: Sequence[float] | None) -> Batch:
        """With each row's weight times that of its class."""
        if weights is None:
            return self
        return self.with_roles(weights=self.weighted(np.take(weights, self.y.astype(np.intp))))

    def scores(self, coef: Floats) -> Floats:
        """b₀ + x·b + offset, for outputs × [1, x] coefficients: rows, or rows × outputs."""
        return self.with_offset(self.x.matvec(coef[0] if len(coef) == 1 else coef.T))

    def with_offset(self, scores: Floats) -> Floats:
        return scores if self.roles.offset is None else (scores.T + self.roles.offset).T

    def without_offset(self) -> Batch:
        return self if self.roles.offset is None else self.with_roles(offset=None)

    def __getitem__(self, rows: slice | Ints | Mask) -> Batch:
        places: Ints | int
        if isinstance(rows, slice) and rows.step is None and isinstance(self.places, int):
            places = self.places + rows.indices(len(self))[0]
        elif isinstance(self.places, int) and not isinstance(rows, slice) and rows.dtype != bool:
            places = self.places + np.asarray(rows, dtype=np.intp)
        else:
            places = self.positions[rows]
        roles = {name: take_rows(values, rows) for name, values in self.roles.present().items()}
        x, y = self.x[rows], take_rows(self.y, rows)
        return Batch(x, y, Roles(**roles), places)

    def deal(self, keys: Ints, count: int) -> list[Batch]:
        """Into `count` shares of about one size, with the rows of each key together."""
        return [self[rows] for rows in rows_by_code(random_keys(keys) % count, count)]

    def cut(self, length: int) -> Iterator[Batch]:
        if len(self) <= length or self.x.is_on_device:
            return iter([self])
        return (self[run] for run in tuning.runs(len(self), length))

    def blocks(self, fewest: int = 256) -> Iterator[Batch]:
        """Runs of rows that stay in the cache, and are long beside a sum for each column."""
        if isinstance(self.x.block, Sparse):  # their entries lie all over the cache anyway
            return iter([self])
        fewest = max(fewest, 8 * self.x.width if self.x.block else 0)
        return self.cut(tuning.block_rows(self.x.size // max(len(self), 1), fewest))

    def uniforms(self) -> Floats:
        """For each row a number in [0, 1) that depends on its position alone, to sample by."""
        return np.asarray(random_keys(self.positions) * 2.0**-63, dtype=np.float64)


def join_batches(batches: Sequence[Batch]) -> Batch:
    """The rows of all, in float64 and row by row in memory, without their places."""
    first, *later = batches = [batch for batch in batches if len(batch)] or batches[:1]
    dense, block = first.x.dense, first.x.block
    if later:
        dense = np.empty((sum(map(len, batches)), dense.shape[1]))
        np.concatenate([batch.x.dense for batch in batches], out=dense)
        block = block and join_blocks([batch.x.block for batch in batches if batch.x.block])
    x = Matrix(np.ascontiguousarray(dense, dtype=np.float64), first.x.dense_at, block)
    roles = Roles.join([batch.roles for batch in batches])
    y = np.concatenate([batch.y for batch in batches], dtype=np.float64)
    return Batch(x, y, roles)


def repetitions(frequency: Floats) -> Iterator[tuple[Ints, Ints]]:
    """In runs that fit in memory: the row that each repeated row is, and which copy of it."""
    ends = np.cumsum(frequency, dtype=np.int64)
    total = int(ends[-1]) if len(ends) else 0
    for run in tuning.runs(total, tuning.CACHE_CELLS):
        places = np.arange(*run.indices(total))
        rows = np.searchsorted(ends, places, side="right")
        yield rows, ends[rows] - 1 - places
