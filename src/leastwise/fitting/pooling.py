"""`update` and `merge`: more rows for a fit, without the rows that it has already seen."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from leastwise.dataset import AnyDesign, ArrayDesign, Dataset, open_arrays
from leastwise.dataset.fresh import input_names
from leastwise.dataset.more import open_more
from leastwise.errors import DataError, UsageError, counted, listed, option, quoted
from leastwise.fitting import least_squares
from leastwise.fitting.iterative import fit_iteratively
from leastwise.fitting.route import Request
from leastwise.formula import Design
from leastwise.results import Fit
from leastwise.solvers import SGD
from leastwise.solvers.direct import WANTED_DIGITS, LeastSquares, solve_precisely
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census

_REFIT = "Fit again on all the rows"


def update(fit: Fit, data: Any, y: Any, weights: Any, batch_rows: int | None, client: Any) -> Fit:
    continues = fit.state is not None
    if not continues:
        _require_sums(fit)
    where = Request(fit.settings, batch_rows=batch_rows, client=client).reading
    if isinstance(fit.design, ArrayDesign):
        more = _more_arrays(fit, fit.design, data, y, weights, where)
    elif y is None and weights is None:
        more = open_more(fit.design, data, fit.settings.weights, relearn=not continues, **where)
    else:
        raise UsageError("a model with a formula takes y and weights from the data.")
    result = _continued(fit, more) if continues else _with_more_sums(fit, more)
    return replace(result, warnings=(*more.reading_warnings, *result.warnings))


def merged(fits: Sequence[Fit]) -> Fit:
    for fit in fits:
        _require_sums(fit)
        _require_alike(fits[0], fit)
    design = functools.reduce(_pooled, (fit.design for fit in fits))
    products = functools.reduce(operator.add, (_sums_under(design, fit) for fit in fits))
    census = functools.reduce(operator.add, (_census_under(design, fit) for fit in fits))
    solution = least_squares.solve(design, fits[0].settings, products)
    return _described(fits[0], solution, products, design, census)


def _with_more_sums(fit: Fit, more: Dataset) -> Fit:
    levels = fit.design.levels if isinstance(fit.design, Design) else None
    more = replace(more, earlier=(fit.census, levels))
    whole, new = more.summarised()
    design, old = whole.design, _sums_under(whole.design, fit)
    sums = {0: old + new}

    def sum_again(depth: int) -> CrossProducts:
        sums[depth] = old + more.summarised(depth)[1]
        return sums[depth]

    least_squares.check_range(sums[0], design)
    solve: Callable[[CrossProducts], LeastSquares]
    solve = partial(least_squares.solve, design, fit.settings)
    solution, depth = solve_precisely(sums[0], solve, sum_again)
    return _described(fit, solution, sums[depth], design, whole.census)


def _continued(fit: Fit, more: Dataset) -> Fit:
    """SGD from where it stopped, in the columns that it had."""
    assert fit.state is not None
    more = more.counted()
    if not more.census.rows:
        return fit
    result = fit_iteratively(more, fit.loss, SGD(), fit.settings, fit.state)
    kept = list(fit.design.learners) if isinstance(fit.design, Design) else []
    return replace(
        result,
        census=fit.census + more.census,
        statistics=type(fit.statistics)(),  # those of the new rows alone would mislead
        covariance=None,
        warnings=(*_kept_fixed(kept), *result.warnings),
    )


def _described(
    first: Fit, solution: LeastSquares, products: CrossProducts, design: AnyDesign, census: Census
) -> Fit:
    fit = least_squares.describe(solution, products, design, census, first.loss, first.settings)
    notes = [*design.level_warnings(), *_kept_fixed(getattr(design, "frozen", []))]
    digits = min(solution.digits, solution.error_digits)
    if digits < WANTED_DIGITS:
        notes.append(
            f"the stored sums leave as few as {counted(math.floor(digits), 'correct digit')} in "
            f"the pooled {'coefficients' if digits == solution.digits else 'standard errors'}.\n"
            "To have them all, refit on all the rows."
        )
    if first.selection is not None:
        notes.append(
            "what `select` chose was kept fixed, and standard errors ignore that choice.\n"
            "To choose afresh, select again on all the rows."
        )
    return replace(fit, warnings=(*notes, *fit.warnings))


def _kept_fixed(calls: Sequence[str]) -> list[str]:
    if not calls:
        return []
    return [
        f"what {listed(calls)} learned from the first rows (knots, centres, scales) was kept "
        f"fixed.\n{_REFIT} to learn it afresh."
    ]


def _sums_under(design: AnyDesign, fit: Fit) -> CrossProducts:
    """The fit's sums, as they would be had its `center`, `scale` and `poly` seen every row."""
    products = fit.products
    assert products is not None and products.keys is not None
    if isinstance(design, Design) and isinstance(fit.design, Design):
        basis = design.change_of_basis(fit.design, [str(key) for key in products.keys])
        if basis is not None:
            return products.transformed(basis)
    return products


def _census_under(design: AnyDesign, fit: Fit) -> Census:
    """Files may have their columns in different orders, and so may `y ~ .`."""
    return fit.census.for_inputs(input_names(design), input_names(fit.design))


def _pooled(ours: AnyDesign, theirs: AnyDesign) -> AnyDesign:
    if isinstance(ours, Design) and isinstance(theirs, Design):
        pooled = ours.pooled(theirs)
        if ours.same_frozen(theirs):
            return pooled
        raise UsageError(
            f"the models learned {listed(ours.frozen)} differently, each from its own rows, so "
            f"their columns do not match.\n{_REFIT}, or `update` one model with the other's rows."
        )
    if ours != theirs:
        raise UsageError("the models have different columns.\nOnly fits of one design can merge.")
    return ours


def _require_sums(fit: Fit) -> None:
    if fit.products is None:
        raise UsageError(
            f"a model fitted by {quoted(fit.solver)} with the {fit.loss.name} loss cannot be "
            "pooled with more rows: only direct least squares reduces rows to sums that do not "
            f"depend on the answer.\n{_REFIT}. A fit with {option('solver', 'sgd')} can be "
            "continued by `update`."
        )
    if fit.settings.is_robust:
        raise UsageError(
            "robust and clustered standard errors need every row's residual under the new "
            f"coefficients, and a model holds no rows.\n{_REFIT}, or pool fits that have the "
            "classical covariance."
        )


def _require_alike(first: Fit, other: Fit) -> None:
    def choices(fit: Fit) -> dict[str, Any]:
        return vars(fit.settings) | {"seed": None, "classes": fit.design.classes}

    ours, theirs = choices(first), choices(other)
    if differences := [name for name in ours if ours[name] != theirs[name]]:
        raise UsageError(
            f"the models differ in {listed(differences)}.\nFit them with the same options."
        )


def _more_arrays(
    fit: Fit, design: ArrayDesign, x: Any, y: Any, weights: Any, where: dict[str, Any]
) -> Dataset:
    if y is None:
        raise UsageError("this model was fitted to arrays, so it needs y as well as X.")
    more = open_arrays(
        x, y, intercept=design.intercept, weights=weights, labels=design.classes, **where
    )
    if more.design.width != design.width or more.design.classes != design.classes:
        raise DataError(
            f"the model has {counted(design.width, 'column')} and "
            f"{'classes' if design.classes else 'a numeric response'}; these arrays do not match."
        )
    if more.design != design:
        raise DataError("X is sparse in one lot of rows and dense in the other.\nConvert one.")
    return more
