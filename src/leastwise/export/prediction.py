"""From a fit to the tree of its prediction: its terms, their sum, and the loss's mean of that."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.export.columns import inexpressible
from leastwise.export.values import Values, are_finite
from leastwise.expression import (
    Value,
    chain,
    first,
    of,
    times,
    total,
)
from leastwise.formula.design import FormulaDesign
from leastwise.formula.groupings import CodedGrouping
from leastwise.formula.language.syntax import Call, Chain, Negation, Node
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.layout import Axis, Layout
from leastwise.links import Log1p
from leastwise.results import Fit
from leastwise.results.contributions import BASE, Contributions
from leastwise.sources import Kind
from leastwise.transforms.categories import MISSING, OTHER, Level
from leastwise.transforms.elementwise import Identity, Logarithm

_ROUNDING = 1e-9  # of a sum that is 0 in every training row, against the size of its parts


def prediction(fit: Fit) -> Value:
    """Null where `predict` gives a gap, or refuses a new level."""
    values = _values_of(fit)
    scores = [_score(fit, values, output) for output in range(len(fit.coef))]
    if (result := fit.response.expression(fit.loss, scores, fit.units)) is None:
        raise inexpressible(f"the mean of the loss {fit.loss.name}")
    return _where_usable(values, _with_offsets_checked(fit, values, result))


def checked_scores(fit: Fit) -> list[Value]:
    """First a check, which is null for a row that has a gap, is refused, has no exposure or may
    depend on a dropped term. Then the scores, which are null for a new level."""
    values = _values_of(fit)
    tests = _offset_tests(values)
    if fit.null_direction is not None:
        parts = _terms(values, fit.null_direction)
        size = total(of("absolute", part) for part in parts)
        tests.append(of("<=", of("absolute", total(parts)), of("*", _ROUNDING, size)))
    check = _where_usable(values, _where_all(tests, 0.0))
    return [check, *(_score(fit, values, output) for output in range(len(fit.coef)))]


def contributions(fit: Fit) -> dict[str, Value]:
    """The columns of `Contributions.frame`. All are null in a row with a gap. Where a row would be
    refused, as for a new level, only those that read the cell are."""
    values, found = _values_of(fit), Contributions(fit)
    design, parts, columns = values.design, found.parts, {}
    of_groups = [
        part for part, term in zip(parts.of_terms, design.coded, strict=True) for _ in term.pieces
    ]
    added = defaultdict(list)
    if parts.of_offset is not None:
        offsets = total(values.number(one.node) for one in design.offsets)
        added[parts.of_offset].append(_where_all(_offset_tests(values), offsets))
    for place, effect in enumerate(_fitted_effects(values)):  # and then their checks
        added[parts.of_effects[min(place, len(parts.of_effects) - 1)]].append(effect)
    for score, base in enumerate(found.bases.tolist()):
        columns[found.name(score, BASE)] = _where_usable(values, base, ())
        terms = list(zip(of_groups, _terms(values, fit.slopes[:, score])[1:], strict=True))
        for part in found.parts_of(score):
            own = [term for owner, term in terms if owner == part]
            own += added[part] if score < found.count_with_offset else []
            centred = total([*own, -float(found.centres[score, part])])
            name = found.name(score, parts.names[part])
            columns[name] = _where_usable(values, centred, parts.inputs[part])
    return columns


def _values_of(fit: Fit) -> Values:
    design = fit.design
    if not isinstance(design, FormulaDesign):
        raise UsageError("a fit to arrays has no named columns to export.\nFit with a formula.")
    for one in design.factors:
        if one.is_wide:
            raise inexpressible(one.name)
    return Values(design)


def _offset_tests(values: Values) -> list[Value]:
    return [test for one in values.design.offsets for test in values.finite_tests(one.node)]


def _where_all(tests: Sequence[Value], result: Value) -> Value:
    return first([(chain("&", tests), result)]) if tests else result


def _with_offsets_checked(fit: Fit, values: Values, result: Value) -> Value:
    """An exposure of 0 gives the limit of the mean, if it has one, and no logarithm is taken."""
    parts = [part for one in values.design.offsets for part in _summands(one.node)]
    if not parts:
        return result
    has_limit = fit.loss.outputs == 1 and np.isfinite(limit := fit.mean(np.array([-np.inf]))[0])
    zeros: list[Value] = []
    tests: list[Value] = []
    for part in parts:
        match part:
            case Call(transform=Logarithm(link=link), argument=argument) if has_limit:
                least = -1.0 if isinstance(link, Log1p) else 0.0
                exposure = values.number(argument)
                zeros.append(of("==", exposure, least))
                tests += [*values.finite_tests(argument), of(">=", exposure, least)]
            case _:
                tests += values.finite_tests(part)
    if zeros:
        rest = total([*_terms(values, fit.slopes[:, 0]), *_fitted_effects(values)])
        result = first([(chain("|", zeros), total([of("*", 0.0, rest), float(limit)]))], result)
    return _where_all(tests, result)


def _summands(node: Node) -> list[Node]:
    """What an offset adds up."""
    match node:
        case Call(transform=Identity()):
            return _summands(node.argument)
        case Chain(links=links) if links[0].sign in ("+", "-"):
            added = [node.first, *(link.operand for link in links if link.sign == "+")]
            taken = [Negation(link.operand.at, link.operand) for link in links if link.sign == "-"]
            return [*(part for one in added for part in _summands(one)), *taken]
    return [node]


def _where_usable(values: Values, result: Value, reads: Collection[str] | None = None) -> Value:
    """A gap or a NaN would get an answer after a comparison, or with a weight of 0. Of a result
    that `reads` only some inputs, the others are checked for nothing but gaps."""
    design = values.design
    own = set(design.inputs if reads is None else reads)
    texts = [name for name in design.inputs if design.kinds[name] is Kind.TEXT]
    unbounded = _with_infinite_levels(design)
    names = [name for name in design.inputs if name not in (*texts, *unbounded)]
    numbers = [
        values.column(name).number() for name in names if name in own or not design.coding.fill
    ]
    if design.coding.fill:
        texts, numbers = [], [of("coalesce", number, 0.0) for number in numbers]
    cells = [values.is_present(name) for name in texts]
    if numbers:
        cells.append(are_finite(numbers))
    if not design.coding.fill:
        cells += [of(">=", values.column(name).number(), -math.inf) for name in unbounded]
    factors = (*design.factors, *design.keyed_factors)
    nodes = (factor.node for factor in factors if own.issuperset(factor.inputs))
    results = [test for node in nodes for test in values.finite_tests(node)]
    # The cells first, since a database may fail on log(0).
    return _where_all(cells, _where_all(results, result))


def _with_infinite_levels(design: FormulaDesign) -> list[str]:
    """The columns of numbers behind a category that has infinity among its levels."""
    factors = [
        one
        for one, levels, part in design.categories()
        if one is not design.outcome and (levels.has(math.inf, part) or levels.has(-math.inf, part))
    ]
    return list(dict.fromkeys(name for one in factors for name in one.inputs))


def _score(fit: Fit, values: Values, output: int) -> Value:
    """As `Loss.scores`."""
    coef = fit.slopes[:, output]
    if output >= fit.loss.outputs_with_columns:
        return float(coef[0])
    if output and fit.loss.has_named_scores:
        return total(_terms(values, coef))
    offsets = [values.number(one.node) for one in values.design.offsets]
    return total([*_terms(values, coef), *offsets, *_fitted_effects(values)])


def _terms(values: Values, coef: Floats, layout: Layout | None = None) -> list[Value]:
    parts = [coef[0]]
    for group in (layout or values.design.layout).groups:
        own = coef[1 + group.start : 1 + group.start + group.width]
        table = own.reshape([len(axis) for axis in group.axes], order="F")
        # Categories go innermost, and the one of most levels last, to choose among plain numbers.
        order = sorted(range(table.ndim), key=lambda j: _depth(group.axes[j]))
        parts.append(_weighted_sum(values, [group.axes[j] for j in order], table.transpose(order)))
    return parts


def _depth(axis: Axis) -> tuple[bool, int]:
    return axis.factor.has_levels, len(axis)


def _weighted_sum(values: Values, axes: Sequence[Axis], table: Floats) -> Value:
    """Σ table[i, j, …] × column i of the first axis × column j of the second × …"""
    if not axes:
        return float(table)
    axis, *others = axes
    factor, node = axis.factor, axis.factor.node
    if factor.has_levels:
        return _by_level(values, axis, table, lambda part: _weighted_sum(values, others, part))
    if factor.size is None:
        return times(_weighted_sum(values, others, table[0]), values.number(node))
    assert isinstance(node, Call)
    if not others:
        return values.combination(node, table) if table.any() else 0.0
    return total(
        times(_weighted_sum(values, others, part), values.combination(node, unit))
        for part, unit in zip(table, np.eye(len(table)), strict=True)
    )


def _by_level(values: Values, axis: Axis, table: Floats, inner: Callable[[Floats], Value]) -> Value:
    factor = axis.factor
    table = table if axis.omitted is None else np.insert(table, axis.omitted, 0.0, axis=0)
    table = table.cumsum(axis=0) if factor.role is Role.ORDINAL else table
    of_labels = list(map(inner, table))
    found = {level: of_labels[place] for level, place in axis.places.items()}
    average = None if axis.shares is None else inner(np.tensordot(axis.shares, table, 1))
    unknown = found.pop(OTHER, average) if factor.min_count else average
    gap = found.get(MISSING, unknown) if factor.is_filled else unknown
    return values.by_level(factor, found, unknown, gap)


def _fitted_effects(values: Values) -> Iterator[Value]:
    """In the order of `Design.row_effects`, and then any checks."""
    design = values.design
    for coded, effects in zip(design.coded_groupings, design.random_effects or (), strict=True):
        yield _random_effects(values, coded, effects)
    yield from _absorbed_effects(values)


def _random_effects(values: Values, coded: CodedGrouping, effects: Floats) -> Value:
    """Σ column × the level's effect on it, which is 0 for a new level."""
    category, parts = coded.grouping.category, list[Value]()
    levels = category.levels([one.gather(coded.labels.order) for one in coded.labels.cells])
    for column in coded.columns:
        rows = list(zip(levels, effects[coded.labels.order, column].tolist(), strict=True))
        by_level = partial(_nested_lookup, factors=category.factors, rows=rows, unknown=0.0)
        effect = values.with_shared_keys(category.factors, by_level)
        unit = np.eye(len(coded.names))[column]
        parts.append(
            of("*", effect, total(_terms(values, unit, coded.layout))) if column else effect
        )
    return total(parts)


def _absorbed_effects(values: Values) -> Iterator[Value]:
    design, effects = values.design, values.design.effects
    if effects is None:
        return

    def by_level(place: int, numbers: ArrayLike) -> Value:
        one = design.absorbed[place]
        levels = one.levels(design.absorbed_labels[place].cells)
        rows = sorted(zip(levels, np.asarray(numbers, np.float64).tolist(), strict=True))
        return _nested_lookup(values, one.factors, [row for row in rows if math.isfinite(row[1])])

    yield from itertools.starmap(by_level, enumerate(effects.values))
    for places, islands in effects.islands.items():
        yield first([(of("==", *map(by_level, places, islands)), 0.0)])
    for direction in effects.free:
        parts = list(itertools.starmap(by_level, enumerate(direction.levels)))
        if direction.slopes is not None:
            parts += _terms(values, np.r_[0.0, direction.slopes])
        yield first([(of("<=", of("absolute", total(parts)), direction.tolerance), 0.0)])


def _nested_lookup(
    values: Values,
    factors: Sequence[Factor],
    rows: Sequence[tuple[Sequence[Level], float]],
    unknown: Value = None,
) -> Value:
    if not factors:
        return rows[0][1]
    groups = defaultdict(list)
    for (level, *rest), value in rows:
        groups[level].append((rest, value))
    found = {
        level: _nested_lookup(values, factors[1:], own, unknown) for level, own in groups.items()
    }
    return values.by_level(factors[0], found, unknown, found.get(MISSING, unknown))
