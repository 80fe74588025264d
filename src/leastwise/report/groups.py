"""The printed summary of a fit by groups."""

from __future__ import annotations

from collections.abc import Iterable

import polars as pl

from leastwise.errors import counted, listed
from leastwise.report.cells import format_number, p_value
from leastwise.report.summary import Summary
from leastwise.report.terminal import paragraphs, sections, table, warning_lines
from leastwise.results import Fit
from leastwise.results.groups import GroupFits

_MOST_LINES = 60
_BLANKS = pl.col(pl.Float64).fill_null(float("nan"))


def summary(grouped: GroupFits, with_warnings: bool = True, exponentiate: bool = False) -> str:
    first, found = grouped.fit(grouped.codes[0]), grouped.table(exponentiate=exponentiate)
    lead = f"{counted(len(grouped.codes), 'model')}, by {listed(grouped.columns)}."
    if first.mixed is not None:
        found = with_mixed_figures(found, "code", map(grouped.fit, grouped.codes))
    if found.height <= _MOST_LINES:
        found = found.with_columns(name=pl.Series(grouped.names).gather(found["code"]))
    return sections(
        paragraphs([Summary.of(first).title, lead]),
        *coefficients_of_each("group", found, first, exponentiate),
        warning_lines(grouped.warnings if with_warnings else ()),
    )


def with_mixed_figures(found: pl.DataFrame, key: str, fits: Iterable[Fit]) -> pl.DataFrame:
    """Each model's rows gain those of its smooths and random effects, and lose those of bases."""
    from leastwise.report.mixed import figures

    parts, schema = [], {"term": pl.String, "estimate": pl.Float64, "p_value": pl.Float64}
    for own, fit in zip(found.partition_by(key), fits, strict=True):
        more = pl.DataFrame(figures(fit), schema, orient="row")
        parts += [own.filter(~fit.is_basis), more.join(own[:1, [key, "n_obs"]], how="cross")]
    return pl.concat(parts, how="diagonal")


def coefficients_of_each(
    noun: str, found: pl.DataFrame, first: Fit, exponentiate: bool
) -> tuple[list[str], list[str]]:
    """The table of several models under each one's `name` or, of many, how they vary; its notes."""
    title = first.ratio_title if exponentiate else "estimate"
    if found.height <= _MOST_LINES:
        header, rows = [f"{noun} and term", title, "std error", "p"], []
        for (name,), own in found.with_columns(_BLANKS).group_by("name", maintain_order=True):
            rows.append([f"{name} ({counted(own['n_obs'][0], 'row')})", "", "", ""])
            for term, value, error, p in own["term", "estimate", "std_error", "p_value"].rows():
                rows.append(
                    [
                        "  " + term,
                        format_number(value) or "dropped",
                        format_number(error),
                        p_value(p),
                    ]
                )
        notes = ["A standard error is of the logarithm."] if exponentiate else []
    else:
        quantiles = {"least": 0.0, "25%": 0.25, "median": 0.5, "75%": 0.75, "greatest": 1.0}
        spread = (
            found.drop_nulls("estimate")
            .group_by("term", maintain_order=True)
            .agg(**{name: pl.quantile("estimate", q, "linear") for name, q in quantiles.items()})
        )
        header = ["term", *quantiles]
        rows = [
            [term, *map(format_number, values)] for term, *values in spread.head(_MOST_LINES).rows()
        ]
        notes = [f"This is how the {title}s vary over the {noun}s. --json and tidy() give each."]
    if first.mixed is not None:
        from leastwise.report.mixed import criterion

        notes.append(criterion(first, first.mixed))
    return table(header, rows), paragraphs(notes)
