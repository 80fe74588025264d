"""Categories whose cells are numbers: `1.1` beside `1.10`, and numbers that a file gives labels."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from leastwise.errors import option, quoted
from leastwise.sources.cells import Spelling, bare_numbers, spelled, tidied
from leastwise.sources.kinds import KindCounts, Reading, count_kinds
from leastwise.sources.table import Kind, Want

WHOLE_WITH_POINT = r"^\s*[-+]?[0-9]+[.,]0\s*$"
# The one usual way to write each number, but for a whole number's `.0`.
_SHORTEST = r"^\s*(?:(?:0|-?[1-9][0-9]*)(?:[.,]0)?|-?(?:0|[1-9][0-9]*)[.,][0-9]{0,11}[1-9])\s*$"


def form_of(cells: pl.Series) -> str:
    """A guess at how all of a column's numbers are written: padded with zeros, or shortest."""
    texts = (cell for cell in cells.drop_nulls() if isinstance(cell, str))
    padded = [text for text in texts if re.fullmatch("0[0-9]+", text)]
    return f"^[0-9]{{{len(padded[0])}}}$" if padded else _SHORTEST


def have_form(cells: pl.Series, values: pl.Series, form: str | None) -> bool:
    if form is None or (form == _SHORTEST and cells.dtype.is_numeric()):
        return True
    return spelled(cells.filter(values.is_not_null()).unique()).str.contains(form).all()


def cannot_clash(cells: pl.Series, reading: Reading, spelling: Spelling) -> bool:
    """Whether cells like these can be taken as they come, without a look at all the others."""
    if cells.dtype != pl.String:
        return True
    if reading.kind is Kind.TEXT:
        return not cells.str.contains(WHOLE_WITH_POINT).any()
    return have_form(cells, bare_numbers(cells, spelling.decimal).fill_nan(None), reading.form)


class ColumnReview:
    """A look at a whole column: at the kinds of its cells and, for a category, at each code."""

    def __init__(self, key: str, want: Want) -> None:
        self._key, self._want = key, want
        self._counts, self._is_declared = KindCounts(), False
        self._codes = pl.DataFrame(schema={"text": str, "number": float, "label": str})

    def add(self, cells: pl.Series, spelling: Spelling, labels: Mapping[str, str] | None) -> None:
        self._counts += count_kinds(cells, spelling)
        self._is_declared |= labels == {}
        if labels is not None or self._want is Want.LABEL:
            text = tidied(spelled(cells.unique()), spelling.text_gaps()).drop_nulls()
            number = bare_numbers(text, spelling.decimal if cells.dtype == pl.String else ".")
            label = text.replace_strict(labels or {}, default=None, return_dtype=pl.String)
            codes = pl.DataFrame({"text": text, "number": number.fill_nan(None), "label": label})
            codes = codes.filter(~label.is_in(spelling.text_gaps()).fill_null(False))
            self._codes = pl.concat([self._codes, codes]).unique()

    def verdict(self) -> tuple[Reading, list[str]]:
        """The reading, and any warning."""
        want, codes = self._want, self._codes.sort("number", "text")
        reading, labelled = self._counts.verdict(want)[0], codes.drop_nulls("label")
        is_partly = 0 < len(labelled) < len(codes) and reading.kind is Kind.NUMBER
        if is_partly and want is not Want.LABEL:
            text, _, label = labelled.row(0)
            return reading, [
                f"column {quoted(self._key)} was used as numbers, though {text} is labelled "
                f"{quoted(label)}. If that is a gap, pass {option('missing', text)}."
            ]
        if want is not Want.NUMBER and (self._is_declared or len(labelled)):
            levels = codes["label"].fill_null(codes["text"]).unique(maintain_order=True)
            return Reading(Kind.TEXT, order=(*levels,)), []
        text, number, _ = codes.drop_nulls("number")
        spellings = text.str.replace(",", ".", literal=True).str.strip_suffix(".0")
        if reading.kind is Kind.NUMBER and spellings.n_unique() > number.n_unique():
            reading = Reading(Kind.TEXT)
        has_twin = text.str.contains(WHOLE_WITH_POINT) & text.str.head(-2).is_in(text.implode())
        return replace(reading, respelled={it: it[:-2] for it in text.filter(has_twin)}), []


def as_fitted(levels: Collection[str]) -> Reading:
    """For new rows of a fitted category, in which a whole number may gain or lose its `.0`."""
    levels = frozenset(levels)
    wholes = [level for level in levels if level.removesuffix(".0").lstrip("+-").isdecimal()]
    twins = {level[:-2] if "." in level else f"{level}.0": level for level in wholes}
    respelled = {twin: level for twin, level in twins.items() if twin not in levels}
    return Reading(Kind.TEXT, respelled=respelled, levels=levels)
