"""From a dataset to an estimate, by the solver that the plan names."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from leastwise import tuning
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import as_least_squares
from leastwise.dataset.roles import cluster_ways
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, DataError, listed, option
from leastwise.fitting.inference import make_fit
from leastwise.fitting.plan import Plan, Request, Route, refuse_early, sums_suffice
from leastwise.fitting.ranges import check_range
from leastwise.fitting.refusals import check_original_scale
from leastwise.fitting.serving import with_class_weights, with_mean_weight, with_smearing_and_words
from leastwise.formula import Design
from leastwise.formula.level_warnings import identifiers
from leastwise.losses import Loss
from leastwise.matrix.doubledouble import FULL_DEPTH
from leastwise.results import Fit, Settings
from leastwise.solvers import Estimate, Problem
from leastwise.solvers.direct import LeastSquares, is_small, solve_penalised, solve_precisely
from leastwise.solvers.table import name_of
from leastwise.summaries import CrossProducts


def fit_dataset(data: Dataset, request: Request, products: CrossProducts | None = None) -> Fit:
    """`products` are the float64 sums of the rows, if a pass has made them already."""
    if request.settings.has_sampling_weights:
        data, products = with_mean_weight(data), None
    if _takes_many_passes(data, request):
        from leastwise.dataset.first_pass import find_levels_for_many_passes

        refuse_early(request, data)
        keeps_order = name_of(request.solver) == "sgd" or request.settings.cov == "newey-west"
        data = find_levels_for_many_passes(data, keeps_order)
    return fit_with_estimate(data, request, products)[0]


def _takes_many_passes(data: Dataset, request: Request) -> bool:
    if data.design.later_parts or data.design.penalised_parts or request.max_rows is not None:
        return False
    return name_of(request.solver) == "sgd" or not request.is_least_squares(data.design)


def fit_with_estimate(
    data: Dataset, request: Request, products: CrossProducts | None = None
) -> tuple[Fit, Estimate]:
    """The estimate behind a fit still has the rows."""
    check_original_scale(request.settings, data.design)
    if request.settings.cluster and isinstance(data.coder, TableCoder):
        ways = cluster_ways(request.settings.cluster, data.coder.columns)
        request = replace(request, settings=replace(request.settings, cluster=tuple(ways)))
    settings, depth, sums = request.settings, 0, None
    if data.known_census is None:
        refuse_early(request, data)
        if not settings.needs_lasso_solver and sums_suffice(request, data.design):
            data, products = data.summarise(depth := _first_depth(data), tuning.GRAM_COLUMNS)
        elif data.design.penalised_parts and request.is_least_squares(data.design):
            from leastwise.dataset.mixed import summarise_mixed

            Plan.of(request, data.design)  # what it refuses may not suit this pass
            data, sums = summarise_mixed(data)
    if request.max_rows is not None and data.is_stream:
        data = data.for_single_pass(request.max_rows)
    data = data.find_levels()
    plan = Plan.of(request, data.design)
    cautions = _cautions(data, settings, plan.loss)
    data = with_class_weights(data, request)
    if plan.route is Route.PANEL:
        from leastwise.fitting.panels import fit_panel

        fit, estimate = fit_panel(data, plan.loss, settings)
    elif plan.route is Route.MIXED:
        from leastwise.fitting.mixed.driver import fit_mixed

        fit, estimate = fit_mixed(data, plan.loss, settings, sums)
    else:
        if plan.route is Route.SUMS:
            products = products or data.summarise()[1]
            estimate = _estimate_from_sums(data, products, plan.loss, settings, depth)
        else:
            from leastwise.solvers.iterative.driver import solve

            estimate = solve(_problem(data, request, plan))
        fit = make_fit(estimate, data.design, data.census, settings)
    fit = with_smearing_and_words(fit, data)
    return replace(fit, warnings=(*data.warnings, *cautions, *fit.warnings)), estimate


def _cautions(data: Dataset, settings: Settings, loss: Loss) -> list[Caveat]:
    cautions = []
    if not _is_table_of_counts(data.design, loss):
        cautions += about_identifiers(data.design, data.census.rows, settings)
    if settings.l1_ratio and not settings.alpha:
        cautions.append(
            Caveat(
                "no_penalty",
                "l1_ratio has no effect while alpha is 0, so nothing was penalised.",
                f"Give the penalty a strength with {option('alpha')}, or choose one with `select`.",
            )
        )
    return cautions


def _first_depth(data: Dataset) -> int:
    """Rows that are sure to be few are summed precisely at once."""
    rows, design = data.pieces.expected_rows, data.design
    is_sure = rows and len(data.pieces.parts) == 1 and not (design.category_inputs or data.earlier)
    return FULL_DEPTH if is_sure and is_small(rows or 0, design.width + 2) else 0


def make_problem(data: Dataset, request: Request) -> Problem:
    """For a caller that runs the solver itself, on rows that have been surveyed."""
    return _problem(with_class_weights(data, request), request, Plan.of(request, data.design))


def _problem(data: Dataset, request: Request, plan: Plan) -> Problem:
    design, settings = data.design, request.settings
    problem = Problem(
        data.kept_batches(),
        plan.loss,
        design.names,
        design.intercept,
        settings.penalty_for(design, plan.loss),
        settings.standardize,
        settings.seed,
        one_pass=data.single_pass is not None,
        solver=plan.solver,
        dummies=[(term.name, term.columns) for term in design.dummies()],
        precise=None if data.is_in_memory else data.batches(precise=True),
        scaled=settings.scaled_columns(design),
        sides=design.sides,
        is_rough=request.is_rough,
    )
    if plan.loss.compares_rows:
        from leastwise.solvers.prepare import arrange

        return arrange(problem)
    return problem


def least_squares(design: Design, settings: Settings, products: CrossProducts) -> LeastSquares:
    """Pick the design's columns out of the sums, and solve."""
    own = products.select(design.keys)
    return solve_penalised(
        own, design.intercept, settings.penalty_for(design), settings.scaled_columns(design)
    )


def _estimate_from_sums(
    data: Dataset, products: CrossProducts, loss: Loss, settings: Settings, depth: int
) -> Estimate:
    check_range(products, data.design)
    solver = partial(least_squares, data.design, settings)
    if depth:
        solution = solver(products)
    else:
        confirm = partial(LeastSquares.with_doubts_checked, rows=data.batches())
        solution, products, depth = solve_precisely(
            products, solver, lambda depth: data.summarise(depth)[1], confirm
        )
    rows = data.batches(precise=depth > 0).map(partial(as_least_squares, data.coder))
    return replace(solution.estimate(loss, data.design.names, rows, depth), products=products)


def _is_table_of_counts(design: Design, loss: Loss) -> bool:
    """Whether a row for each level is enough: the loss says how a count or a share varies."""
    is_tally = design.response.may_be_fractional(loss, is_weighted=False)
    return is_tally and len(design.terms) == 1


def about_identifiers(design: Design, rows: int, settings: Settings) -> list[Caveat]:
    names = identifiers(design, rows)
    if not names:
        return []
    caveat = Caveat(
        "identifier",
        f"{listed(names)} {'have' if names[1:] else 'has'} a different value in nearly every row, "
        "like an ID. As a category that takes a coefficient for each row, and predicts nothing.",
        f"Leave it out, as in y ~ . - {names[0] if names[0].isidentifier() else '`column`'}"
        "; for free text, use words().",
    )
    if settings.penalty.bounds_every_slope:
        return [caveat]
    raise DataError(str(caveat))
