"""A design as plain JSON. Terms and columns are not stored: they follow from the formula."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise import limits
from leastwise.arrays import Floats, Ints
from leastwise.errors import DataError, quoted
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.design import FormulaDesign
from leastwise.formula.language.formula import parse
from leastwise.formula.language.syntax import CONSTANTS, columns, constant_text, source_of
from leastwise.formula.response import has_events
from leastwise.formula.training import with_fills
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.labels import cell_level, keys_of
from leastwise.formula.values.layout import Layout
from leastwise.formula.values.levels import KeyedLevels, ListedLevels, SeenLevels
from leastwise.formula.values.states import Coding, Common, Fills, Rarities, States
from leastwise.matrix.effects import Effects, FreeDirection
from leastwise.saved import decode, encode, typed
from leastwise.sources.cells import zones
from leastwise.sources.table import ColumnType, Kind
from leastwise.transforms.base import Learner, check_whole, finite_numbers
from leastwise.transforms.categories import MISSING, OTHER, Level

_INFINITIES = {"Inf": math.inf, "-Inf": -math.inf}


def to_dict(design: FormulaDesign) -> dict[str, Any]:
    levels: dict[str, dict[str, Any]] = {}
    for factor in dict.fromkeys([design.outcome, *design.factors]):
        if factor.role is Role.SPARSE:
            levels[factor.key] = {"width": design.levels.widths.get(factor.key, 0)}
        elif factor.has_levels or has_events(factor):
            seen = design.levels.of(factor.key)
            values = seen.in_order()
            counts = [seen.counts[value] for value in values]
            levels[factor.key] = {"values": _saved_levels(values), "counts": counts}
            if seen.declared:
                levels[factor.key]["declared"] = _saved_levels(seen.declared)
    states = design.states
    return {
        "formula": design.formula,
        "dot": list(design.source.others),
        **({"bar_starts_terms": True} if design.source.sides else {}),
        "types": {name: _saved_type(one) for name, one in design.types.items()},
        "classifier": design.outcome.has_levels,
        "kept": [term.name for term in design.coded] if design.is_subset else None,
        "levels": levels,
        "learned": {key: _with_lists(asdict(states.calls[key])) for key in design.learners},
        "coding": _with_lists(asdict(design.coding)),
        "fills": states.fills and asdict(states.fills),
        "common": {key: _saved_common(one) for key, one in states.common.items()},
        "rarities": {
            one.key: _saved_rarities(states.rarities[one.key]) for one in design.weighed_words
        },
        "class_weights": design.class_weights,
        **({"mean_weight": design.mean_weight} if design.mean_weight else {}),
        **({"absorbed": _saved_effects(design, design.effects)} if design.effects else {}),
        **({"groupings": _saved_groupings(design)} if design.groupings else {}),
    }


def from_dict(saved: object) -> FormulaDesign:
    try:
        return _restore(typed(saved, dict))
    except (KeyError, TypeError, ValueError) as error:  # our own errors are ValueErrors too
        reason = f"it lacks {quoted(error.args[0])}" if isinstance(error, KeyError) else str(error)
        raise DataError(
            f"the model's design is damaged: {reason.splitlines()[0].rstrip('.')}.\n"
            "Restore the file from a copy, or fit the model again."
        ) from error


def _restore(saved: dict[str, Any]) -> FormulaDesign:
    dot = typed(saved["dot"], list[str])
    types = {name: _type(typed(one, dict)) for name, one in typed(saved["types"], dict).items()}
    bar_starts_terms = typed(saved.get("bar_starts_terms", False), bool)
    formula = parse(typed(saved["formula"], str), (), bar_starts_terms)
    read = (
        source_of(name) for name in columns(formula.response, *formula.right.nodes) if name in types
    )
    if constants := (CONSTANTS.keys() & formula.names) - {*dot, *read}:
        formula = parse(formula.text, constants, bar_starts_terms)
    rest = {*formula.names} - {*dot}
    formula = formula.expand_dot([*dot, *rest], reserved=rest)
    used = {name: types[name] for name in formula.wants} | types  # a lag is more than its text
    design = FormulaDesign.plan(formula, used, typed(saved.get("coding", {}), Coding))
    design = replace(design, class_weights=typed(saved.get("class_weights"), tuple[float] | None))
    design = replace(design, mean_weight=typed(saved.get("mean_weight"), float | None))
    if design.coding.fill:
        design = with_fills(design, _fills(design, typed(saved["fills"], dict)))
    design = design.as_classifier() if typed(saved["classifier"], bool) else design.as_regression()
    if saved["kept"] is not None:
        design = design.with_terms(typed(saved["kept"], list[str]))
    calls, common, rarities = {}, {}, {}
    for one in (one for one in design.factors if one.min_count):
        common[one.key] = _common(one, typed(saved["common"][one.key], dict))
    for one in design.weighed_words:
        entry = typed(saved["rarities"][one.key], dict)
        counts = decode(entry["counts"], None)
        buckets = np.flatnonzero(counts)
        rarities[one.key] = Rarities(
            typed(entry["texts"], int), buckets, counts[buckets].astype(int)
        )
    for key, call in design.learners.items():
        assert isinstance(call.transform, Learner)
        calls[key] = call.transform.restore(typed(typed(saved["learned"], dict)[key], dict))
    states = States(calls, design.states.fills, common, rarities)
    design = replace(design, states=states).with_levels(_levels(design, saved["levels"]))
    if design.groupings:
        design = _with_groupings(design, typed(saved["groupings"], list))
    return _with_effects(design, typed(saved["absorbed"], dict)) if design.absorbed else design


def _saved_common(common: Common) -> dict[str, Any]:
    rare = None if common.rare is None else np.array(sorted(common.rare), dtype=np.float64)
    return {
        "levels": _saved_levels(sorted(common.levels, key=str)),
        "pooled": common.pooled,
        "rare": encode(rare),
    }


def _common(factor: Factor, saved: dict[str, Any]) -> Common:
    rare = saved.get("rare")
    return Common(
        frozenset(_values(factor, saved["levels"])),
        typed(saved["pooled"], int),
        rare=None if rare is None else frozenset(decode(rare, None).astype(np.int64).tolist()),
    )


def _saved_rarities(rarities: Rarities) -> dict[str, Any]:
    counts = np.bincount(rarities.buckets, rarities.counts).astype(np.float64)
    return {"texts": rarities.texts, "counts": encode(counts)}


def _fills(design: FormulaDesign, saved: dict[str, Any]) -> Fills:
    names = {name: name for name in design.kinds}  # a lag is more than its text
    means = {names[name]: typed(mean, float) for name, mean in typed(saved["means"], dict).items()}
    ends = typed(saved["bounds"], dict[str, list[float]])
    bounds = {names[name]: (low, high) for name, (low, high) in ends.items()}
    return Fills(means, tuple(names[name] for name in typed(saved["gappy"], list[str])), bounds)


def _saved_effects(design: FormulaDesign, effects: Effects) -> dict[str, Any]:
    labels = design.absorbed_labels

    def in_order(category: int, values: Floats | Ints) -> object:
        return encode(np.asarray(values[labels[category].order], dtype=np.float64))

    return {
        "levels": list(map(_saved_labels, labels)),
        "effects": [in_order(j, values) for j, values in enumerate(effects.values)],
        "islands": [
            {"categories": list(pair), "of_levels": list(map(in_order, pair, groups))}
            for pair, groups in effects.islands.items()
        ],
        "free": [
            {
                "of_levels": [in_order(j, values) for j, values in enumerate(one.levels)],
                "slopes": encode(one.slopes),
            }
            for one in effects.free
        ],
        "singletons": effects.singletons,
        "separated": effects.separated,
    }


def _saved_groupings(design: FormulaDesign) -> list[dict[str, object]]:
    assert design.random_effects is not None
    return [
        {
            "levels": _saved_labels(one.labels),
            "counts": encode(one.labels.counts[one.labels.order].astype(np.float64)),
            "effects": encode(effects[one.labels.order]),
        }
        for one, effects in zip(design.coded_groupings, design.random_effects, strict=True)
    ]


def _with_groupings(design: FormulaDesign, saved: list[dict[str, object]]) -> FormulaDesign:
    labels, effects = {}, []
    for one, entry in zip(design.groupings, saved, strict=True):
        found, places = _labels(one.category, entry["levels"])
        counts = decode(entry["counts"], len(places))[places].astype(np.int64)
        labels[one.key] = replace(found, counts=counts)
        width = 1 + Layout(one.pieces, design.levels).width
        effects.append(decode(entry["effects"], len(places), width)[places])
    levels = replace(design.levels, groupings=labels)
    return replace(design, levels=levels, random_effects=tuple(effects))


def _saved_labels(labels: KeyedLevels) -> list[object]:
    """In their own order, since the keys of text differ between installations."""
    columns = (column.gather(labels.order) for column in labels.cells)
    return [one.to_list() if one.dtype == pl.String else encode(one.to_numpy()) for one in columns]


def _labels(category: Absorbed, saved: object) -> tuple[KeyedLevels, Ints]:
    """With each code's place among those saved."""
    cells = [
        pl.Series(values=typed(column, list[str]), dtype=pl.String)
        if one.kind is Kind.TEXT
        else pl.Series(decode(column, None, gaps=one.is_filled, infinite=True))
        for one, column in zip(category.factors, typed(saved, list), strict=True)
    ]
    labels = category.labels_of(cells)
    if not 0 < len(labels) == len(cells[0]):
        raise ValueError(f"{quoted(category.name)} has a level twice, or none")
    return labels, keys_of(cells).argsort()


def _with_effects(design: FormulaDesign, saved: dict[str, Any]) -> FormulaDesign:
    labels, places = {}, []
    for absorbed, columns_saved in zip(design.absorbed, saved["levels"], strict=True):
        labels[absorbed.key], own = _labels(absorbed, columns_saved)
        places.append(own)

    def by_code(category: int, values: object) -> Floats:
        return decode(values, len(places[category]), gaps=True)[places[category]]

    def by_category(values: Any) -> list[Floats]:
        return [by_code(j, values[j]) for j in range(len(places))]

    islands = {}
    for entry in typed(saved["islands"], list):
        first, second = typed(entry["categories"], list[int])
        ours, theirs = map(by_code, (first, second), entry["of_levels"])
        islands[first, second] = _island_numbers(ours), _island_numbers(theirs)
    free = [
        FreeDirection(
            by_category(entry["of_levels"]),
            None if entry["slopes"] is None else decode(entry["slopes"], design.width),
        )
        for entry in typed(saved.get("free", []), list)
    ]
    dropped = typed(saved["singletons"], int), typed(saved["separated"], int)
    levels = replace(design.levels, absorbed=labels)
    effects = Effects(by_category(saved["effects"]), islands, *dropped, free)
    return replace(design, levels=levels, effects=effects)


def _island_numbers(saved: Floats) -> Ints:
    if not ((saved >= 0) & (saved < 2**31)).all():
        raise ValueError("an island has no number")
    return saved.astype(np.int32)


def _levels(design: FormulaDesign, saved: object) -> SeenLevels:
    listed, widths = {}, {}
    for factor in dict.fromkeys([design.outcome, *design.factors]):
        if not (factor.has_levels or has_events(factor) or factor.role is Role.SPARSE):
            continue
        entry = typed(typed(saved, dict)[factor.key], dict)
        if factor.role is Role.SPARSE:
            check_whole("a width", entry["width"], 0, limits.COLUMNS)
            widths[factor.key] = entry["width"]
            continue
        values = _values(factor, entry["values"])
        for count in typed(entry["counts"], list):
            check_whole("a count", count, 1, 2**63)
        counts = dict(zip(values, entry["counts"], strict=True))
        listed[factor.key] = ListedLevels(counts, tuple(_values(factor, entry.get("declared", []))))
        # Coefficients go by position, so levels that were edited must not be quietly put in order.
        if values != listed[factor.key].in_order():
            raise ValueError("levels are out of order")
    return SeenLevels(listed, widths)


def _saved_levels(levels: Iterable[Level]) -> list[Level]:
    """JSON has no infinity."""
    return [constant_text(one) if one in _INFINITIES.values() else one for one in levels]


def _number(saved: object, kind: Kind) -> Level:
    if isinstance(saved, str) and saved in _INFINITIES:
        return _INFINITIES[saved]
    return cell_level(finite_numbers([int(saved) if isinstance(saved, bool) else saved])[0], kind)


def _values(factor: Factor, saved: object) -> list[Level]:
    values: list[Level]
    if factor.kind is Kind.TEXT:
        values = typed(saved, list[str])
    else:
        written = typed(saved, list)
        made_up = [one for one in written if factor.averages and one in (MISSING, OTHER)]
        values = [*(_number(it, factor.kind) for it in written if it not in made_up), *made_up]
    if len(set(values)) < len(values):
        raise ValueError(f"{factor.subject} has a level twice")
    return values


def _saved_type(own: ColumnType) -> dict[str, Any]:
    """With only what is not usual."""
    usual = vars(ColumnType(own.kind))
    details = {key: value for key, value in asdict(own).items() if value != usual[key]}
    return {"kind": own.kind.value} | _with_lists(details)


def _with_lists(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: _as_list(one) for key, one in fields.items()}


def _as_list(value: object) -> object:
    return list(map(_as_list, value)) if isinstance(value, tuple) else value


def _type(saved: dict[str, Any]) -> ColumnType:
    if typed(kind := saved["kind"], str) not in list(Kind):
        raise ValueError(f"{quoted(kind)} is not a kind of column")
    own: ColumnType = typed(saved | {"kind": Kind(kind)}, ColumnType)
    if not (own.zone is None or zones.is_offset(own.zone) or zones.is_known(own.zone)):
        raise ValueError(f"{quoted(own.zone)} is not a time zone")
    return own
