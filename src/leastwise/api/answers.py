"""Answers about several models: `compare` and `table`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from leastwise.answers.comparing.compare import compare as compare_fits
from leastwise.api.model import Model
from leastwise.errors import UsageError, announce
from leastwise.results import Fit


def compare(models: Iterable[Model]) -> pl.DataFrame:
    """Test nested fits to the same rows, each against the next smaller.

    The test is F or a likelihood ratio; under robust or clustered errors, it is Wald's.
    """
    tests, warnings = compare_fits(list(_fits_by_name("compare", models).values()))
    announce(warnings)
    return tests


def table(
    models: Iterable[Model] | Mapping[Any, Model],
    format: str = "text",
    *,
    terms: Sequence[str] | Mapping[str, str] | None = None,
    digits: int = 3,
    stars: bool = True,
    exponentiate: bool = False,
) -> str:
    """The fits side by side, as in a paper.

    Args:
        models: a list; or a dict, `Groups` or `Responses`, whose keys head the columns.
        format: "text", "markdown", "latex", "html" or "csv".
        terms: those to show, in order; a dict gives them other names.
        digits: significant digits. CSV has them all.
        stars: whether to mark p under 0.1, 0.05 and 0.01.
        exponentiate: show odds ratios or rate ratios.
    """
    from leastwise.report import side_by_side

    return side_by_side.table(
        _fits_by_name("table", models), format, terms, digits, stars, exponentiate
    )


def _fits_by_name(call: str, models: Iterable[Model] | Mapping[Any, Model]) -> dict[str, Fit]:
    if not isinstance(models, Mapping):
        listing = models if isinstance(models, Iterable) else [models]
        named: dict[object, Model] = {}
        for number, one in enumerate(listing, start=1):
            named.update(one if isinstance(one, Mapping) else {f"({number})": one})
        models = named
    if not models or not all(isinstance(model, Model) for model in models.values()):
        raise UsageError(f"{call} takes a list of models.\nRead saved ones with `load` first.")
    return {str(name): model._fit for name, model in models.items()}
