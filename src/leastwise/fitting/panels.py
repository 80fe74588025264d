"""Fits of a formula that has parts after a '|': absorbed effects, instruments, or both."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.dataset import Dataset
from leastwise.dataset.dataset import as_least_squares
from leastwise.dataset.tables import design_of
from leastwise.errors import Caveat, DataError, UsageError, counted, listed, option
from leastwise.fitting.inference import make_fit
from leastwise.fitting.instruments import InstrumentTester, about_weak_instruments
from leastwise.fitting.ranges import check_range
from leastwise.fitting.two_stages import TwoStages
from leastwise.formula import FormulaDesign
from leastwise.formula.language.endogeneity import refuse_endogenous_controls
from leastwise.losses import Loss, Squared
from leastwise.matrix import Batch
from leastwise.matrix.effects import Effects
from leastwise.results import Fit, Settings
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate
from leastwise.solvers.absorbing.null_space import NullSpace
from leastwise.solvers.absorbing.panel import NOT_INSTRUMENTS, Panel
from leastwise.solvers.absorbing.squares import Within
from leastwise.solvers.direct import LeastSquares, solve_precisely
from leastwise.solvers.problem import Dummies
from leastwise.summaries import CrossProducts, factorise
from leastwise.summaries.census import Census
from leastwise.summaries.redundancy import null_direction

# Under this many trials for each effect, a binomial fit overstates its slopes by some 5% or more.
_FEW_TRIALS = 20


def fit_panel(data: Dataset, loss: Loss, settings: Settings) -> tuple[Fit, Estimate]:
    design = design_of(data)
    refuse_endogenous_controls(design.source)
    if not design.absorbed:
        return _fit_with_instruments(data, design, settings)
    try:
        return _fit_absorbed(data, design, loss, settings)
    except DataError as error:
        for _, doubt in design.source.doubts:
            if doubt.kind == "ivreg_spelling":  # the likely cause, which no warning will now tell
                raise DataError(f"{error}\n{doubt.cure}") from None
        raise


def _fit_absorbed(
    data: Dataset, design: FormulaDesign, loss: Loss, settings: Settings
) -> tuple[Fit, Estimate]:
    if loss.is_quadratic:
        return _fit_within(data, design, loss, settings)
    from leastwise.solvers.absorbing.likelihood import fit_likelihood

    rows = data.batches()
    panel = _make_panel(rows, data, design, loss, settings)
    estimate, null_space, effects = fit_likelihood(panel, loss, design.names)
    return _make_absorbed_fit(estimate, null_space, effects, data, settings, None, rows)


def _make_panel(
    rows: Stream[Batch], data: Dataset, design: FormulaDesign, loss: Loss, settings: Settings
) -> Panel:
    if settings.cov == "newey-west" and settings.time is None:
        # The rows are about to lose their order.
        rows = rows.with_positions().map(with_position_as_time)
    counts = [labels.counts for labels in design.absorbed_labels]
    panel = Panel.of(rows, counts, data.census.rows, design.width, loss)
    check_range(replace(panel.sums, keys=tuple(design.keys)), design)
    return panel


def _fit_within(
    data: Dataset, design: FormulaDesign, loss: Loss, settings: Settings
) -> tuple[Fit, Estimate]:
    """Least squares, or two stages of it, on what the effects leave of each column."""
    rows = data.batches().map(partial(as_least_squares, data.coder))
    panel = _make_panel(rows, data, design, loss, settings)
    is_weighted = settings.weights is not None or settings.frequency is not None
    within = Within(panel, _is_computed(design), is_weighted)
    solve = partial(_solve, design)
    solution, _, depth = solve_precisely(within.products(0), solve, within.products)
    rows, stages = within.rows(depth), solution if isinstance(solution, TwoStages) else None
    estimate = _make_estimate(design, solution, rows, depth)
    digits = solution.digits_after(within.rounding(depth))
    estimate, effects = within.whole_estimate(estimate, digits, depth)
    fit, estimate = _make_absorbed_fit(
        estimate, within.null_space, effects, data, settings, stages, rows
    )
    assert estimate.products is not None
    total = estimate.products.total_squares(intercept=False)
    share = float(1 - 2 * (estimate.loss_sum or 0.0) / total) if total else None
    return replace(fit, statistics=replace(fit.statistics, within_r_squared=share)), estimate


def _make_absorbed_fit(
    estimate: Estimate,
    null_space: NullSpace,
    effects: Effects,
    data: Dataset,
    settings: Settings,
    stages: TwoStages | None,
    rows: Stream[Batch],
) -> tuple[Fit, Estimate]:
    design, panel = design_of(data), null_space.panel
    effects = replace(effects, free=tuple(null_space.directions(estimate.coef[0, 1:])))
    if settings.cov == "jackknife":
        _require_nested(null_space.dummies, design)
    sums = panel.sums.take(np.arange(estimate.coef.shape[1] - 1))  # the instruments come last
    direction = null_direction(factorise(sums)) if np.isnan(estimate.coef).any() else None
    warnings = [*_about_dropped(panel, design, data.census.rows, direction is not None)]
    if panel.loss.classifies and design.width:
        warnings += _about_short_groups(panel, null_space.dummies, design)
    estimate = replace(
        estimate,
        means=replace(sums.training_means, effects=panel.mean_effects(effects)),
        null_direction=direction,
        absorbed=null_space.dummies,
        warnings=[*estimate.warnings, *warnings],
    )
    census = replace(data.census, rows=panel.rows)
    fit = _make_fit(estimate, replace(design, effects=effects), census, settings, stages, rows)
    return fit, estimate


def _fit_with_instruments(
    data: Dataset, design: FormulaDesign, settings: Settings
) -> tuple[Fit, Estimate]:
    def sums(depth: int) -> CrossProducts:
        products: CrossProducts = data.summarise(depth)[1].select(design.keys)
        check_range(products, design)
        return products

    stages, _, depth = solve_precisely(sums(0), partial(TwoStages, design), sums)
    batches = data.kept_batches() if settings.is_robust else data.batches()
    rows = batches.map(partial(as_least_squares, data.coder))
    estimate = _make_estimate(design, stages, rows, depth)
    return _make_fit(estimate, design, data.census, settings, stages, rows), estimate


def _solve(design: FormulaDesign, products: CrossProducts) -> LeastSquares | TwoStages:
    return TwoStages(design, products) if design.endogenous else LeastSquares.solve(products, False)


def _make_estimate(
    design: FormulaDesign, solution: LeastSquares | TwoStages, rows: Stream[Batch], depth: int
) -> Estimate:
    if isinstance(solution, TwoStages):
        estimate = solution.estimate(Squared(), rows, depth)
    else:
        estimate = solution.estimate(Squared(), design.names, rows, depth, is_within=True)
    return replace(estimate, products=solution.products.take(np.arange(estimate.coef.size - 1)))


def _make_fit(
    estimate: Estimate,
    design: FormulaDesign,
    census: Census,
    settings: Settings,
    stages: TwoStages | None,
    rows: Stream[Batch],
) -> Fit:
    """The model has no columns for the instruments."""
    instruments = {term.name for term in design.instruments}
    own = design.with_terms([term.name for term in design.terms if term.name not in instruments])
    assert estimate.products is not None
    products = replace(estimate.products, keys=tuple(own.keys))
    census = census.for_inputs(own.numeric_inputs, design.numeric_inputs)
    fit = make_fit(replace(estimate, products=products), own, census, settings)
    if stages is None:
        return fit
    tests = InstrumentTester(stages, estimate, rows, settings).tests()
    return replace(
        fit, instrument_tests=tests, warnings=(*fit.warnings, *about_weak_instruments(tests))
    )


def _is_computed(design: FormulaDesign) -> list[bool]:
    """Which of [x, y] were rounded as they were made."""
    inputs = {*design.inputs, *design.response_inputs}
    return [name not in inputs for name in design.names] + [
        design.response_name not in inputs or bool(design.offsets)
    ]


def with_position_as_time(batch: Batch) -> Batch:
    return batch.with_roles(time=batch.positions.astype(np.float64))


def _require_nested(dummies: Dummies, design: FormulaDesign) -> None:
    if crossed := [design.absorbed[j].name for j in dummies.crossed]:
        raise UsageError(
            f"the jackknife leaves out each cluster in turn, which changes the effects of "
            f"{listed(crossed)} in the other clusters.\nMove it to the terms, inside C(); or leave "
            f"out {option('cov')}."
        )


def _about_dropped(
    panel: Panel, design: FormulaDesign, rows: int, has_redundant_terms: bool
) -> Iterator[Caveat]:
    if has_redundant_terms and panel.rows < rows:
        what = (
            f"dropping {counted(rows - panel.rows, 'row')} may be what left some terms with no "
            "estimate."
        )
        if panel.separated:
            singled_out = "rows of one outcome" if panel.loss.classifies else "counts of 0"
            what += f" A term that singles out {singled_out} has no finite estimate."
        yield Caveat(
            "dropped_with_rows",
            what,
            "If a category lost its baseline so, its other levels are compared with the one that "
            'was dropped; choose another with C(g, base="b").',
        )
    if 2 * panel.singletons > rows:
        yield Caveat(
            "singletons",
            f"dropped {panel.singletons:,} of {counted(rows, 'row')}, each alone in a level of "
            f"{listed((one.name for one in design.absorbed), joiner='or')}.",
            f"Check that these are categories. {NOT_INSTRUMENTS}",
        )


def _about_short_groups(panel: Panel, dummies: Dummies, design: FormulaDesign) -> Iterator[Caveat]:
    """Each effect's error bends the slopes the same way, however many effects there are."""
    # A share's weight is its trials.
    trials = panel.rows if panel.loss.n_classes else max(panel.rows, panel.sums.weight)
    if trials >= _FEW_TRIALS * dummies.rank:
        return
    finest = design.absorbed[int(np.argmax(dummies.levels))]
    unit = "rows" if trials == panel.rows else "trials"
    yield Caveat(
        "short_groups",
        f"there are only {trials / dummies.rank:.1f} {unit} for each absorbed effect, so the "
        "coefficients are biased away from 0, however many levels there are: for pairs they are "
        "twice too large.",
        f"The conditional logit has no such bias: with a row for each trial, write "
        f"strata({finest.name}) as a term in place of the part after '|', and pass "
        f"{option('loss', 'conditional_logit')}.",
    )
