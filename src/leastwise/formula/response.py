"""The left side of a formula: which kind of response it is, and what it holds in some rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError, UsageError, quoted
from leastwise.formula.language.syntax import Call, Name, Node, columns, is_call, show
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.labels import cell_level
from leastwise.formula.values.levels import ListedLevels, SeenLevels
from leastwise.responses import (
    Censored,
    Classes,
    Lifetimes,
    Numbers,
    OrderedClasses,
    Response,
    Trials,
)
from leastwise.sources.table import ColumnType, Kind
from leastwise.transforms.categories import Level
from leastwise.transforms.responses import Cbind, LeftSide, Limits, Surv

_CURE = "Correct the cell, or empty it to leave the row out."
_EVENT_CODES = "0 and 1, false and true, or 1 and 2"


def response_of(
    outcome: Factor, classes: Sequence[Level] | None, levels: SeenLevels, has_strata: bool = False
) -> Response:
    if has_strata and not has_events(outcome):
        from leastwise.responses.matched import MatchedSets

        return MatchedSets(outcome.name)
    if classes is not None:
        if outcome.role is Role.ORDINAL:
            return OrderedClasses(outcome.name, tuple(classes), has_order=True)
        # Text is in the order of the alphabet unless one is declared, and a base goes first.
        is_declared = outcome.kind is not Kind.TEXT or bool(levels.of(outcome.key).declared)
        has_order = (is_declared or not classes) and outcome.base is None
        has_order &= not outcome.type.is_alphabetical
        return Classes(outcome.name, tuple(classes), has_order)
    match outcome.node:
        case Call(transform=Cbind()):
            return Trials(outcome.name)
        case Call(transform=Limits(low=low, high=high)):
            return Censored(outcome.name, limits=(float(low), float(high)))
        case Call(transform=Surv(), arguments=arguments):
            return Lifetimes(outcome.name, has_spans=len(arguments) == 3, has_strata=has_strata)
    return Numbers(outcome.name)


def with_strata(outcome: Factor) -> Factor:
    """Beside strata(), a response that is no lifetime tells cases from controls, as a number."""
    if has_events(outcome):
        return outcome
    if outcome.kind is Kind.TEXT and not outcome.type.labels:
        raise DataError(
            f"beside strata() the response is 1 for a case and 0 for a control, but "
            f"{outcome.subject} holds text.\n"
            f'Say which label is a case: I({show(outcome.node)} == "yes").'
        )
    if is_call(outcome.node, LeftSide):
        raise UsageError(
            f"strata() is for lifetimes and matched sets, not {quoted(outcome.name)}.\n"
            "For an effect of each group, write C() in its place."
        )
    return replace(outcome, role=Role.NUMBERS)


def numbers(outcome: Factor, evaluation: Evaluation) -> Floats:
    """`Batch.y`, for a response that is not classes."""
    match outcome.node:
        case Call(transform=Cbind()):
            return np.divide(*trials(outcome, evaluation))
        case Call(transform=Surv(), arguments=[*_, time, _]):
            return _times(time, evaluation)
    return evaluation.floats(outcome.node)


def roles(
    outcome: Factor, evaluation: Evaluation, types: Mapping[str, ColumnType], levels: SeenLevels
) -> dict[str, Floats]:
    """What the response says of each row besides `Batch.y`, by the names in `Roles`."""
    match outcome.node:
        case Call(transform=Cbind()):
            return {"trials": trials(outcome, evaluation)[1]}
        case Call(transform=Limits() as limits, argument=argument):
            is_single = isinstance(argument, Name) and types[argument.name].is_single
            return {"censoring": _at_limits(argument, is_single, limits, evaluation)}
        case Call(transform=Surv(), arguments=[*times, event]):
            code = event_code(levels.of(outcome.key).counts)
            return _spans(times, evaluation) | {"censoring": _still_alive(event, code, evaluation)}
    return {}


def trials(outcome: Factor, evaluation: Evaluation) -> tuple[Floats, Floats]:
    """Of cbind: the successes, and the successes and failures together."""
    assert isinstance(outcome.node, Call)
    counts = []
    for node in outcome.node.arguments:
        counts.append(values := _column(node, evaluation))
        _refuse(values < 0, "cbind takes counts", node, values, evaluation)
    return counts[0], counts[0] + counts[1]


def are_shares(values: Collection[Level]) -> bool:
    """Rather than two classes: there is a third value, or one between 0 and 1."""
    return len(values) > 2 or any(isinstance(one, float) and 0 < one < 1 for one in values)


def first_values(outcome: Factor, evaluation: Evaluation, rows: Ints | slice) -> SeenLevels:
    """Three of them, which are enough to tell shares from two classes."""
    values, counts = np.unique(evaluation.floats(outcome.node)[rows] + 0.0, return_counts=True)
    few = [cell_level(value, outcome.kind) for value in values[:3].tolist()]
    return SeenLevels({outcome.key: ListedLevels(dict(zip(few, counts[:3].tolist(), strict=True)))})


def has_events(outcome: Factor) -> bool:
    """If so, their codes are counted as the outcome's levels: no chunk can tell what 1 means."""
    return is_call(outcome.node, Surv)


def event_levels(outcome: Factor, evaluation: Evaluation, rows: Ints | slice) -> SeenLevels:
    assert isinstance(outcome.node, Call)
    values = _column(event := outcome.node.arguments[-1], evaluation)
    _refuse(~np.isin(values, (0, 1, 2)), f"an event is {_EVENT_CODES}", event, values, evaluation)
    counts = np.bincount(values[rows].astype(np.intp)).tolist()
    seen: dict[Level, int] = {code: count for code, count in enumerate(counts) if count}
    return SeenLevels({outcome.key: ListedLevels(seen)})


def event_code(seen: Collection[Level]) -> int:
    """Of an event: 1, but 2 where the codes are R's 1 and 2."""
    return 2 if 2 in seen and 0 not in seen else 1


def require_settled_events(
    outcome: Factor, types: Mapping[str, ColumnType], levels: SeenLevels
) -> None:
    """For rows that a condition chose: the others may have had the 0 or the 2 that tells."""
    match outcome.node:
        case Call(transform=Surv(), arguments=[*_, Name(name=name) as event]):
            if types[name].kind is Kind.NUMBER and set(levels.of(outcome.key).counts) == {1}:
                raise DataError(
                    f"{quoted(name)} is 1 in every row that is chosen. That is an event if the "
                    "codes are 0 and 1, but censored if they are 1 and 2.\n"
                    f"Say which value is an event: Surv(time, {show(event)} == 1)."
                )


def no_events(outcome: Factor) -> DataError:
    return DataError(
        f"{quoted(outcome.name)} has no events: every row is censored.\n"
        f"Check the last argument, which is {_EVENT_CODES}, with the higher for an event."
    )


def _at_limits(node: Node, is_single: bool, limits: Limits, evaluation: Evaluation) -> Floats:
    values, (low, high) = _column(node, evaluation), (limits.low, limits.high)
    if is_single:
        values = values.astype(np.float32)  # so that a stored 0.1 is at a limit of 0.1
    cure = "Correct the limit or the cell; a value that was beyond the limit is given as the limit."
    _refuse(values < low, f"the lower limit is {low:g}", node, values, evaluation, cure)
    _refuse(values > high, f"the upper limit is {high:g}", node, values, evaluation, cure)
    return np.where(values == low, -1.0, np.where(values == high, 1.0, 0.0))


def _spans(nodes: Sequence[Node], evaluation: Evaluation) -> dict[str, Floats]:
    """Check the times, and give the earlier of two as the entry."""
    times = [_times(node, evaluation) for node in nodes]
    if len(times) == 1:  # a length of time; spans may have any origin, as dates before 1970 do
        _refuse(times[0] < 0, "a time cannot be negative", nodes[0], times[0], evaluation)
        return {}
    start, stop = times
    if len(bad := np.flatnonzero(stop <= start)):
        raise DataError(
            f"a span must end after it starts, but at {evaluation.chunk.locate(bad[0])} "
            f"{quoted(show(nodes[0]))} is {start[bad[0]]:.15g} and {quoted(show(nodes[1]))} is "
            f"{stop[bad[0]]:.15g}.\n{_CURE}"
        )
    return {"entry": start}


def _still_alive(node: Node, code: int, evaluation: Evaluation) -> Floats:
    values = _column(node, evaluation)
    gaps = code - values
    rule = f"an event is {_EVENT_CODES}, and the fitted rows have {code - 1} and {code}"
    cure = f"Correct the cell, or say which value is an event: Surv(time, {show(node)} == {code})."
    _refuse((gaps != 0) & (gaps != 1), rule, node, values, evaluation, cure)
    return gaps


def _times(node: Node, evaluation: Evaluation) -> Floats:
    """As they were written, since a time's place among others turns on its last bit."""
    return evaluation.decimals(node) if any(columns(node)) else _column(node, evaluation)


def _column(node: Node, evaluation: Evaluation) -> Floats:
    values = evaluation.floats(node)
    return values if values.ndim else np.full(len(evaluation.chunk), values)


def _refuse(
    is_bad: Mask, rule: str, node: Node, values: Floats, evaluation: Evaluation, cure: str = _CURE
) -> None:
    if is_bad.any():
        row = int(is_bad.argmax())
        value = str(values[row]).removesuffix(".0")
        place = evaluation.chunk.locate(row)
        raise DataError(f"{rule}, but {quoted(show(node))} is {value} at {place}.\n{cure}")
