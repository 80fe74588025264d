"""Leave-one-out for least squares with no refits: without row i, its residual is rᵢ / (1 − hᵢ)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise import limits
from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import admit_rows, as_least_squares
from leastwise.dataset.tables import TableCoder, coder_of, train_design
from leastwise.errors import Caveat, counted
from leastwise.fitting.plan import Plan, Request, sums_suffice
from leastwise.fitting.ranges import check_range
from leastwise.fitting.route import least_squares
from leastwise.formula import FormulaDesign
from leastwise.inference.mean_error import MeanError
from leastwise.losses import Loss
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.doubledouble import FULL_DEPTH, as_float64, in_precision_of
from leastwise.selection.datasets import with_cached_chunks
from leastwise.selection.folds import EachRow
from leastwise.selection.unseen import UnseenLevels
from leastwise.solvers.direct import LeastSquares, solve_precisely
from leastwise.sources import Chunk
from leastwise.summaries import CrossProducts
from leastwise.summaries.redundancy import redundancy_warnings
from leastwise.transforms.categories import Level
from leastwise.tuning import block_rows

# 1 − h under this is rounding: in float64, and at the full depth of the sums.
_ROUNDING, _PRECISE_ROUNDING = 1e-9, 1e-18


@dataclass(frozen=True, eq=False)
class LeaveOneOutErrors:
    datasets: list[Dataset]
    loss: Loss
    train_errors: list[float]
    errors: MeanError
    warnings: list[Caveat]


def has_shortcut(design: FormulaDesign, request: Request) -> bool:
    """Whether the columns span the same space whichever row is left out of their learning.

    center(x):z under another mean gains a multiple of z, so z must be a term too.
    """
    is_free = not request.settings.penalty and request.settings.constraints is None
    if design.frozen or not (is_free and sums_suffice(request, design)):
        return False
    terms = {frozenset(factor.key for factor in term.factors) for term in design.coded}
    spanned = terms | {frozenset()} if design.intercept else terms
    return all(term - {key} in spanned for term in terms for key in term & design.learners.keys())


def leave_one_out(planned: Sequence[Dataset], request: Request) -> LeaveOneOutErrors | None:
    """None if the levels prove too many for cross-products."""
    datasets, fits = [], []
    for data in with_cached_chunks(planned) if planned[1:] else planned:
        data, products = train_design(data).summarise(most_columns=limits.dense_width())
        if products is None:
            return None
        datasets.append(data)
        fits.append(_solve(data, products, request))
    loss = Plan.of(request, datasets[0].design).loss
    errors, residual_squares = datasets[0].pieces.sum(partial(_errors, fits))
    designs = [fit.coder.design for fit in fits]
    unseen = UnseenLevels.of(((design, _single_rows(design)) for design in designs), EachRow())
    if not errors.units:
        raise unseen.refusal()
    warnings = [
        warning
        for fit in fits
        for warning in redundancy_warnings(fit.solution.factor, fit.coder.design.names)
    ]
    if unpredictable := datasets[0].census.rows - errors.units:
        warnings += unseen.warnings
        warnings.append(
            Caveat(
                "leverage_one",
                f"the test error leaves out {counted(unpredictable, 'row')} of leverage 1.",
                "Such a row alone settles some coefficient, so the other rows cannot predict it.",
            )
        )
    train_errors = residual_squares / fits[0].solution.products.weight
    return LeaveOneOutErrors(datasets, loss, train_errors.tolist(), errors, warnings)


@dataclass(frozen=True, eq=False)
class _Solution:
    coder: TableCoder
    solution: LeastSquares
    depth: int

    def residuals(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """r and 1 − h, which is 0 where it is only rounding."""
        batch = as_least_squares(self.coder, self.coder.batch(chunk, self.depth > 0))
        batch = batch.without_frequency()
        blocks = batch.cut(block_rows(batch.x.width))
        rest = np.concatenate(list(map(self._one_less_leverage, blocks)))
        rounding = _PRECISE_ROUNDING if self.depth == FULL_DEPTH else _ROUNDING
        return self.solution.factor.residuals(batch), np.where(rest > rounding, rest, 0.0)

    def _one_less_leverage(self, batch: Batch) -> Floats:
        """1 − w ‖([1, x] − origin) R⁻¹‖², in the precision of R."""
        factor, x = self.solution.factor, batch.x
        whitener = factor.design_whitener
        rows = in_precision_of(whitener, np.column_stack([np.ones(len(x)), x.to_numpy()]))
        if x.low is not None:
            rows.low[:, 1:] = x.low.to_numpy()
        whitened = (rows - factor.products.design_origin) @ whitener
        if batch.weights is not None:
            whitened = whitened * np.sqrt(batch.weights)[:, None]
        leverages = (whitened * whitened) @ np.ones((whitener.shape[1], 1))
        return as_float64(1.0 - leverages)[:, 0]


def _solve(data: Dataset, products: CrossProducts, request: Request) -> _Solution:
    check_range(products, data.design)
    solve = partial(least_squares, data.design, request.settings)
    solution, _, depth = solve_precisely(products, solve, lambda depth: data.summarise(depth)[1])
    return _Solution(coder_of(data), solution, depth)


def _single_rows(design: FormulaDesign) -> dict[str, dict[Level, int]]:
    """The levels of one row. They are only to be named, so their folds are not looked for."""
    return {
        key: {level: -1 for level, count in seen.counts.items() if count == 1}
        for key, seen in design.levels.listed.items()
    }


def _errors(fits: Sequence[_Solution], chunk: Chunk) -> tuple[MeanError, Floats]:
    coder = fits[0].coder
    chunk = admit_rows(coder, chunk)
    residuals, one_less_leverage = np.stack([fit.residuals(chunk) for fit in fits], axis=-1)
    rows = Batch(Matrix.of(residuals), residuals[:, 0], coder.roles_of(chunk))
    is_free = one_less_leverage.all(axis=1)
    errors = (residuals[is_free] / one_less_leverage[is_free]) ** 2
    return MeanError.of_rows(errors, rows[is_free]), rows.row_weights @ residuals**2
