"""Finding the wanted columns among a sheet's names, whatever their case and outer spaces."""

import re
from collections.abc import Sequence

from leastwise.errors import DataError, nearest, option, quoted
from leastwise.sources.cells.spelling import tidy
from leastwise.sources.sheet import Sheet

# What R and pandas call the row labels that they save beside the data.
_INDEX_NAME = re.compile(r"|Unnamed: 0|__index_level_\d+__")


def fold_name(name: str) -> str:
    return tidy(name).casefold()


def matches(names: Sequence[str], expected: Sequence[str]) -> dict[str, list[int]]:
    """The places of each expected name: exactly or, failing that, up to case and outer spaces."""
    found: dict[str, list[int]] = {}
    for spelled in (str.strip, fold_name):
        absent, places = [it for it in expected if it not in found], dict[str, list[int]]()
        for place, name in enumerate(names if absent else ()):
            places.setdefault(spelled(name), []).append(place)
        found |= {name: places[spelled(name)] for name in absent if spelled(name) in places}
    return found


def has_all(names: Sequence[str], expected: Sequence[str]) -> bool:
    return len(matches(names, expected)) == len(set(expected))


def header(sheet: Sheet, expected: Sequence[str]) -> list[str]:
    """The names in the caller's spelling, without columns of row labels unless asked for."""
    spellings: dict[int, list[str]] = {}
    for name, places in matches(sheet.names, expected).items():
        spellings.setdefault(places[0], []).append(name)
    names: list[str] = []
    for place, name in enumerate(map(str.strip, sheet.names)):
        is_label = _INDEX_NAME.fullmatch(name) or name in sheet.row_labels
        names += spellings.get(place, [] if is_label else [name])
    return list(dict.fromkeys(names))


def locate(sheet: Sheet, wanted: Sequence[str]) -> list[int]:
    """The one place of each wanted column."""
    found = matches(sheet.names, wanted)
    for name in wanted:
        if name not in found:
            raise DataError(f"{sheet.origin} has no column {quoted(name)}.\n{_advice(sheet, name)}")
        if len(found[name]) > 1:
            numbers = " and ".join(str(place + 1) for place in found[name][:2])
            raise DataError(
                f"columns {numbers} of {sheet.origin} are both called {quoted(name)}.\n"
                "Rename one of them."
            )
    return [found[name][0] for name in wanted]


def _advice(sheet: Sheet, name: str) -> str:
    known = header(sheet, ())
    if not known:
        return "It has no named columns at all."
    if not sheet.spelling.is_typed and len(known) == 1 and fold_name(name) in fold_name(known[0]):
        return f"Its header is the one cell {quoted(known[0])}: pass {option('separator')}."
    return nearest(name, known)
