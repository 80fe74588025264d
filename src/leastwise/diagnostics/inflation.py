"""Variance inflation: how much less well a term is known for overlapping with the others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.arrays import Data, Floats, Ints
from leastwise.dataset import Given, Needs, Rows, reopen
from leastwise.diagnostics.measures import curvature, information_root, read_rows
from leastwise.errors import DataError, UsageError, counted, quoted
from leastwise.formula import Term
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.doubledouble import as_float64
from leastwise.results import Fit
from leastwise.summaries import CrossProducts, factorise


def vif(fit: Fit, data: Data = None) -> pl.DataFrame:
    """`term, df, vif, std_error_factor`, from the model's own sums or else those of the data."""
    design = fit.design
    groups = [(term.name, term.columns) for term in plain_terms(fit)]
    if fit.loss.compares_rows or fit.mixed:
        return _table(inverse_covariance(fit), groups, intercept=False)
    products = _products(fit, data)
    if design.sides is None:
        return _table(products, groups, design.intercept)
    tables = []
    for score, is_own in zip(fit.named_scores, design.sides, strict=False):
        # A term competes only with those on its own side of the bar.
        before = np.cumsum(np.append(0, is_own[1:])).tolist()
        groups = [
            (score.term(term.name), own)
            for term in design.terms
            if (own := range(before[term.columns.start], before[term.columns.stop]))
        ]
        tables.append(_table(products.take(np.flatnonzero(is_own[1:])), groups, is_own[0]))
    return pl.concat(tables)


def plain_terms(fit: Fit) -> list[Term]:
    """Those that are not smooths."""
    smooths = {one.key for one in fit.design.factors if one.smooth}
    return [term for term in fit.design.terms if smooths.isdisjoint(term.factors)]


def _table(
    products: CrossProducts, groups: Sequence[tuple[str, range]], intercept: bool
) -> pl.DataFrame:
    logs, counts = log_inflations(products, [columns for _, columns in groups], intercept)
    with np.errstate(over="ignore"):
        factors = {
            "vif": np.exp(logs),
            "std_error_factor": np.exp(logs / np.maximum(2 * counts, 1)),
        }
    names = pl.Series([name for name, _ in groups], dtype=pl.String)
    return pl.DataFrame({"term": names, "df": counts, **factors})


def log_inflations(
    products: CrossProducts, groups: Sequence[Sequence[int]], intercept: bool
) -> tuple[Floats, Ints]:
    """log(det Sⱼⱼ · det (S⁻¹)ⱼⱼ) for each group j of columns, and how many of those count.

    S holds the cross-products, about the means if there is an intercept. For one column this is
    −log(1 − R²). A column that repeats earlier ones is left out; a group with no other is infinite.
    """
    factor = factorise(products, intercept)
    whitener = as_float64(factor.whitener)
    logs, counts = np.full(len(groups), np.inf), np.zeros(len(groups), dtype=np.int64)
    for j, group in enumerate(groups):
        columns = np.array([column for column in group if factor.kept[column + 1]], dtype=np.intp)
        if len(columns):
            alone = as_float64(
                factorise(products.take(columns), intercept=intercept).whitener
            ).diagonal()[1:-1]
            among = np.linalg.qr(whitener[columns + 1].T).R.diagonal()
            logs[j], counts[j] = 2 * np.log(np.abs(among / alone)).sum(), len(columns)
    return logs, counts


def _information(fit: Fit, rows: Rows) -> CrossProducts:
    """Under a loss other than least squares, rows count as they do in its Hessian."""
    batch = rows.batch
    if fit.loss.outputs_with_columns == 1 and fit.loss.has_second_derivative:
        curvatures = curvature(fit.loss, batch.observed, fit.scores(batch))
        if curvatures.ndim > 1:
            curvatures = curvatures[:, 0]
        batch = batch.with_roles(weights=batch.weighted(np.maximum(curvatures, 1e-300)))
    return CrossProducts.of(batch, depth=1)


def inverse_covariance(fit: Fit) -> CrossProducts:
    """It stands for the sums of the columns where a row has no curvature of its own, and for
    what smooths and random effects leave of the other columns."""
    if fit.covariance is None and fit.mixed:
        raise UsageError(
            f"beside {fit.design.penalised_parts} variance inflation comes from the standard "
            "errors, and this fit has none.\nAsk it of a model made by `fit`."
        )
    if fit.covariance is None:
        raise UsageError(
            f"under the loss {quoted(fit.loss.name)} variance inflation comes from the standard "
            "errors, and this fit has none.\nFit without a penalty."
        )
    root = information_root(fit)
    factor = (fit.covariance.factor if root is None else root)[1:]
    if fit.design.has_smooths:
        is_plain = np.zeros((len(factor), 1), dtype=np.bool_)
        is_plain[[column for term in plain_terms(fit) for column in term.columns]] = True
        factor = np.where(is_plain, factor, 0.0)
    sizes = np.linalg.norm(factor, axis=1)
    rows = np.linalg.pinv(factor / np.where(sizes > 0, sizes, 1.0)[:, None]) * (sizes > 0)
    return CrossProducts.of(Batch(Matrix.of(rows), np.zeros(len(rows))), depth=1)


def _products(fit: Fit, data: Data) -> CrossProducts:
    design = fit.design
    has_weights_apart = design.formula is None and bool(fit.settings.classical.roles)
    if fit.products is not None and (data is None or has_weights_apart or design.absorbed):
        return fit.products.select(design.keys)
    if not limits.holds_gram(design.width):
        raise UsageError(
            f"variance inflation needs a table of columns × columns, and this model has "
            f"{counted(design.width, 'column')}.\nAsk it of a model with fewer."
        )
    if has_weights_apart:
        raise UsageError(
            "this model does not hold the weighted sums of its columns.\n"
            "Fit a formula to a table that has the weights as a column."
        )
    if data is None:
        raise UsageError(
            "only a direct least-squares fit holds the sums of its columns.\n"
            "Pass the training rows: model.vif(data)."
        )
    rows = (
        read_rows(fit, Given(data))
        if design.formula
        else reopen(design, Given(data), Needs(with_response=False)).rows()
    )
    products = rows.sum(partial(_information, fit))
    if not products.rows:
        raise DataError("no rows can be used: there are none, or each has a missing cell.")
    return products
