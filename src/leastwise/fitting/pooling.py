"""`update` and `merge`: more rows for a fit, without the rows that it has already seen."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.dataset import Dataset, Given, Needs, reopen
from leastwise.dataset.dataset import admit_rows
from leastwise.dataset.reopening import with_offsets_checked
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, DataError, UsageError, counted, listed, option, quoted
from leastwise.fitting.inference import make_fit
from leastwise.fitting.plan import Request
from leastwise.fitting.ranges import check_range
from leastwise.fitting.route import least_squares, make_problem
from leastwise.fitting.serving import with_smearing_and_words
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.language.lags import refuse_lags
from leastwise.formula.level_warnings import level_warnings
from leastwise.formula.pooling import change_of_basis, have_same_frozen, pool_designs, pool_formulas
from leastwise.formula.training import train_for_pooling
from leastwise.losses.parametric import with_fixed_parameter
from leastwise.results import Fit
from leastwise.running.stream import merge_all
from leastwise.solvers import SGD
from leastwise.solvers.direct import WANTED_DIGITS, LeastSquares, solve_precisely
from leastwise.solvers.iterative.driver import solve
from leastwise.solvers.table import sgd_serves
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Census

if TYPE_CHECKING:
    from distributed import Client

    from leastwise.summaries.mixed import MixedSums

_REFIT = "Fit again on all the rows"
_ALL_DIGITS = "To have them all, refit on all the rows."
_SAME_KNOTS = " Curves merge if they have a `period` or `Boundary.knots`."
_MOST_EXPLAINED = 1e9  # a total sum of squares so many times the residual one


def update(
    fit: Fit, given: Given, batch_rows: int | None, client: Client | None, forget: float = 1.0
) -> Fit:
    _require_no_lags(fit)
    if fit.state is None:
        _require_sums(fit)
    fit = _discount(fit, forget)
    # Arrays may bring weights to a model whose rows had none.
    brought: dict[str, Any] = {role: role for role in given.roles}
    fit = replace(fit, settings=replace(fit.settings, **brought))
    request = Request(fit.settings, with_fixed_parameter(fit.loss), SGD(), batch_rows, client)
    roles, optional = fit.settings.roles, ("cluster", "time")
    design = fit.design.for_refit() if fit.mixed else fit.design
    more = reopen(design, given, Needs(roles, optional_roles=optional), fit.loss, **request.reading)
    if more.design.is_wide != fit.design.is_wide:
        raise DataError("X is sparse in one lot of rows and dense in the other.\nConvert one.")
    more = with_offsets_checked(more)
    if fit.mixed is not None:
        result = _with_more_mixed_sums(fit, more)
    elif fit.state is None:
        result = _with_more_sums(fit, _retrain_design(more))
    else:
        result = _continue_sgd(fit, more.count_rows(), request)
    if result.census.effective_rows > fit.census.effective_rows:
        result = with_smearing_and_words(
            replace(result, words=fit.words), _dataset_of(result, more)
        )
        result = replace(_with_pooled_smearing(fit, result), learning=fit.learning)
    return replace(result, warnings=(*more.reading_warnings, *result.warnings))


def _discount(fit: Fit, factor: float) -> Fit:
    """With each row counted `factor` times, as by a frequency: in the sums, and in n too."""
    if isinstance(factor, bool) or not (isinstance(factor, Real) and 0 < factor <= 1):
        raise UsageError(
            f"forget multiplies the weight of the earlier rows, so it cannot be {factor!r}.\n"
            "Give a number above 0 and up to 1, such as 0.9."
        )
    if factor == 1:
        return fit
    if _products(fit) is None:
        raise UsageError(
            "SGD keeps no sums of the earlier rows, so they have no weight to lower.\n"
            f"Leave out {option('forget')}. With a constant step, SGD forgets of itself."
        )
    factor = float(factor)
    fit = replace(fit, census=fit.census.discounted(factor))
    if fit.mixed is not None:
        return replace(fit, mixed=replace(fit.mixed, sums=_mixed_sums(fit).discounted(factor)))
    return replace(fit, products=fit.products and fit.products.discounted(factor))


def _products(fit: Fit) -> CrossProducts | None:
    if fit.mixed is not None and fit.mixed.sums is not None:
        return fit.mixed.sums.products
    return fit.products


def _mixed_sums(fit: Fit) -> MixedSums:
    assert fit.mixed is not None
    assert fit.mixed.sums is not None
    return fit.mixed.sums


def _dataset_of(fit: Fit, data: Dataset) -> Dataset:
    return replace(data.with_design(fit.design), known_census=fit.census, is_in_memory=False)


def _with_pooled_smearing(old: Fit, new: Fit) -> Fit:
    if old.smearing is not None and new.smearing is not None:
        share, earlier = old.census.effective_rows / new.census.effective_rows, old.smearing
        if (before := _products(old)) and (after := _products(new)):
            share, earlier = before.weight / after.weight, _smearing_under(new, old)
        new = replace(new, smearing=share * earlier + (1 - share) * new.smearing)
    return new


def _smearing_under(pooled: Fit, part: Fit) -> float:
    """The part's rows are gone, but its sums give the mean and variance of their residuals r under
    any fit. Its mean of exp(r) is moved by the change in exp(mean + variance / 2)."""
    log = part.design.response_log
    assert log is not None
    assert part.smearing is not None

    def exponent(fit: Fit) -> float:
        sums = _sums_under(fit.design, part).select(fit.design.keys)
        residual = log.unit * np.r_[-np.nan_to_num(fit.coef[0]), 1.0]
        found = sums.with_mixed_columns(np.column_stack([np.eye(1, len(residual))[0], residual]))
        return found.response_mean + found.response_spread**2 / 2

    return part.smearing * math.exp(exponent(pooled) - exponent(part))


def merge_fits(fits: Sequence[Fit]) -> Fit:
    for fit in fits:
        _require_no_lags(fit)
        _require_sums(fit)
        _require_alike(fits[0], fit)
    design = reduce(_pool_designs, (fit.design for fit in fits))
    census = merge_all(_census_under(design, fit) for fit in fits)
    first, conditions = fits[0], dict.fromkeys(fit.settings.where for fit in fits)
    if len(conditions) > 1:
        where = None if None in conditions else " | ".join(f"({one})" for one in conditions)
        first = replace(first, settings=replace(first.settings, where=where))
    if first.mixed is not None:
        sums = merge_all(map(_mixed_sums, fits))
        result = _pooled_mixed_fit(first, sums, design, census)
    else:
        products = merge_all(_sums_under(design, fit) for fit in fits)
        solution = least_squares(design, first.settings, products)
        result = _pooled_fit(first, solution, products, design, census)
    if fits[0].smearing is None:
        return result
    weights = [_sums_under(design, fit).weight for fit in fits]
    factors = [_smearing_under(result, fit) for fit in fits]
    return replace(result, smearing=float(np.average(factors, weights=weights)))


def _with_more_sums(fit: Fit, more: Dataset) -> Fit:
    more = replace(more, earlier=(fit.census, fit.design.levels if fit.design.formula else None))
    whole, new = more.summarise()
    design, old = whole.design, _sums_under(whole.design, fit)
    check_range(products := old + new, design)
    solver = partial(least_squares, design, fit.settings)
    solution, products, _ = solve_precisely(
        products, solver, lambda depth: old + more.summarise(depth)[1]
    )
    return _pooled_fit(fit, solution, products, design, whole.census)


def _with_more_mixed_sums(fit: Fit, more: Dataset) -> Fit:
    from leastwise.dataset.mixed import summarise_mixed

    whole, new = summarise_mixed(replace(more, earlier=(fit.census, fit.design.levels)))
    return _pooled_mixed_fit(fit, _mixed_sums(fit) + new, whole.design, whole.census)


def _pooled_mixed_fit(first: Fit, sums: MixedSums, design: Design, census: Census) -> Fit:
    """The residuals' squares are a difference of sums, so a close fit leaves them few digits."""
    from leastwise.fitting.mixed.driver import fit_sums

    design = design.for_refit()
    assert isinstance(design, FormulaDesign)
    try:
        fit, estimate = fit_sums(design, census, first.loss, first.settings, sums)
    except np.linalg.LinAlgError:
        raise DataError(f"the stored sums by level contradict each other.\n{_REFIT}.") from None
    total, warnings = sums.products.total_squares(design.intercept), []
    if total > _MOST_EXPLAINED * 2 * (estimate.loss_sum or 0.0):
        what = "the residuals are so small that the stored sums leave few digits in the variances."
        warnings.append(Caveat("few_digits", what, _ALL_DIGITS))
    return _with_notes(first, fit, warnings)


def _continue_sgd(fit: Fit, more: Dataset, request: Request) -> Fit:
    """SGD from where it stopped, in the columns that it had."""
    if not more.census.rows:
        return fit
    estimate = solve(replace(make_problem(more, request), resume=fit.state))
    result = make_fit(estimate, fit.design, fit.census + more.census, fit.settings)
    warnings = (
        *_about_fixed_transforms(list(dict.fromkeys([*fit.design.learners, *fit.design.frozen]))),
        *result.warnings,
    )
    assert result.means is not None
    means = fit.means and fit.means.pooled(fit.census.rows, result.means, more.census.rows)
    return replace(result, loss=fit.loss, warnings=warnings, means=means)


def _pooled_fit(
    first: Fit, solution: LeastSquares, products: CrossProducts, design: Design, census: Census
) -> Fit:
    estimate = replace(solution.estimate(first.loss, design.names), products=products)
    fit = make_fit(estimate, design, census, first.settings)
    digits, warnings = min(solution.digits, solution.error_digits), []
    if digits < WANTED_DIGITS:
        warnings.append(
            Caveat(
                "few_digits",
                f"the stored sums leave as few as {counted(math.floor(digits), 'correct digit')} "
                "in the pooled "
                f"{'coefficients' if digits == solution.digits else 'standard errors'}.",
                _ALL_DIGITS,
            )
        )
    return _with_notes(first, fit, warnings)


def _with_notes(first: Fit, fit: Fit, warnings: Sequence[Caveat]) -> Fit:
    notes = [*level_warnings(fit.design), *_about_fixed_transforms(fit.design.frozen), *warnings]
    if first.learning is not None:
        notes.append(
            Caveat(
                "kept_fixed",
                "the penalty, the test error and the intervals are still those of the first rows.",
                "To have them afresh, learn again on all the rows.",
            )
        )
    elif first.selection is not None:
        notes.append(
            Caveat(
                "kept_fixed",
                "what `select` chose was kept fixed, and standard errors ignore that choice.",
                "To choose afresh, select again on all the rows.",
            )
        )
    return replace(fit, warnings=(*notes, *fit.warnings))


def _about_fixed_transforms(calls: Sequence[str]) -> list[Caveat]:
    if not calls:
        return []
    return [
        Caveat(
            "kept_fixed",
            f"what {listed(calls)} learned from the first rows (such as means or knots) was kept "
            f"fixed.",
            f"{_REFIT} to learn it afresh.",
        )
    ]


def _sums_under(design: Design, fit: Fit) -> CrossProducts:
    """The fit's sums, as they would be had its `center`, `scale` and `poly` seen every row."""
    products = _products(fit)
    assert products is not None
    basis = change_of_basis(design, fit.design, products.keys)
    return products if basis is None else products.in_basis(basis)


def _census_under(design: Design, fit: Fit) -> Census:
    """Files may have their columns in different orders, and so may `y ~ .`."""
    return fit.census.for_inputs(design.numeric_inputs, fit.design.numeric_inputs)


def _pool_designs(ours: Design, theirs: Design) -> Design:
    pooled = pool_designs(ours, theirs)
    if not have_same_frozen(ours, theirs):
        raise UsageError(
            f"the models learned {listed(ours.frozen)} differently, each from its own rows, so "
            f"their columns do not match.\n{_REFIT}, or `update` one model with the other's rows."
            + (_SAME_KNOTS if ours.has_smooths else "")
        )
    return pooled


def _require_no_lags(fit: Fit) -> None:
    columns = [*fit.design.response_inputs, *fit.design.inputs]
    refuse_lags(columns, "to update or merge, since a model does not keep the rows that came last")


def _retrain_design(data: Dataset) -> Dataset:
    """With the transforms of a fitted design taught by these rows too, where its sums allow."""
    coder = data.coder
    if not (isinstance(coder, TableCoder) and coder.design.learns):
        return data
    chunks = data.pieces.map(partial(admit_rows, coder))
    share = train_for_pooling(coder.design, chunks, coder.roles.get("frequency"))
    return data.with_design(pool_formulas(coder.design, share))


def _require_sums(fit: Fit) -> None:
    if parts := fit.design.later_parts:
        raise UsageError(
            f"a model with {parts} cannot be pooled with more rows: they would change what the "
            f"earlier rows add to it, and a model holds no rows.\n{_REFIT}."
        )
    if fit.has_learned_terms:
        ridge = (
            f" For a straight model that can be updated, learn with {option('l1_ratio', 0)}."
            if fit.response.is_least_squares(fit.loss)
            else ""
        )
        raise UsageError(
            "a model that `learn` gave curves, pairs or random effects cannot be pooled with more "
            "rows: it keeps no sums of the earlier ones.\nLearn again on all the rows." + ridge
        )
    if fit.mixed is not None and fit.is_least_squares and fit.mixed.sums is None:
        raise UsageError(
            "this model cannot be pooled with more rows: its sums by level were too large to "
            f"keep.\n{_REFIT}."
        )
    if fit.mixed is not None and not fit.is_least_squares:
        raise UsageError(
            f"a model with {fit.design.penalised_parts} under the {fit.loss.name} loss cannot be "
            "pooled with more rows: only least squares reduces rows to sums that do not depend on "
            f"the answer.\n{_REFIT}."
        )
    if _products(fit) is None:
        by_sgd = f" A fit with {option('solver', 'sgd')} can be continued by `update`."
        raise UsageError(
            f"a model fitted by {quoted(fit.solver)} with the {fit.loss.name} loss cannot be "
            "pooled with more rows: only direct least squares reduces rows to sums that do not "
            f"depend on the answer.\n{_REFIT}.{by_sgd if sgd_serves(fit.loss) else ''}"
        )
    if fit.settings.is_robust:
        raise UsageError(
            "robust and clustered standard errors need every row's residual under the new "
            f"coefficients, and a model holds no rows.\n{_REFIT}, or pool fits made with "
            f"{option('cov', 'classical')} and no clusters or strata."
        )


def _require_alike(first: Fit, other: Fit) -> None:
    def choices(fit: Fit) -> dict[str, Any]:
        settings = fit.settings.classical.comparable | {"seed": None, "where": None}
        # Sums have no words, and their columns are compared apart.
        settings |= {"coding": None, "scale": fit.settings.scale == "numbers"}
        return settings | {"classes": fit.response.labels}

    ours, theirs = choices(first), choices(other)
    if differences := [name for name in ours if ours[name] != theirs[name]]:
        raise UsageError(
            f"the models differ in {listed(differences)}.\nFit them with the same options."
        )
