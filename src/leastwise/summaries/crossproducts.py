"""All that least squares needs to know about some rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import Double, Numbers, as_float64, in_precision_of
from leastwise.matrix.keys import rows_by_code
from leastwise.summaries.census import Extent, Means
from leastwise.summaries.gram import (
    column_rounding,
    gram,
    grams_by_group,
    measured_gram,
    suits_kernel,
)

_SAMPLE_ROWS = 15
_PROBED_ROWS = 256
_FEW_GROUPS = 64  # whose blocks of rows fit the cache together


@dataclass(frozen=True, eq=False)
class CrossProducts:
    """Σ w z zᵀ over the rows, where z = [1, x, y] − origin.

    Measuring from a point inside the data keeps large means from swamping small spreads. The
    summary also carries a bound on its own rounding, from which a fit can tell its accuracy.
    """

    sums: Numbers
    origin: Floats  # 0 for the constant
    noise: Floats  # sums[i, j] is within about noise[i] * noise[j] of the truth
    rows: int
    log_weights: float = 0.0  # Σ log w, for the likelihood
    # Identities of the columns of x. Summaries that have them merge even if their columns differ.
    keys: tuple[Hashable, ...] = ()
    # Where `factorise` keeps its work for summaries that differ only in y. `replace` and `+` leave
    # it behind.
    shared_factors: dict[Hashable, object] | None = field(default=None, init=False, repr=False)
    offset_sum: float = 0.0  # Σ w offset

    @classmethod
    def of(cls, batch: Batch, depth: int = 0, keys: Sequence[Hashable] = ()) -> CrossProducts:
        """Summarise a batch, in float64 or, for `depth` 1 to 3, with 6 to 17 more digits."""
        origin = _typical_row(batch)
        # Overflow is left in the sums for the solver to report, by column.
        with np.errstate(all="ignore"):
            return cls._from_sums(gram(batch, origin, depth), origin, batch, depth, keys)

    @classmethod
    def by_group(
        cls, batch: Batch, groups: Ints, count: int, depth: int, keys: Sequence[Hashable]
    ) -> list[CrossProducts]:
        """A summary for each of some groups, given the group of each row."""
        if depth or count > _FEW_GROUPS or not suits_kernel(batch):
            return [cls.of(batch[rows], depth, keys) for rows in rows_by_code(groups, count)]
        origin, frequency = _typical_row(batch), batch.roles.frequency
        rows, logs = np.bincount(groups, frequency, count), np.zeros(count)
        with np.errstate(all="ignore"):
            sums = grams_by_group(batch, origin, groups, count)[0]
            noise = np.sqrt(column_rounding(batch, 0) * np.abs(sums.diagonal(0, 1, 2)))
        if batch.weights is not None:
            logs += np.bincount(groups, batch.row_log_weights, count)
        offsets = np.zeros(count)
        if batch.roles.offset is not None:
            offsets += np.bincount(groups, batch.weighted(batch.roles.offset), count)
        return [
            cls(sums[k], origin, noise[k], int(rows[k]), float(logs[k]), tuple(keys), offsets[k])
            for k in range(count)
        ]

    @classmethod
    def of_unchecked(
        cls, batch: Batch, keys: Sequence[Hashable]
    ) -> tuple[CrossProducts, Extent] | None:
        """Sum and measure rows in one reading, if that can be done and proves them fit for use.

        A NaN, an infinity or a weight that is not positive would leave its trace in the summary.
        """
        if batch.x.is_on_device or not np.isfinite(batch.x.dense[:_PROBED_ROWS]).all():
            return None
        origin = _typical_row(batch)
        with np.errstate(all="ignore"):
            sums, extent = measured_gram(batch, origin)
            products = cls._from_sums(sums, origin, batch, 0, keys)
        is_clean = np.isfinite(products.noise).all() and np.isfinite(products.log_weights)
        return (products, extent) if is_clean else None

    @classmethod
    def _from_sums(
        cls,
        sums: Numbers,
        origin: Floats,
        batch: Batch,
        depth: int,
        keys: Sequence[Hashable],
    ) -> CrossProducts:
        noise = np.sqrt(column_rounding(batch, depth) * np.abs(as_float64(sums).diagonal()))
        return cls(
            sums, origin, noise, batch.count, batch.log_weights, tuple(keys), batch.offset_sum
        )

    @property
    def weight(self) -> float:
        return float(as_float64(self.sums)[0, 0])

    @cached_property
    def means(self) -> Floats:
        """Of [1, x, y], weighted."""
        means: Floats = self.origin + as_float64(self.sums)[0] / self.weight
        return means

    @property
    def column_means(self) -> Floats:
        return self.means[1:-1]

    @property
    def training_means(self) -> Means:
        weight = self.weight
        return Means(self.column_means, float(self.offset_sum / weight), weight / max(self.rows, 1))

    @property
    def response_mean(self) -> float:
        return float(self.means[-1])

    @cached_property
    def spreads(self) -> Floats:
        """The weighted population standard deviations of [1, x, y]."""
        places, totals = np.arange(len(self.origin)), self.sums[0]
        squares = self.sums[places, places] - totals * (totals / totals[0])
        squares = np.where(as_float64(squares) > self.noise**2, as_float64(squares), 0.0)
        return np.sqrt(squares / self.weight)

    @property
    def column_spreads(self) -> Floats:
        return self.spreads[1:-1]

    @property
    def response_spread(self) -> float:
        return float(self.spreads[-1])

    def total_squares(self, intercept: bool) -> float:
        """Of the response: about its mean if there is an intercept, and else about zero."""
        return self.weight * self.response_spread**2 if intercept else float(self.norms[-1] ** 2)

    def r_squared_of_each(self) -> Floats:
        """For each column of x, the share of the response's variation that it explains alone."""
        sums = as_float64(self.centred().sums)
        sizes = np.sqrt(np.maximum(sums.diagonal(), np.finfo(float).tiny))
        return np.asarray((sums[1:-1, -1] / sizes[1:-1] / sizes[-1]) ** 2)

    @property
    def design_origin(self) -> Floats:
        """Of [1, x]."""
        return self.origin[:-1]

    @property
    def design_sums(self) -> Numbers:
        """Of [1, x]."""
        return self.sums[:-1, :-1]

    def scales(self, scaled: bool | Mask) -> Floats:
        """What each column of x is divided by, as far as a penalty is concerned."""
        spreads = self.column_spreads
        return np.where(scaled & (spreads > 0), spreads, 1.0)

    @cached_property
    def norms(self) -> Floats:
        """√(Σ w v²) for each column v of [1, x, y], measured from zero."""
        norms: Floats = np.sqrt(self.weight) * np.hypot(self.means, self.spreads)
        return norms

    def __add__(self, other: CrossProducts) -> CrossProducts:
        if self.keys != other.keys:
            keys = tuple(dict.fromkeys(self.keys + other.keys))
            return self.select(keys) + other.select(keys)
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        with np.errstate(over="ignore", invalid="ignore"):
            light = replace(light, sums=in_precision_of(heavy.sums, light.sums)).with_origin(
                heavy.origin
            )
            sums = heavy.sums + light.sums
        noise = np.hypot(heavy.noise, light.noise)
        rows, logs = self.rows + other.rows, self.log_weights + other.log_weights
        offsets = self.offset_sum + other.offset_sum
        return CrossProducts(sums, heavy.origin, noise, rows, logs, self.keys, offsets)

    def discounted(self, factor: float) -> CrossProducts:
        """As if each row had been counted `factor` times."""
        return replace(
            self,
            sums=self.sums * factor,
            noise=self.noise * factor**0.5,
            rows=round(self.rows * factor),
            log_weights=self.log_weights * factor,
            offset_sum=self.offset_sum * factor,
        )

    def with_origin(self, origin: Floats) -> CrossProducts:
        """The same rows, measured from another origin.

        With z′ = z + d and s = Σ w z: Σ w z′z′ᵀ = Σ w z zᵀ + d uᵀ + u dᵀ, u = s + d Σw / 2.
        """
        at = np.flatnonzero(origin != self.origin)
        if not len(at):
            return self
        step = in_precision_of(self.sums, self.origin) - origin
        update = step[at, None] * (self.sums[0] + step * (self.sums[0, 0] * 0.5))
        sums = self.sums.copy()
        # A slice where possible: indexing a large table by a list copies it twice.
        rows = slice(at[0], at[-1] + 1) if at[-1] - at[0] + 1 == len(at) else at
        sums[rows] += update
        sums[:, rows] += update.T
        noise = self.noise + np.abs(as_float64(step)) * self.noise[0]
        return replace(self, sums=sums, origin=origin, noise=noise)

    def centred(self) -> CrossProducts:
        return self.with_origin(np.r_[0.0, self.means[1:]])

    def take(self, columns: Ints, response: int | None = None) -> CrossProducts:
        """Only these columns of x, in this order; −1 stands for a column of zeros.

        One of x may take the place of y, as the `response`.
        """
        at = np.r_[0, columns + 1, len(self.origin) - 1 if response is None else response + 1]
        absent = np.r_[False, columns < 0, False]
        sums = self.sums[at][:, at]
        sums[absent], sums[:, absent] = 0.0, 0.0
        origin, noise = np.where(absent, 0.0, [self.origin[at], self.noise[at]])
        return replace(self, sums=sums, origin=origin, noise=noise, keys=())

    def select(self, keys: Sequence[Hashable]) -> CrossProducts:
        """The columns with these keys. One that these rows never had is all zeros."""
        if tuple(keys) == self.keys:
            return self
        chosen = self.take(self.columns_with(keys))
        return replace(chosen, keys=tuple(keys)).sharing(self.shared_factors)

    def columns_with(self, keys: Sequence[Hashable]) -> Ints:
        """Their places in x; −1 for one that these rows never had."""
        place = {key: index for index, key in enumerate(self.keys)}
        return np.array([place.get(key, -1) for key in keys], dtype=np.intp)

    def sharing(self, factors: dict[Hashable, object] | None) -> CrossProducts:
        """So that x is factorised once for all the summaries that are given these `factors`."""
        shared = replace(self)
        object.__setattr__(shared, "shared_factors", factors)
        return shared

    def in_basis(self, basis: Floats) -> CrossProducts:
        """The summary of [1, x] @ basis, where the first column of `basis` keeps the constant."""
        full = np.eye(len(self.origin))
        full[:-1, :-1] = basis
        return self.with_mixed_columns(full)

    def with_mixed_columns(self, full: Floats) -> CrossProducts:
        """That of [1, x, y] @ full, whose first column is the constant and whose last is y."""
        full = full.copy()
        # [1, x] = z + origin, so the constant's row carries the origin's image. Whatever of that
        # a float64 can hold becomes the new origin, and only the remainder stays in the map.
        image = (Double(self.origin[None, :]) @ full)[0] + full[0]
        origin = np.r_[0.0, image.high[1:]]
        full[0] = as_float64(image - origin)

        noise = self.noise @ np.abs(full)
        return replace(self, sums=full.T @ self.sums @ full, origin=origin, noise=noise)


def _typical_row(batch: Batch) -> Floats:
    """Medians of a few rows. Unlike means they keep whole numbers whole and constants exact."""
    origin = np.zeros(batch.x.width + 2)
    if len(batch):
        step = max(len(batch) // _SAMPLE_ROWS, 1)
        sample = np.sort(np.column_stack([batch.x.dense[::step], batch.y[::step]]), axis=0)
        middle = sample[len(sample) // 2]
        origin[batch.x.dense_at + 1], origin[-1] = middle[:-1], middle[-1]
    return origin
