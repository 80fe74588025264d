"""A model's summary, its scores and frames of results, as text."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.errors import counted
from leastwise.report.cells import format_df, format_number, p_value
from leastwise.report.summary import Summary
from leastwise.report.terminal import (
    WIDTH,
    natural_width,
    paragraphs,
    sections,
    table,
    warning_lines,
    wrap_items,
)
from leastwise.results import Fit

if TYPE_CHECKING:
    from leastwise.answers.anova import Anova

_INTERVAL_COLUMNS = 2
_HEADINGS = {"p_value": "p", "conf_low": "low", "conf_high": "high", "df_denominator": "df 2"}
_ABOUT_TESTS = {
    "boundary": "A variance of 0 is at the boundary of its range, and p allows for that.",
    "Hausman": "A small p says that the groups' effects go with the terms. Then the slopes under "
    "random effects are biased, and those under absorbed effects are not.",
}


def summary(fit: Fit, with_warnings: bool = True, exponentiate: bool = False) -> str:
    parts = Summary.of(fit, exponentiate)
    header, rows = parts.header, parts.rows
    # Long names matter more than the interval, which follows from the columns before it.
    is_too_wide = len(header) > 2 + _INTERVAL_COLUMNS and natural_width([header, *rows]) > WIDTH
    if is_too_wide and not exponentiate:
        header, *rows = (row[:-_INTERVAL_COLUMNS] for row in (header, *rows))
    candidates = []
    if fit.selection is not None and fit.learning is None:
        # A plain fit need not import the machinery of selection.
        from leastwise.report.ranking import path_table

        candidates = path_table(fit.selection)
    return sections(
        paragraphs([parts.title, *parts.lead]),
        table(header, rows) if rows else [],
        *(table(one.header, one.rows) for one in parts.tables),
        wrap_items(parts.figures) + paragraphs(parts.notes),
        candidates,
        warning_lines(fit.warnings if with_warnings else ()),
    )


def scores(found: dict[str, Any]) -> str:
    gaps = f"; {found['n_dropped']:,} more could not be scored" if found["n_dropped"] else ""
    names = [name for name in found if name not in ("classes", "confusion", "n_obs", "n_dropped")]
    rows = [[name, "" if found[name] is None else _count_or_number(found[name])] for name in names]
    confusion = []
    if "confusion" in found:
        labels = [str(label) for label in found["classes"]]
        counts = zip(labels, found["confusion"], strict=True)
        body = [[label, *(_count_or_number(count) for count in row)] for label, row in counts]
        confusion = table(["true \\ predicted", *labels], body)
    lead = f"Scored on {counted(found['n_obs'], 'row')}{gaps}."
    return sections([lead], table(["score", "value"], rows), confusion)


def _count_or_number(total: float) -> str:
    return f"{total:,}" if isinstance(total, int) else format_number(total, 6)


def anova(found: Anova) -> str:
    tests, residuals = found.frame, found.frame.residuals
    kinds = tests["test"].drop_nulls().unique(maintain_order=True).to_list()
    name = next((one for one in kinds if not one.startswith("smooth")), "F")
    figures = ("term", "df", "sum_of_squares", "mean_square", "statistic", "p_value")
    shown = tests.select(
        *figures, "df_denominator", pl.col("partial_eta_squared").alias("partial_eta²")
    )
    if residuals is not None:
        last = pl.DataFrame([{"term": "Residuals", **residuals._asdict()}])
        shown = pl.concat([shown.drop("df_denominator"), last], how="diagonal")
    lead = f"Type {found.type} tests of each term, by {'the ' if 'ratio' in name else ''}{name}."
    if any(one.startswith("smooth") for one in kinds):
        lead += " Each smooth has its own test, given all the rest, and stays in for the others."
    return sections(paragraphs([lead]), frame(shown))


def comparison(found: pl.DataFrame) -> tuple[list[str], list[str]]:
    """The table of `compare`, and what its less common tests mean."""
    kinds = " ".join(found["test"].drop_nulls())
    notes = [note for word, note in _ABOUT_TESTS.items() if word in kinds]
    figures = found.drop("formula", "aic", "test").rename({"log_likelihood": "log L"}, strict=False)
    return frame(figures.with_columns(found["test"])), paragraphs(notes)


def frame(found: pl.DataFrame) -> list[str]:
    """A frame of results whose first column has their names. Empty columns are left out."""

    def cell(column: str, value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        if column in ("df", "df_denominator"):
            return format_df(value)
        if column == "log L":
            return f"{value:.2f}"
        return p_value(value) if column.startswith("p_") else format_number(value)

    names = [one.name for one in found if one.null_count() < found.height]
    rows = [list(map(cell, names, row)) for row in found[names].rows()]
    return table([_HEADINGS.get(name, name).replace("_", " ") for name in names], rows)
