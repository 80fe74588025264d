"""The direct route: one pass for the sums, and another only where precision or `cov` needs it."""

from __future__ import annotations

from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import AnyDesign, Dataset
from leastwise.dataset.dataset import signed
from leastwise.errors import DataError, option, quoted
from leastwise.fitting.robust import with_sandwich
from leastwise.inference.covariance import Covariance
from leastwise.inference.residuals import Residuals
from leastwise.inference.sandwich import Bread
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss
from leastwise.matrix.doubledouble import rounded
from leastwise.results import Fit, Settings
from leastwise.solvers.direct import WANTED_DIGITS, LeastSquares, solve_precisely
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census
from leastwise.summaries.redundancy import null_direction, redundancy_warnings

# Squares must stay clear of float64's ends, with room for double-double's second half.
_LARGEST, _SMALLEST = 1e135, 1e-135


def fit_least_squares(
    data: Dataset, products: CrossProducts, loss: Loss, settings: Settings
) -> Fit:
    """Finish the fit of a dataset, given the float64 sums from its first pass."""
    design, sums = data.design, {0: products}

    def sum_again(depth: int) -> CrossProducts:
        sums[depth] = data.summarised(depth)[1]
        return sums[depth]

    check_range(products, design)
    solution, depth = solve_precisely(
        products, partial(solve, design, settings), sum_again, data.batches()
    )
    factor = solution.factor
    residuals = Residuals(factor.relations[design.width + 1], factor.products.origin)
    batches = data.batches(precise=depth > 0).map(partial(signed, data.coder))

    squares = None
    if not (depth or solution.has_precise_residual):
        squares = batches.sum(residuals.squares)
    fit = describe(solution, sums[depth], design, data.census, loss, settings, squares)
    if settings.is_robust and fit.covariance is not None:
        whitener = factor.whitener[:-1][:, factor.kept]
        bread = Bread(whitener, residuals.origin[:-1], residuals.derivatives, depth)
        slopes = factor.projection[factor.kept][design.intercept :]
        fit = with_sandwich(fit, batches, bread, slopes)
    return fit


def solve(design: AnyDesign, settings: Settings, products: CrossProducts) -> LeastSquares:
    """Pick the design's columns out of the sums, and solve.

    The objective is RSS / (2 Σw) + alpha ‖s ⊙ b‖² / 2, so the ridge on RSS is alpha Σw s².
    """
    products, ridge = products.select(design.keys), None
    if settings.alpha:
        spreads = products.spreads[1:-1]
        scales = np.where(settings.standardize & (spreads > 0), spreads, 1.0)
        ridge = settings.alpha * products.weight * scales**2
    return LeastSquares.solve(products, design.intercept, ridge)


def describe(
    solution: LeastSquares,
    products: CrossProducts,
    design: AnyDesign,
    census: Census,
    loss: Loss,
    settings: Settings,
    residual_squares: float | None = None,
) -> Fit:
    """All that follows from the sums alone. `residual_squares` replaces theirs, if given."""
    factor, rows = solution.factor, census.rows
    explained, residual = solution.explained_squares, solution.residual_squares
    if residual_squares is not None:
        residual = residual_squares
    rank = None if settings.alpha else int(factor.kept.sum())
    statistics = Statistics.of_squares(
        explained,
        residual,
        rows=rows,
        rank=rank,
        intercept=design.intercept,
        log_weights=products.log_weights,
    )
    covariance = None
    if rank is not None and statistics.sigma is not None:
        whitener: Floats = factor.in_data_units(factor.whitener)[:-1][:, factor.kept]
        covariance = Covariance(statistics.sigma * whitener, rows - rank)
    warnings = redundancy_warnings(factor, design.names)
    return Fit(
        design=design,
        settings=settings,
        loss=loss,
        solver="direct",
        coef=solution.coef[None, :],
        census=census,
        statistics=statistics,
        covariance=covariance,
        digits=solution.digits,
        warnings=(*warnings, *_doubts(solution, statistics, design, rows)),
        spreads=solution.products.spreads,
        null_direction=null_direction(factor),
        products=products,
    )


def _doubts(
    solution: LeastSquares, statistics: Statistics, design: AnyDesign, rows: int
) -> list[str]:
    doubts = []
    if solution.digits < WANTED_DIGITS:
        doubts.append(
            f"the terms are so nearly collinear that as few as {solution.digits:.0f} digits of the "
            "coefficients may be right.\n"
            f"Centre the inputs, use poly(x, d) for powers, or add {option('alpha')}."
        )
    if statistics.rank == rows:
        doubts.append(
            "there are as many coefficients as rows, so the fit passes through every row and has "
            "no standard errors.\nUse fewer terms or more rows."
        )
    elif statistics.r_squared is None:
        doubts.append(
            f"{quoted(design.response_name)} is the same in every row: there is nothing to explain."
        )
    return doubts


def check_range(products: CrossProducts, design: AnyDesign) -> None:
    chosen = products.select(design.keys)
    sums = rounded(chosen.sums)
    with np.errstate(over="ignore", invalid="ignore"):
        # The sums of the values survive where those of their squares vanish.
        sizes = np.abs(chosen.origin) + (np.sqrt(np.abs(sums.diagonal())) + np.abs(sums[0]))
    is_extreme = ~(sizes < _LARGEST) | ((sizes > 0) & (sizes < _SMALLEST))
    if is_extreme.any():
        place = int(is_extreme.argmax())
        names = ["the weights", *map(quoted, [*design.names, design.response_name])]
        raise DataError(
            f"the values of {names[place]} are too {'small' if sizes[place] < 1 else 'large'} "
            "to be squared in float64.\nChange their unit, or take logs."
        )
