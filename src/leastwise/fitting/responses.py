"""c(y1, y2) ~ x: a fit for each response, which equals the fit made alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.dataset import Dataset
from leastwise.dataset.responses import (
    ResponseSums,
    kept_once_read,
    on_complete_rows,
    without_other_responses,
)
from leastwise.dataset.tables import TableCoder, coder_of, design_of, train_design
from leastwise.errors import DataError, UsageError, option, quoted
from leastwise.fitting.plan import Request, refuse_early, sums_suffice
from leastwise.fitting.ranges import check_range
from leastwise.fitting.route import fit_dataset, least_squares
from leastwise.formula.values.learning import learners
from leastwise.matrix.doubledouble import FULL_DEPTH, as_float64
from leastwise.results import Fit, Settings
from leastwise.results.responses import Multivariate, ResponseFits
from leastwise.solvers.direct import LeastSquares, is_small, solve_precisely
from leastwise.sources import Source
from leastwise.summaries import CrossProducts

_NOT_CLASSICAL = (
    "it needs ordinary least squares on numbers, with classical errors.\n"
    "Test each response by its own model, and allow for the number of tests."
)
_FEW_ROWS = "too few rows have every response.\nLeave out the responses with the most gaps."


def fit_responses(
    formula: str, each: Sequence[str], source: Source, request: Request
) -> ResponseFits:
    if request.max_rows is not None:
        raise UsageError(f"several responses need all rows.\nLeave out {option('max_rows')}.")
    datasets = request.datasets(list(map(request.parse, each)), source, are_apart=True)
    names = [data.design.response_name for data in datasets]
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"the response {quoted(name)} is named twice.\nName it once.")
    for data in datasets:
        refuse_early(request, data)
    # Sampling weights are scaled by their mean in each response's own rows.
    are_apart = request.settings.needs_lasso_solver or request.settings.has_sampling_weights
    is_summed = not are_apart and all(
        data.design.classes is None and sums_suffice(request, data.design) for data in datasets
    )
    if not is_summed or request.settings.is_robust or any(design_of(it).learns for it in datasets):
        kept = datasets[0].pieces.cached()
        datasets = [replace(data, pieces=kept) for data in datasets]
    else:
        kept = kept_once_read(datasets[0])
    if is_summed:
        fits, joint = _fit_from_sums(
            datasets, [replace(it, pieces=kept) for it in datasets], request
        )
    else:
        fits, joint = [_fit(data, request) for data in datasets], _NOT_CLASSICAL
    return ResponseFits(formula, dict(zip(names, fits, strict=True)), joint)


def _fit(data: Dataset, request: Request) -> Fit:
    data = without_other_responses(data)
    try:
        return fit_dataset(data if data.known_census else train_design(data), request)
    except (DataError, UsageError) as fault:
        if type(fault) not in (DataError, UsageError):  # such as one that revises a column's kind
            raise
        raise type(fault)(f"for {quoted(data.design.response_name)}, {fault}") from None


def _fit_from_sums(
    datasets: Sequence[Dataset], kept: Sequence[Dataset], request: Request
) -> tuple[list[Fit], Multivariate | str]:
    """The `kept` ones serve any passes after the first."""
    try:
        coders = _trained_on_complete_rows(kept)
    except DataError:
        return [_fit(data, request) for data in kept], _FEW_ROWS
    sums, fits = ResponseSums(datasets[0].pieces, coders, partial(_depth_wanted, request)), []
    for place, data in enumerate(kept):
        rows = sums.survey(place)[0].rows
        # What a term learns depends on the rows, and this response may have more.
        is_served = rows and not (design_of(data).learns and rows > sums.of_all()[0].rows)
        fits.append(_fit(sums.surveyed(data, place) if is_served else data, request))
    if not _is_classical(request.settings, fits[0]):
        return fits, _NOT_CLASSICAL
    return fits, _multivariate(kept[0], coders, sums, fits[0], request)


def _depth_wanted(request: Request, sums: ResponseSums, place: int) -> int:
    """As `solve_precisely` will judge. What cannot be solved is refused by its own fit."""
    _, levels, capped = sums.of_one(place)
    if capped.products is None or not capped.products.rows:
        return 0
    if is_small(capped.products.rows, len(capped.products.origin)):
        return FULL_DEPTH
    try:
        design = sums.coders[place].with_levels(levels).design
        check_range(capped.products, design)
        return least_squares(design, request.settings, capped.products).depth_needed()
    except (DataError, UsageError):
        return 0


def _trained_on_complete_rows(datasets: Sequence[Dataset]) -> list[TableCoder]:
    coders = list(map(coder_of, datasets))
    if not any(coder.design.learns for coder in coders):
        return coders
    complete = on_complete_rows(datasets[0], coders)

    def train(coder: TableCoder) -> TableCoder:
        return replace(coder, design=design_of(train_design(replace(complete, coder=coder))))

    if learners(coder.design.outcome.node for coder in coders):
        return list(map(train, coders))
    first = train(coders[0]).design
    return [
        replace(coder, design=replace(coder.design, coded=first.coded, states=first.states))
        for coder in coders
    ]


def _is_classical(settings: Settings, fit: Fit) -> bool:
    choice_of_rows = replace(settings, weights=None, frequency=None, where=None, fill=False)
    return (
        fit.is_from_sums
        and not settings.is_robust
        and replace(choice_of_rows, seed=0, cov="auto", original_scale=False) == Settings()
    )


def _multivariate(
    data: Dataset, coders: Sequence[TableCoder], sums: ResponseSums, first: Fit, request: Request
) -> Multivariate | str:
    """The Cholesky factor of [1, X, Y] has the inverse [R⁻¹, −B T; 0, T]."""
    census, _, capped = sums.of_all()
    if capped.products is None:
        return "the terms have too many columns.\nTest each response by its own model."
    if census.rows < first.census.rows:
        try:
            rows = sums.surveyed(on_complete_rows(data, coders), 0, only_complete=True)
            first = fit_dataset(rows, request)
        except DataError:
            return _FEW_ROWS
    design, count = first.design, len(coders)
    if first.covariance is None or first.covariance.df < count:
        return "it needs more complete rows than terms and responses together.\nUse fewer."
    keys = [*design.keys, *range(count)]

    def sum_again(depth: int) -> CrossProducts:
        products = sums.of_all(depth)[2].products
        assert products is not None
        return products.select(keys)

    solve = partial(LeastSquares.solve, intercept=design.intercept)
    factor = solve_precisely(capped.products.select(keys), solve, sum_again)[0].factor
    terms, responses = slice(design.width + 1), slice(design.width + 1, -1)
    if not factor.kept[responses].all():
        name = coders[int(factor.kept[responses].argmin())].design.response_name
        return (
            f"{quoted(name)} follows exactly from the terms and the responses before it.\n"
            "Leave it out."
        )
    whitener = factor.whitener[:, responses]
    unit = np.sum(as_float64(whitener)[responses], axis=0)
    return Multivariate(first, -factor.in_data_units(whitener)[terms], unit)
