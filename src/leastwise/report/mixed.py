"""The words and tables of a summary that are about random effects and smooths."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from leastwise.report.cells import Table, format_df, format_number, format_statistic, p_value
from leastwise.results import Fit
from leastwise.results.mixed import Mixed

EDF = "edf of "


class Figure(NamedTuple):
    """One number of a model that is no coefficient, for where several models share a table."""

    name: str
    value: float | None
    p_value: float | None = None


def criterion(fit: Fit, mixed: Mixed) -> str:
    """How the variances and the smoothness were chosen."""
    chosen = {"variances": mixed.groupings, "smoothness": mixed.smooths}
    what = " and ".join(name for name, has in chosen.items() if has).capitalize()
    how = "REML" if mixed.is_reml else "maximum likelihood"
    return f"{what} by {how}{'' if fit.is_least_squares else ', with Laplace’s approximation'}."


def tables(fit: Fit, mixed: Mixed) -> Iterator[Table]:
    if mixed.smooths:
        yield _smooths(fit, mixed)
    if mixed.groupings:
        yield _groupings(fit, mixed)


def _smooths(fit: Fit, mixed: Mixed) -> Table:
    """Where the dispersion is known, χ² is the statistic times its df."""
    is_chi_squared, rows = math.isinf(fit.df), []
    for one in mixed.smooths:
        test = ["", "", ""]
        if one.df is not None and one.statistic is not None and one.p_value is not None:
            statistic = one.statistic * one.df if is_chi_squared else one.statistic
            test = [f"{one.df:.2f}", format_statistic(statistic), p_value(one.p_value)]
        rows.append([one.name, f"{one.edf:.2f}", *test])
    law = "chi-squared" if is_chi_squared else "F"
    return Table("Smooths", ["smooth", "edf", "test df", law, "p"], rows).without_empty_columns()


def _groupings(fit: Fit, mixed: Mixed) -> Table:
    """A term's correlations are with those above it in its set, in their order."""
    rows = []
    for coded, one in mixed.by_grouping(fit.design):
        name, levels, share = coded.name, f"{len(coded.labels):,}", _percent(one.share)
        for own in coded.block.sets:
            for place, column in enumerate(own):
                found = (one.correlation(column, other) for other in own[:place])
                correlations = " ".join("    ." if r is None else f"{r:5.2f}" for r in found)
                error = math.nan if one.probe_errors is None else one.probe_errors[column]
                sd = [format_number(one.sds[column]), format_number(error, 2)]
                rows.append([name, levels, coded.names[column], *sd, correlations.strip(), share])
                name = levels = share = ""
    shares = [one.share for one in mixed.groupings if one.share is not None]
    if (sigma := fit.statistics.sigma) is not None:
        rows.append(["residual", "", "", format_number(sigma), "", "", _percent(1 - sum(shares))])
    header = ["grouping", "levels", "term", "sd", "± probes", "correlation", "share"]
    return Table("Random effects", header, rows).without_empty_columns()


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def notes(fit: Fit, mixed: Mixed) -> Iterator[str]:
    if fit.covariance is not None and not fit.covariance.has_one_df:
        yield "Degrees of freedom are Satterthwaite’s."
    if any(one.share is not None for one in mixed.groupings):
        scale = "" if fit.is_least_squares else ", on the scale of the score"
        yield f"A share is of the variance that the terms leave{scale}."
    if mixed.smooths:
        yield (
            "A smooth’s edf is 1 for a straight line, and p tests whether it is 0. "
            f"The whole model has {format_df(mixed.edf)} edf."
        )
    if mixed.is_probed:
        yield (
            "The levels are too many for an exact fit, so the variances rest on random probes: "
            "‘± probes’ is the standard error that this adds to an sd."
        )


def place_in_table(name: str) -> int:
    """Of a figure, so that those of several models come in the order of one's."""
    return 0 if name.startswith(EDF) else 2 if name == "residual sd" else 1


def figures(fit: Fit) -> list[Figure]:
    """Each smooth's edf, and the sds and correlations of the random effects."""
    if (mixed := fit.mixed) is None:
        return []
    found = [Figure(EDF + one.name, one.edf, one.p_value) for one in mixed.smooths]
    for coded, one in mixed.by_grouping(fit.design):
        names = coded.names
        found += [Figure(f"sd of {names[j]} | {coded.name}", one.sds[j]) for j in coded.columns]
        found += [
            Figure(f"correlation of {names[j]}, {names[k]} | {coded.name}", one.correlation(j, k))
            for own in coded.block.sets
            for place, j in enumerate(own)
            for k in own[place + 1 :]
        ]
    if mixed.groupings and fit.statistics.sigma is not None:
        found.append(Figure("residual sd", fit.statistics.sigma))
    return found
