"""The printed summary of a fit to several responses."""

from __future__ import annotations

from typing import Any

import polars as pl

from leastwise.answers.multivariate import manova
from leastwise.errors import counted
from leastwise.report.cells import format_number, p_value
from leastwise.report.groups import coefficients_of_each, with_mixed_figures
from leastwise.report.terminal import paragraphs, sections, table, warning_lines
from leastwise.results.responses import ResponseFits


def summary(found: ResponseFits, with_warnings: bool = True, exponentiate: bool = False) -> str:
    first = next(iter(found.fits.values()))
    rows = found.table(exponentiate=exponentiate).rename({"response": "name"})
    if first.mixed is not None:
        rows = with_mixed_figures(rows, "name", found.fits.values())
    lead = f"{counted(len(found.fits), 'model')}, one for each response."
    has_test = not isinstance(found.joint, str) and first.design.terms
    return sections(
        paragraphs([found.formula, lead]),
        *coefficients_of_each("response", rows, first, exponentiate),
        *(joint_table(found, manova(found)) if has_test else ()),
        warning_lines(found.warnings if with_warnings else ()),
    )


def joint_table(found: ResponseFits, tests: pl.DataFrame) -> tuple[list[str], list[str]]:
    assert not isinstance(found.joint, str)
    rows = [
        [term, format_number(pillai), format_number(f), f"{df:,}", f"{second:,}", p_value(p)]
        for term, _, pillai, f, df, second, p in tests.drop_nulls().rows()
    ]
    count = counted(found.joint.first.census.rows, "row")
    lead = f"Each term, tested for all responses at once on the {count} that have them all."
    return paragraphs([lead]), table(["term", "Pillai", "F", "df", "df 2", "p"], rows)


def to_dict(found: ResponseFits, exponentiate: bool = False) -> dict[str, Any]:
    joint = None if isinstance(found.joint, str) else joint_dict(manova(found))
    return found.to_dict(exponentiate) | {"joint_test": joint}


def joint_dict(tests: pl.DataFrame) -> dict[str, Any]:
    """Each figure as {term: value}."""
    terms, *figures = tests
    return {one.name: dict(zip(terms, one, strict=True)) for one in figures}
