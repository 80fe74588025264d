"""Columns that are both numbers and labels. Two labels, such as long IDs, may be one float64."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from leastwise.errors import DataError, quoted
from leastwise.sources import ColumnType, Kind, Want
from leastwise.sources.table import column_name, view


def label_views(uses: Iterable[tuple[str, Want]], wants: Mapping[str, Want]) -> dict[str, Want]:
    """A second reading of each column that a use takes as labels, and another has made numbers."""
    return {
        view(name, Want.LABEL): Want.LABEL
        for name, want in uses
        if want is Want.LABEL and wants[name] not in (Want.LABEL, Want.TEXT)
    }


def labels_in(frame: pl.DataFrame, name: str) -> pl.Series:
    key = view(name, Want.LABEL)
    return frame[key].alias(name) if key in frame.columns else frame[name]


def fitted_label_views(names: Iterable[str], types: Mapping[str, ColumnType]) -> dict[str, Want]:
    """For later rows, where the fit has shown that their numbers will not do."""
    merged = (name for name in names if name in types and types[name].merges_labels)
    return {view(name, Want.LABEL): Want.TEXT for name in merged}


def column_types(types: Mapping[str, ColumnType]) -> dict[str, ColumnType]:
    """Those of a table without its views, but with what the `label_views` have shown."""
    return {
        name: replace(own, merges_labels=True) if _merges_labels(name, types) else own
        for name, own in types.items()
        if name == column_name(name)
    }


def refuse_merged_levels(uses: Iterable[tuple[str, Want]], types: Mapping[str, ColumnType]) -> None:
    """A design has one type for each column, so its levels would be those of the numbers."""
    for name, want in uses:
        if want is Want.LABEL and types[name].merges_labels:
            raise DataError(
                f"column {quoted(name)} is used both as a number and as a category, but as numbers "
                "its levels may run together, as those of over 15 digits do.\n"
                "Copy the column under another name, and use that one as the category."
            )


def _merges_labels(name: str, types: Mapping[str, ColumnType]) -> bool:
    as_labels = types.get(view(name, Want.LABEL))
    if as_labels is None or as_labels.labels or types[name].kind is Kind.TEXT:
        return False
    return as_labels.is_coded or as_labels.unit == "instant"
