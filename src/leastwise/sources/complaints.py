"""What to say of cells that do not fit their column, or could be misread. Each cure must work."""

import re

import polars as pl

from leastwise.errors import Caveat, DataError, option, printable, quoted
from leastwise.sources import totals
from leastwise.sources.cells import dates, numbers
from leastwise.sources.cells.columns import Column
from leastwise.sources.cells.spelling import BOOLEANS, Spelling
from leastwise.sources.options import OTHER_MARK, is_date_format
from leastwise.sources.sheet import Sheet
from leastwise.sources.table import Kind, Want

_CONTENTS = {Kind.DATE: "dates", Kind.BOOLEAN: "true and false", Kind.SPARSE: "sparse entries"}


def misfit(column: Column, cell: str, row: int, sheet: Sheet) -> str:
    verb = "must hold" if column.need is Want.NUMBER else "holds"
    cure = _cure(column, cell, sheet.spelling)
    if row <= 2 and not sheet.spelling.is_typed and not re.match(numbers.DRESSED, cell):
        cure += " If that row is part of the header, as a row of units is, delete it."
    return (
        f"column {quoted(column.name)} {verb} {_CONTENTS.get(column.reading.kind, 'numbers')}, "
        f"but row {row:,} of {sheet.origin} has {quoted(cell)}.\n{cure}"
    )


def parameter_warnings(column: Column, sample: pl.Series, sheet: Sheet) -> list[Caveat]:
    """Warnings of text that was taken for numbers, and may be meant otherwise."""
    spelling, reading, name = sheet.spelling, column.reading, quoted(column.name)
    if reading.kind is not Kind.NUMBER or column.need is Want.LABEL or sample.dtype != pl.String:
        return []
    if not (spelling.decimal or reading.decimal):
        currency = reading.type.currency
        bare = numbers.without_currency(sample, currency) if currency else sample
        cells = [cell.strip() for cell in bare.drop_nulls()]
        pointed = [cell for cell in cells if "." in cell and not spelling.is_gap(cell)]
        if pointed and all(re.match(numbers.LONE.format("."), cell) for cell in pointed):
            doubt = f"column {name} of {sheet.origin} has {quoted(pointed[0])}"
            if whole := next((cell for cell in cells if re.fullmatch(r"-?[1-9]\d\d", cell)), None):
                raise DataError(f"{doubt} beside {quoted(whole)}.\n{_marks('.', spelling)}")
            if spelling.expects_comma:
                raise DataError(f"{doubt}, between semicolons.\n{_marks('.', spelling)}")
    # Where nothing like an `NA` explains why numbers were stored as text, it may be meant.
    is_typed = spelling.is_typed and column.need is Want.ANY and sample.count()
    if not is_typed or any(spelling.is_gap(cell.strip()) for cell in sample.drop_nulls()):
        return []
    used = "its cells are numbers and were used as such"
    return [
        Caveat(
            "numbers_as_text",
            f"column {name} is stored as text, but {used}. If it is a category, put it inside C().",
            subject=column.name,
        )
    ]


def _cure(column: Column, cell: str, spelling: Spelling) -> str:
    kind = column.reading.kind
    if cell.casefold() == column.name.casefold():
        return "The header is repeated there. Delete that line, or pass the files one by one."
    if totals.is_label(cell):
        return "If that row sums up others, delete it: it is no observation."
    is_level = column.reading.is_forced or kind is Kind.BOOLEAN or cell.lower() in BOOLEANS
    if column.need is Want.NUMBER and is_level:  # to call it missing would drop its rows
        return (
            "If it is a category, use it by itself in the formula, and fit to rows that have "
            "all its levels: T and F alone count as true and false. If not, correct the cell."
        )
    if column.fitted and column.want is Want.LABEL and re.fullmatch(r"-?\d{16,}", cell):
        return "The fit had short codes, and a number this long loses digits. Fit on all the rows."
    if kind is Kind.DATE and dates.looks_like_dates(pl.Series([cell])).item():
        return _date_cure(cell, spelling)
    if kind is Kind.DATE and re.fullmatch(r"[1-7]\d{4}(\.\d+)?", cell):
        return "If that is a spreadsheet's number for a day, format the column as dates there."
    name = printable(column.name if column.name.isidentifier() else f"`{column.name}`")
    category = f" For a category, write C({name})." if column.need is Want.ANY else ""
    if kind is Kind.NUMBER and re.match(numbers.DRESSED, cell):
        return _number_cure(cell, column.reading.type.currency, spelling) + category
    gap = f"pass {option('missing', cell)}" if spelling.is_file else "make it null"
    return f"Correct the cell, or {gap}.{category}"


def _date_cure(cell: str, spelling: Spelling) -> str:
    formats = []
    for order in ("%d %m %Y", "%d %m %y", "%m %d %Y", "%m %d %y", "%d %B %y", "%B %d %y"):
        clock = "%I %M %S" if cell.lower().endswith("m") else "%H %M %S"
        form = re.sub("(?i)[ap]m$", "%p", cell)
        for part in f"{order} {clock}".split():
            form = re.sub(r"\d+|[A-Za-z]{3,}", part, form, count=1)
        if is_date_format(form) and dates.in_format(pl.Series([cell]), form).count():
            formats.append(option("date_format", form))
    if not (formats and spelling.is_file):
        return "That could be more than one date, or none. Write dates as in 2024-01-31."
    return f"Its order or century is in doubt. Pass {' or '.join(formats)}."


def _number_cure(cell: str, currency: str | None, spelling: Spelling) -> str:
    if "%" in cell and not spelling.options.percent and spelling.is_file:
        as_number = option("percent", "number")
        return f"Pass {option('percent', 'fraction')} if 12% is 0.12, or {as_number} if it is 12."
    if (sign := re.search(numbers.CURRENCY, cell)) and sign[0] != currency:
        return "Earlier rows are not in that currency. Write all amounts in one, and alike."
    if re.search(numbers.UNIT, cell) or ("%" in cell and not spelling.is_file):
        return "Save the column as plain numbers, with no unit or percent sign."
    bare = numbers.without_currency(pl.Series([cell]), currency)
    if mark := next((it for it in ".," if re.match(numbers.LONE.format(it), bare[0])), None):
        return _marks(mark, spelling)
    other = OTHER_MARK[spelling.decimal or "."]
    if spelling.is_file and numbers.style_of(bare)[0] == [other]:
        return f"Correct the cell or, if {other!r} marks decimals, pass {option('decimal', other)}."
    return "Write it as the other numbers are, or with no thousands separators."


def _marks(mark: str, spelling: Spelling) -> str:
    if not spelling.is_file:
        return f"The {mark!r} may group thousands, or not. Convert the column to numbers."
    groups, decimal = option("thousands", mark), option("decimal", mark)
    return f"Pass {groups} if {mark!r} groups thousands, or {decimal} if it is the decimal mark."
