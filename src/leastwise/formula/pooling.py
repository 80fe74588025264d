"""Pooling what two fits of one formula have learned, so that their sums can be added."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError, UsageError, choices, quoted
from leastwise.formula.base import Design
from leastwise.formula.column_names import places_by_name
from leastwise.formula.design import FormulaDesign
from leastwise.formula.language.syntax import Call
from leastwise.formula.recipe import Recipe
from leastwise.formula.values.calculator import require_enough
from leastwise.formula.values.layout import KEY_JOINER, axis_of
from leastwise.formula.values.levels import SeenLevels
from leastwise.sources.cells.zones import is_offset
from leastwise.sources.table import ColumnType, Kind
from leastwise.transforms.smooths import Smooth


def pool_designs(ours: Design, theirs: Design) -> Design:
    """As if learned from the rows of both, but for the `frozen` states, which stay ours."""
    if isinstance(ours, FormulaDesign) and isinstance(theirs, FormulaDesign):
        return pool_formulas(ours, theirs)
    if ours != theirs:
        raise UsageError("the models have different columns.\nOnly fits of one design merge.")
    if places_by_name(ours.column_names, theirs.column_names):
        raise UsageError(
            "the models have their columns in different orders.\n"
            f"Fit each to the columns in this order: {choices(ours.column_names or (), 'and')}."
        )
    return ours if ours.column_names else theirs


def pool_formulas(ours: FormulaDesign, theirs: FormulaDesign) -> FormulaDesign:
    _check_poolable(ours, theirs)
    calls = dict(ours.states.calls)
    for one, transform in ours.movable.items():
        calls[one.key] = transform.pool(calls[one.key], theirs.states.calls[one.key])
    states = replace(ours.states, calls=calls)
    pooled = replace(ours, states=states, types=_pooled_types(ours, theirs))
    return pooled.with_levels(ours.levels + theirs.levels)


def have_same_frozen(ours: Design, theirs: Design) -> bool:
    """A smooth whose knots were given learns more than it uses, so only its knots are compared."""
    keys = list(ours.frozen)
    for key, call in ours.learners.items() if isinstance(ours, FormulaDesign) else ():
        if isinstance(smooth := call.transform, Smooth):
            knots = (smooth.knots(one.states.calls[key]) for one in (ours, theirs))
            if all(map(np.array_equal, *knots)):
                keys.remove(key)
    return ours.states.only(keys) == theirs.states.only(keys)


def change_of_basis(new: Design, old: Design, keys: Sequence[Hashable]) -> Floats | None:
    """T with [1, saturated columns `keys`] = [1, the same under `old`] T; None if T = I.

    Each column is a product of factors' columns, so expand each of those and multiply out.
    """
    if not isinstance(new, FormulaDesign):
        return None
    expansions: dict[str, list[tuple[str, float]]] = {}
    for factor, transform in new.movable.items():
        before, after = old.states.calls[factor.key], new.states.calls[factor.key]
        if before == after:
            continue
        assert isinstance(factor.node, Call)
        require_enough(factor.node, before)
        require_enough(factor.node, after)
        axis = axis_of(factor, SeenLevels())
        parts = ["", *axis.keys()]  # "" is the constant
        change = transform.change_of_basis(before, after)
        for k in range(1, len(parts)):
            expansions[parts[k]] = list(zip(parts[: k + 1], change[: k + 1, k], strict=True))
    if not expansions:
        return None
    places = {key: place for place, key in enumerate(["", *map(str, keys)])}
    result = np.zeros((len(places), len(places)))
    for key, column in places.items():
        sums = [expansions.get(part, [(part, 1.0)]) for part in key.split(KEY_JOINER)]
        for chosen in itertools.product(*sums):
            row = places[KEY_JOINER.join(part for part, _ in chosen if part)]
            result[row, column] = math.prod(weight for _, weight in chosen)
    return result


def _check_poolable(ours: Recipe, theirs: Recipe) -> None:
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
    if _column_signature(ours) != _column_signature(theirs):
        raise UsageError(
            f"{quoted(ours.formula)} and {quoted(theirs.formula)} have different terms.\n"
            "Only fits of the same formula to the same columns can be pooled."
        )


def _pooled_types(ours: Recipe, theirs: Recipe) -> dict[str, ColumnType]:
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


def _column_signature(design: Recipe) -> object:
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
        [one.spelling for one in design.source.random],
    )
