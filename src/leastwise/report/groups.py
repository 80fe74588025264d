"""The printed summary of a fit by groups."""

from __future__ import annotations

import polars as pl

from leastwise.errors import counted, listed
from leastwise.report.terminal import paragraphs, sections, table, warning_lines
from leastwise.report.wording import Summary, format_number, p_value
from leastwise.results.groups import Grouped

_MOST_LINES = 60
_BLANKS = pl.col(pl.Float64).fill_null(float("nan"))


def summary(grouped: Grouped, with_warnings: bool = True, exponentiate: bool = False) -> str:
    first, found = grouped.fit(grouped.codes[0]), grouped.table(exponentiate=exponentiate)
    title = first.ratio_title if exponentiate else "estimate"
    lead = f"{counted(len(grouped.codes), 'model')}, by {listed(grouped.columns)}."
    if found.height <= _MOST_LINES:
        header, rows = ["group and term", title, "std error", "p"], []
        for (code,), own in found.with_columns(_BLANKS).group_by("code", maintain_order=True):
            rows.append([f"{grouped.names[code]} ({counted(own['n_obs'][0], 'row')})", "", "", ""])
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
        notes = [f"This is how the {title}s vary over the groups. --json and tidy() give each."]
    return sections(
        paragraphs([Summary.of(first).title, lead]),
        table(header, rows),
        paragraphs(notes),
        warning_lines(grouped.warnings if with_warnings else ()),
    )
