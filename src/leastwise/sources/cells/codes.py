"""Categories whose cells are numbers: `1.1` beside `1.10`, and numbers that a file gives labels."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import polars as pl

from leastwise.errors import Caveat, DataError, option, quoted
from leastwise.sources.cells.kinds import KindCounts, Reading, count_kinds
from leastwise.sources.cells.spelling import (
    BOOLEANS,
    Spelling,
    bare_numbers,
    cells_as_text,
    tidy_column,
)
from leastwise.sources.table import ColumnType, Kind, Want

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
    return cells_as_text(cells.filter(values.is_not_null()).unique()).str.contains(form).all()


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
        self._labels: dict[str, str] = {}  # where files disagree, the first one's
        self._order: tuple[str, ...] = ()

    def add(self, cells: pl.Series, spelling: Spelling, labels: Mapping[str, str] | None) -> None:
        self._counts += count_kinds(cells, spelling)
        self._is_declared |= labels == {}
        self._order = self._order or declared_order(cells, spelling)
        if labels is None and not self._labels and self._want is not Want.LABEL:
            return
        gaps = spelling.text_gaps()
        # A number that is labelled with itself has no label.
        labels = {code: label for code, label in (labels or {}).items() if label != code}
        self._labels = {code: it for code, it in labels.items() if it not in gaps} | self._labels
        text = tidy_column(cells_as_text(cells.unique()), gaps).drop_nulls()
        number = bare_numbers(text, spelling.decimal if cells.dtype == pl.String else ".")
        label = text.replace_strict(labels, default=None, return_dtype=pl.String)
        codes = pl.DataFrame({"text": text, "number": number.fill_nan(None), "label": label})
        codes = codes.filter(~label.is_in(gaps).fill_null(False))
        self._codes = pl.concat([self._codes, codes]).unique()

    def verdict(self) -> tuple[Reading, list[Caveat]]:
        """The reading, and any warning."""
        want, codes = self._want, self._codes.sort("number", "text")
        reading = self._counts.verdict(want)[0]
        if codes["text"].is_in(list(self._labels)).any():
            return self._with_labels(reading, codes)
        if want is not Want.NUMBER and (self._is_declared or self._counts.declared):
            order = self._order or (*codes["text"].unique(maintain_order=True),)
            is_ordered = self._is_declared or self._order
            return Reading.of(Kind.TEXT, is_coded=True, order=order if is_ordered else ()), []
        text, number, _ = codes.drop_nulls("number")
        spellings = text.str.replace(",", ".", literal=True).str.strip_suffix(".0")
        do_clash = want is Want.LABEL and spellings.n_unique() > number.n_unique()
        if reading.kind is Kind.NUMBER and do_clash:
            reading = Reading.of(Kind.TEXT, is_coded=True)
        if reading.kind is not Kind.TEXT:
            return reading.with_type(labels=self._labels), []
        has_twin = text.str.contains(WHOLE_WITH_POINT) & text.str.head(-2).is_in(text.implode())
        return reading.with_type(respelled={it: it[:-2] for it in text.filter(has_twin)}), []

    def _with_labels(self, reading: Reading, codes: pl.DataFrame) -> tuple[Reading, list[Caveat]]:
        """A file that has no label for a code takes that of another file."""
        want, labels, (text, number, own) = self._want, self._labels, codes
        label = own.fill_null(text.replace_strict(labels, default=None))
        if reading.kind is Kind.NUMBER and bare_numbers(label, ".").count() == label.count():
            if own.count() < label.count():
                raise DataError(
                    f"the labels of column {quoted(self._key)} are numbers other than its codes, "
                    "and some files lack them.\nGive it the same labels in every file."
                )
            return reading.with_type(labels_are_values=True), []
        # Some files may hold the labels themselves.
        is_whole = (label.is_not_null() | text.is_in(list(labels.values()))).all()
        is_partly = reading.kind is Kind.NUMBER and not is_whole
        if want is Want.NUMBER or (is_partly and want is not Want.LABEL):
            code = text.filter(label.is_not_null())[0]
            warning = Caveat(
                "labelled_numbers",
                f"column {quoted(self._key)} was used as numbers, though {code} is labelled "
                f"{quoted(labels[code])}. If that is a gap, pass {option('missing', code)}.",
                subject=self._key,
            )
            return reading.with_type(labels=labels), [warning] if is_partly else []
        all_codes = pl.Series(list(labels))
        levels = pl.DataFrame(
            {
                "number": pl.concat([number, bare_numbers(all_codes, ".")]),
                "code": pl.concat([text, all_codes]),
                "level": [*label.fill_null(text), *labels.values()],
            }
        ).sort(pl.all(), nulls_last=True)
        order = (*levels["level"].unique(maintain_order=True),)
        return Reading.of(Kind.TEXT, labels=labels, is_coded=True, order=order), []


def declared_order(cells: pl.Series, spelling: Spelling) -> tuple[str, ...]:
    if not isinstance(cells.dtype, pl.Enum):
        return ()
    levels = tidy_column(cells.dtype.categories, spelling.text_gaps())
    return (*levels.drop_nulls().unique(maintain_order=True),)


def as_fitted(fitted: ColumnType, levels: Collection[str]) -> Reading:
    """For new rows of a fitted category, in which a whole number may gain or lose its `.0`, and
    true and false may be spelled in any way."""
    if not levels:
        return Reading(fitted)
    levels = frozenset(levels)
    wholes = [level for level in levels if level.removesuffix(".0").lstrip("+-").isdecimal()]
    twins = {level[:-2] if "." in level else f"{level}.0": level for level in wholes}
    if all(level.lower() in BOOLEANS for level in levels):
        for level in sorted(levels):
            truth = str(BOOLEANS[level.lower()])
            twins |= dict.fromkeys([truth, truth.lower(), truth.upper(), truth[0]], level)
    respelled = {twin: level for twin, level in twins.items() if twin not in levels}
    if respelled:
        fitted = replace(fitted, respelled=fitted.respelled | respelled)
    return Reading(fitted, levels=levels)
