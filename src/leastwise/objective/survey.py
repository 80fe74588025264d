"""A first look at the rows: how many, how spread, and a sample that fits in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.losses import Loss
from leastwise.losses.likelihood import Likelihood
from leastwise.matrix import Batch, Matrix, join_batches
from leastwise.running.stream import Stream
from leastwise.summaries.census import Means
from leastwise.summaries.moments import Moments


@dataclass(frozen=True, eq=False)
class Survey:
    rows: int
    count: int  # the rows that those stand for
    cells: int  # the entries stored
    response: Moments
    log_weights: float  # Σ log w
    sample: Batch  # spread evenly over the rows; all of them where they are few
    columns: Moments  # of all rows or of the sample
    constant: Floats  # the best scores that ignore the columns; without a formula, the sample's
    unit: float  # the size of a score that matters
    spread: float = 1.0  # of y, if a `Likelihood` has a score in its units
    offset_sum: float = 0.0  # Σ w offset

    @classmethod
    def of(cls, batches: Stream[Batch], loss: Loss, exact: bool) -> Survey:
        """Unless `exact`, the sample's moments stand in for those of dense columns."""
        expected = batches.expected_rows or batches.sum(len)
        look = partial(_survey_batch, loss.n_classes, exact, max(expected, 1))
        rows, count, cells, response, shares, logs, offsets, pieces, columns = batches.sum(look)
        if response is None:
            raise DataError("there are no rows to fit.\nCheck the data, and its gaps and weights.")
        sample = join_batches(pieces)
        columns = columns or Moments.of(sample)
        assert columns is not None
        if not exact and sample.x.block is None and len(sample) < rows:
            # A column that is flat in the sample may not be so elsewhere.
            columns = columns if columns.spreads.all() else batches.sum(Moments.of) or columns
        shares = response.means if shares is None else shares / response.weight
        is_finite = loss.n_classes is None or shares.all()
        constant = loss.best_constant(shares) if is_finite else np.zeros(loss.outputs)
        spread = float(response.spreads[0] or abs(response.means[0]) or 1.0)
        is_direct = _is_in_units_of_y(loss, sample.y[:64], spread)
        unit = 1.0
        if is_direct:
            unit = spread if loss.is_quadratic else _robust_spread(sample.y) or spread
        found = partial(
            cls, rows, count, cells, response, logs, sample, columns, offset_sum=offsets
        )
        if isinstance(loss, Likelihood):
            in_units = any(score.in_units_of_y for score in loss.named_scores())
            constant, spread = loss.starting_scores(sample, shares), spread if in_units else 1.0
            return found(constant, 1.0, spread)
        if loss.compares_rows:  # no constant changes such a loss
            return found(np.zeros(1), 1.0)
        guess = response.means if is_direct else np.zeros(1)
        if sample.roles.offset is not None:
            constant = (guess if constant is None else constant) - sample.mean_offset
        if constant is None or (sample.roles.offset is not None and loss.outputs == 1):
            start = (guess if constant is None else constant)[0]
            constant = _best_constant(loss, sample, float(start), unit)
        return found(constant, unit)

    @property
    def weight(self) -> float:
        return self.response.weight

    @property
    def means(self) -> Means:
        return Means(self.columns.means, self.offset_sum / self.weight, self.weight / self.count)

    @property
    def is_whole(self) -> bool:
        return len(self.sample) == self.rows


def _robust_spread(values: Floats) -> float:
    return float(np.ptp(central_quantiles(values[:, None]))) / 2


def central_quantiles(table: Floats) -> Floats:
    """About the 16th, 50th and 84th percentile of each column: the mean and ± 1 sd, if normal."""
    few = np.sort(table[:: max(len(table) // 512, 1)], axis=0)
    return few.take([int(share * len(few)) for share in (0.16, 0.5, 0.84)], axis=0)


def _is_in_units_of_y(loss: Loss, y: Floats, step: float) -> bool:
    """Whether the loss depends on y − s alone."""
    if loss.n_classes:
        return False
    if loss.in_units_of_y is not None:
        return loss.in_units_of_y
    with np.errstate(all="ignore"):
        here, there = (loss.derivative(y + move, y[::-1] + move) for move in (0.0, step))
        return bool(np.isfinite(here).all() and np.allclose(here, there, rtol=1e-3, atol=0))


def _best_constant(loss: Loss, rows: Batch, start: float, unit: float) -> Floats:
    """Go downhill by doubling steps until the slope turns, and then by halving ones."""

    def is_past(score: float) -> bool:
        with np.errstate(all="ignore"):
            slope = rows.total(
                loss.derivative(rows.observed, rows.with_offset(np.full(len(rows), score)))
            )
        return not slope * step < 0

    step = unit
    step = -step if is_past(start) else step
    for _ in range(60):
        if is_past(start + step):
            break
        start, step = start + step, 2 * step
    else:
        return np.zeros(1)
    while abs(step := step / 2) > 1e-6 * unit:
        start += 0.0 if is_past(start + step) else step
    return np.array([start])


def _survey_batch(
    n_classes: int | None, exact: bool, expected: int, batch: Batch
) -> tuple[int, int, int, Moments | None, Floats | None, float, float, list[Batch], Moments | None]:
    response = Moments.of(replace(batch, x=Matrix.of(batch.y[:, None])))
    class_weights = None
    if n_classes is not None:
        counts = np.bincount(batch.y.astype(np.intp), batch.weights, n_classes)
        class_weights = counts.astype(np.float64)
    wanted = min(tuning.SAMPLE_ROWS, tuning.POOL_CELLS * len(batch) / max(batch.x.size, 1))
    sample = batch
    if 0 < 2 * wanted < expected:
        sample = batch[np.flatnonzero(batch.uniforms() < wanted / expected)]
    columns = Moments.of(batch) if exact or batch.x.block else None
    return (
        len(batch),
        batch.count,
        batch.x.size,
        response,
        class_weights,
        batch.log_weights,
        batch.offset_sum,
        [sample],
        columns,
    )
