"""Numbers as people show them, `$(1,250.50)` or `12%`: the cleaning for cells that do not parse."""

import re
from collections.abc import Iterable

import polars as pl

from leastwise.sources.cells.spelling import Spelling, bare_numbers
from leastwise.sources.options import OTHER_MARK

_SIGNS = r"[A-Z]{1,2}\$|[$¢£¤¥฿元円원\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY"
_WORDS = (
    r"(?:[kK]r|Rs|Fr)\.?|zł|Kč|Ft|lei|Rp|RM|TL|руб\.?|грн|лв\.?|[eE]uros?|dollars?|AED|ARS|AUD|BRL"
    "|CAD|CLP|CNY|COP|CZK|DKK|HKD|HUF|IDR|ILS|INR|KES|KRW|MXN|MYR|NGN|NOK|NZD|PHP|PLN|RMB|RON|RUB"
    "|SAR|SEK|SGD|THB|TRY|TWD|UAH|VND|ZAR"
)
CURRENCY = f"{_SIGNS}|{_WORDS}"
UNIT = r" (?:[kmc]?m[2²3³]?|[km]?g|lbs?|oz|m?[lL]|ft|sq ?ft|km/h|mph|kWh?|ms)| ?°[CF]?"
_GROUPED_DIGITS = r"[0-9]{1,3}(?:[,.'’_ \u2009][0-9]{2,3})+(?:[.,][0-9]+)?"
# What is meant as a number, whether or not it can be read. `RM12`, with no space, is a code.
DRESSED = (
    rf"^[-+−(]?\s*(?:{_SIGNS}|(?:{_WORDS}) )?\s*[-+−(]?"
    rf"(?:{_GROUPED_DIGITS}|[0-9]*[.,]?[0-9]+(?:[eE][-+]?[0-9]+)?)"
    rf"[-)]?\s*(?:%|{CURRENCY}|{UNIT})?[-)]?$"
)
# Formatted with a mark. A lone one, as in 1,250, may group or be the decimal mark.
LONE = r"^[-+]?[1-9][0-9]{{0,2}}[{0}][0-9]{{3}}%?$"
_FRACTION = r"^[-+]?[0-9 ']*[{0}][0-9]+(?:[eE][-+]?[0-9]+|%)?$"
_GROUPS = (
    r"^[-+]?[1-9](?:[0-9]{{0,2}}|[0-9]?(?:,[0-9]{{2}})+)(?:[{0}][0-9]{{3}})+(?:[{1}][0-9]+)?%?$"
)
_ASCII = dict(zip("−’\u2009－．０１２３４５６７８９", "-' -.0123456789", strict=True))


def plain_numbers(
    filled: pl.Series, spelling: Spelling, decimal: str | None = None, currency: str | None = None
) -> pl.Series:
    """Null where a cell is no number, or could be two. `decimal` and `currency` are as seen."""
    options, mark = spelling.options, spelling.decimal or decimal or "."
    marks = options.thousands or OTHER_MARK[mark] + " '_"
    cells = without_currency(filled, currency)
    is_grouped = cells.str.contains(_GROUPS.format(marks, mark))
    # Among typed cells, a point may be all that is left of a true fraction.
    if not (spelling.is_sure or (decimal == mark and not (spelling.is_typed and mark == ","))):
        is_grouped &= ~cells.str.contains(LONE.format(".,"))
    cells = cells.str.replace_all(f"[{marks}]", "").zip_with(is_grouped, cells)
    if options.percent:  # as an exponent, to be rounded only once
        cells = cells.str.replace("%$", "e-2" if options.percent == "fraction" else "")
    return bare_numbers(cells, mark)


def without_currency(filled: pl.Series, currency: str | None) -> pl.Series:
    """Without that currency, and with a minus sign in front of what is negative."""
    cells = filled.str.replace_many(_ASCII)
    bare = cells.str.replace(currency, "", literal=True) if currency else cells
    bare = bare.str.strip_chars().str.replace_all(r" *([-+()%]) *", "$1")
    bare = bare.str.replace(r"^\((.*)\)(%?)$|^(.*)-$", "-${1}${2}${3}")
    return bare.zip_with(cells.str.contains(DRESSED), cells)


def style_of(filled: pl.Series) -> tuple[list[str], list[str]]:
    """The decimal marks that some cell of a column proves, and its currencies."""
    filled = filled.filter(filled.str.contains(DRESSED))
    signs = filled.str.extract(f"({CURRENCY})").drop_nulls().unique(maintain_order=True).to_list()
    cells, proved = without_currency(filled, signs[0] if signs else None), []
    for mark, other in OTHER_MARK.items():
        fits = cells.str.contains(f"{_FRACTION.format(mark)}|{_GROUPS.format(other, mark)}")
        # Nobody who writes these signs has a decimal comma with three digits after it.
        is_telling = mark == "." and signs in (["$"], ["£"], ["¥"], ["₹"])
        if (fits & ~cells.str.contains(LONE.format("." if is_telling else ".,"))).any():
            proved.append(mark)
    return proved, signs


def decimals_in(cells: Iterable[str]) -> list[str]:
    """The marks that some cell can only have as its decimal mark."""
    distinct = set(cells)
    return [
        mark
        for mark, fraction in ((mark, re.compile(_FRACTION.format(mark))) for mark in OTHER_MARK)
        if any(fraction.match(it) and not re.match(LONE.format(mark), it) for it in distinct)
    ]
