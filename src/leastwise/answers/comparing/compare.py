"""The table of tests between several fits."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import polars as pl

from leastwise.answers.comparing.nested import (
    Row,
    by_wald,
    check_alike,
    check_nested,
    has_likelihood,
    likelihood_ratio,
)
from leastwise.answers.wald import covariance_of
from leastwise.errors import Caveat, UsageError
from leastwise.results import Fit

_SCHEMA: dict[str, type[pl.DataType]] = {
    "model": pl.Int64,
    "formula": pl.String,
    "parameters": pl.Int64,
    **dict.fromkeys(("deviance", "aic"), pl.Float64),
    **dict.fromkeys(("df", "df_denominator"), pl.Int64),
    **dict.fromkeys(("statistic", "p_value"), pl.Float64),
    "test": pl.String,
}


def compare(fits: Sequence[Fit]) -> tuple[pl.DataFrame, list[Caveat]]:
    """From the smallest model, each against the one before; and warnings."""
    if len(fits) < 2:
        raise UsageError("compare takes two models or more.\nFor the terms of one, use `anova`.")
    for fit in fits:
        if len(fit.estimates):  # a partial likelihood may have no term at all
            covariance_of(fit)
        if fit.binding:
            raise UsageError(
                "where constraints bind, the usual tests between models do not hold.\n"
                "Use `test` on the larger model, or compare them with `cross_validate`."
            )
    if any(fit.mixed for fit in fits):
        return _compare_mixed(fits), []
    for fit in fits:
        check_alike(fits[0], fit)
    order = sorted(range(len(fits)), key=lambda place: fits[place].statistics.rank or 0)
    tests, warnings = [Row()], []
    for smaller, larger in itertools.pairwise(fits[place] for place in order):
        warnings += check_nested(smaller, larger)
        if has_likelihood(larger):
            tests.append(likelihood_ratio(smaller, larger, fits[order[-1]]))
        else:
            tests.append(by_wald(smaller, larger))
    rows = [_row(fits, place) | test for place, test in zip(order, tests, strict=True)]
    return pl.DataFrame(rows, schema=_SCHEMA), warnings


def _row(fits: Sequence[Fit], place: int) -> Row:
    stats = fits[place].statistics
    figures = {"parameters": stats.rank, "deviance": stats.deviance, "aic": stats.aic}
    return {"model": place + 1, "formula": fits[place].formula, **figures}


def _compare_mixed(fits: Sequence[Fit]) -> pl.DataFrame:
    from leastwise.answers.comparing.hausman import hausman
    from leastwise.answers.comparing.mixed import mixed_tests

    has_groupings = any(fit.design.groupings for fit in fits)
    if len(fits) == 2 and has_groupings and any(fit.design.absorbed for fit in fits):
        first, second = (0, 1) if fits[0].mixed else (1, 0)
        blanks = Row.fromkeys(("parameters", "deviance", "aic"))  # they are of different kinds
        test = hausman(fits[first], fits[second])
        rows = [_row(fits, first) | blanks, _row(fits, second) | blanks | test]
        return pl.DataFrame(rows, schema=_SCHEMA)
    for fit in fits:
        check_alike(fits[0], fit)
    rows = [_row(fits, place) | test for place, test in mixed_tests(fits)]
    floats = ["log_likelihood"] if has_groupings else ["parameters", "df", "df_denominator"]
    return pl.DataFrame(rows, schema=_SCHEMA | dict.fromkeys(floats, pl.Float64))
