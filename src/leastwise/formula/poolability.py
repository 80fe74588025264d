"""Whether two fitted formulas make the same columns, so that their sums can be added."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from leastwise.errors import DataError, UsageError, quoted
from leastwise.sources.table import ColumnType, Kind
from leastwise.sources.zones import is_offset

if TYPE_CHECKING:
    from leastwise.formula.design import FormulaDesign


def check_poolable(ours: FormulaDesign, theirs: FormulaDesign) -> None:
    for name in ours.wants(with_response=True):
        if ours.kinds[name] != theirs.kinds.get(name, ours.kinds[name]):
            raise DataError(
                f"column {quoted(name)} is of kind {ours.kinds[name]} in one fit and "
                f"{theirs.kinds[name]} in the other.\n"
                "Give the second lot of rows to `update`, which reads them as the first were."
            )
        if not _has_same_clock(ours.types[name], theirs.types.get(name, ours.types[name])):
            raise DataError(
                f"column {quoted(name)} has its times in different zones in the two fits.\n"
                "Give the second lot of rows to `update`, which reads them as the first were."
            )
    if _gist(ours) != _gist(theirs):
        raise UsageError(
            f"{quoted(ours.formula)} and {quoted(theirs.formula)} have different terms.\n"
            "Only fits of the same formula to the same columns can be pooled."
        )


def pooled_types(ours: FormulaDesign, theirs: FormulaDesign) -> dict[str, ColumnType]:
    """Times keep their one offset only if the other fit had the same."""
    types = dict(ours.types)
    for name, other in theirs.types.items():
        if name in types and not (other.has_one_offset and other.zone == types[name].zone):
            types[name] = replace(types[name], has_one_offset=False)
    return types


def _has_same_clock(ours: ColumnType, theirs: ColumnType) -> bool:
    if ours.kind is not Kind.DATE or ours.zone == theirs.zone:
        return True
    if None in (ours.bits, theirs.bits):  # an older file, which took times with no zone as UTC
        return {ours.zone, theirs.zone} == {"UTC", None}
    return is_offset(ours.zone) and is_offset(theirs.zone)


def _gist(design: FormulaDesign) -> object:
    """What the saturated columns are, whatever the order of terms and factors."""
    pieces = (piece for term in design.coded for piece in term.pieces)
    return (
        design.outcome.key,
        design.outcome.has_levels,
        design.intercept,
        design.coding,
        {frozenset(coded.factor.key for coded in piece) for piece in pieces},
        {one.key for one in design.offsets},
        {*design.inputs},
    )
