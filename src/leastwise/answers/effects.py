"""Average effects, means and contrasts: all are sums of predictions, from one pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise.answers.adjustment import METHODS, Family
from leastwise.answers.averaging import Average, Averaging
from leastwise.answers.balancing import Balance
from leastwise.answers.delta import delta_method
from leastwise.answers.parts import Indicators, Part
from leastwise.answers.scenarios import Scenarios
from leastwise.arrays import Floats
from leastwise.errors import Caveat, UsageError, listed, nearest, option, quoted
from leastwise.formula.constants import as_level
from leastwise.formula.factors import Role
from leastwise.formula.labels import spell_level
from leastwise.formula.layout import axis_of
from leastwise.formula.syntax import Name
from leastwise.results import Fit
from leastwise.results.fit import check_level
from leastwise.results.outcomes import is_linear
from leastwise.running.stream import merge_all
from leastwise.transforms.categories import MISSING, OTHER, Level

if TYPE_CHECKING:
    from distributed import Client

_GROUPS = {"typical": "for a typical group", "these": "for these groups"}
_OF_RANDOM_EFFECTS = Caveat(
    "no_standard_errors",
    "a figure has no standard error where it is of one group, or of random effects alone, since "
    "the errors take those effects as known.",
    "`random_effects` gives each with its own error.",
)
# Each is a name, and outcomes × [an estimate, its gradient].
_Rows = Iterator[tuple[str, Floats]]


@dataclass(frozen=True, eq=False)
class Answers:
    title: str
    frame: pl.DataFrame
    names: list[str]  # one for each row, with its setting
    warnings: list[Caveat]
    level: float
    adjustment: str = ""  # in words, for the number of comparisons
    groups: str | None = None  # one of `_GROUPS`, where there are random effects

    def to_dict(self) -> dict[str, Any]:
        figures = self.frame.select(pl.col(pl.Float64).replace([np.inf, -np.inf], None))
        keyed = {one.name: dict(zip(self.names, one, strict=True)) for one in figures}
        groups = {} if self.groups is None else {"groups": self.groups}
        return keyed | groups | {"level": self.level, "warnings": list(map(str, self.warnings))}


@dataclass(frozen=True, eq=False)
class _Input:
    part: Part
    title: str
    levels: Mapping[
        str, Level
    ]  # by their spelling, the baseline first; for a number, none or 0 and 1
    spread: float | None = None  # of a number
    is_surely_dummy: bool = False  # as the model recorded; failing that, the rows must tell

    @property
    def count_of_sums(self) -> int:
        """See `_effect_sums`."""
        return len(self.levels) if self.spread is None else len(self.levels) + 2

    @cached_property
    def _indicators(self) -> Indicators | None:
        return Indicators.of(self.part, self.levels.values())

    def predictions(self, scenarios: Scenarios) -> list[Floats]:
        if scenarios.effects is not None and scenarios.effects.regroup_with(self.part.inputs):
            part, levels = self.part, self.levels.values()
            return [scenarios.at_level(part, one).prediction(part, one) for one in levels]
        if self._indicators is not None and not scenarios.varies_at_random(self.part):
            return list(scenarios.predictions(self._indicators))
        return [scenarios.prediction(self.part, level) for level in self.levels.values()]


def average_answers(
    fit: Fit,
    kind: str,
    column: str | None,
    data: object,
    at: Mapping[str, object] | None,
    by: str | None,
    level: float,
    batch_rows: int | None = None,
    client: Client | None = None,
    balanced: bool = False,
    adjust: str = "holm",
    control: object = None,
    groups: str | None = None,
) -> Answers:
    """The "effects"; or the "means" or the "contrasts" of a column."""
    check_level(level)
    _check_groups(fit, groups)
    if groups is None and fit.has_learned_terms and fit.design.groupings:
        groups = "these"  # so that these are averages of what it predicts
    averaging = Averaging(fit, data, at, by, batch_rows, client, groups == "these")
    if kind == "effects":
        return _effects(averaging, level)
    averaging, one = _input_with_levels(averaging, column)
    family = None
    if kind == "contrasts":
        first = None if control is None else _control(averaging, one, control)
        family = Family.of(one.title, list(one.levels), adjust, first)
    if balanced not in (True, False):
        raise UsageError(f"balanced is True or False, not {quoted(balanced)}.")
    return _means(averaging, one, level, family, balanced)


def _check_groups(fit: Fit, groups: str | None) -> None:
    if groups is not None and not fit.design.groupings:
        raise UsageError("groups is for a model with random effects.\nLeave it out.")
    if groups not in (None, *_GROUPS):
        raise UsageError(
            f"groups cannot be {quoted(groups)}.\nPass 'typical' for random effects of 0, or "
            "'these' for those of each row's own groups."
        )


def _effects(averaging: Averaging, level: float) -> Answers:
    fit, every = averaging.fit, _inputs(averaging.fit)
    # What varies only at random does nothing in a typical group.
    fixed = {name for term in fit.design.terms for name in term.inputs}
    fixed |= {name for one in fit.design.offsets for name in one.inputs}
    inputs = [one for one in every if averaging.with_effects or fixed & {*one.part.inputs}]
    if not inputs:
        raise UsageError(
            "every input varies only at random, and has no effect in a typical group.\n"
            f"Make it a term too, or pass {option('groups', 'these')}."
        )
    averages, warnings = averaging.means(partial(_effect_sums, inputs))
    starts = np.cumsum([0, *(one.count_of_sums for one in inputs)])
    # Where the rows tell which inputs are dummies, all of them do, and not just a group.
    non_binary = np.sum([one.values[:, 0, 0] for one in averages], axis=0)
    unsmooth: dict[str, None] = {}

    def rows(average: Average) -> _Rows:
        for one, start, stop in zip(inputs, starts, starts[1:], strict=False):
            sums = average.values[start:stop]
            if one.spread is None:
                for label, mean in list(zip(one.levels, sums, strict=True))[1:]:
                    yield f"{one.title}[T.{label}]", mean - sums[0]
            elif one.is_surely_dummy or (one.levels and not non_binary[stop - 1]):
                yield one.title, sums[1] - sums[0]
            elif np.isnan(sums[-2]).any() or not sums[-2].any():
                unsmooth[one.title] = None
                yield one.title, sums[-2] * np.nan
            else:
                yield one.title, sums[-2]

    found = _answers(averaging, "Average effects", averages, rows, level, is_difference=True)
    varied = {
        name
        for one in every
        for name in (one.part.factor.inputs if one.part.factor else [one.part.name])
    }
    absorbed = _held_inputs(fit)
    unsmooth |= {
        it: None for one in fit.design.factors for it in one.inputs if it not in varied | absorbed
    }
    if unsmooth:
        warnings = [
            *warnings,
            Caveat(
                "no_slope",
                f"there is no slope in {listed(unsmooth)}: the prediction moves in steps, or is "
                "not defined on both sides of some rows.",
                f"Compare predictions at some values of it, as with {option('at')}.",
            ),
        ]
    return replace(found, warnings=[*warnings, *found.warnings])


def _means(
    averaging: Averaging, one: _Input, level: float, family: Family | None, balanced: bool
) -> Answers:
    """The average prediction with every row at each level, or a family of their differences."""
    balance = Balance()
    if balanced:
        categories = [it for it in _inputs(averaging.fit) if it.spread is None]
        levels = {it.part: list(it.levels.values()) for it in categories}
        balance = Balance.of(averaging, one.part, levels)
    averages, warnings = averaging.means(partial(_mean_sums, one, balance))
    labels = list(one.levels)

    def rows(average: Average) -> _Rows:
        means = average.values
        if family is None:
            for label, mean in zip(labels, means, strict=True):
                yield f"{one.title}[{label}]", mean
        else:
            for first, later in family.pairs:
                yield f"{one.title}[{labels[later]} - {labels[first]}]", means[later] - means[first]

    title = "Differences in the average prediction" if family else "Average predictions"
    if balanced:
        title += " over balanced categories"
    found = _answers(averaging, title, averages, rows, level, family is not None, family)
    return replace(found, warnings=[*warnings, *found.warnings])


def _control(averaging: Averaging, one: _Input, control: object) -> str:
    """The level as it is spelled, however it was given."""
    if str(control) in one.levels:
        return str(control)
    design, factor = averaging.fit.design, one.part.factor
    plain = control if isinstance(control, int | float) else str(control)
    level = as_level(plain, design.type_of(one.part.name) if factor is None else factor.type)
    for label, other in one.levels.items():
        if other == level:
            return label
    raise UsageError(
        f"the control {quoted(control)} is not among the levels of {quoted(one.title)}.\n"
        f"{nearest(str(control), one.levels)}"
    )


def _effect_sums(inputs: Sequence[_Input], scenarios: Scenarios) -> Floats:
    """For each input its predictions and, if it is a number, its slope and the rows not 0 or 1."""
    sums = []
    for one in inputs:
        sums += one.predictions(scenarios)
        if one.spread is not None:
            slope = scenarios.slope(one.part, one.spread)
            others = 0.0
            if one.levels and not one.is_surely_dummy:
                cells = scenarios.observed.frame[one.part.name]
                others = float(((cells != 0) & (cells != 1)).sum())
            sums += [slope, np.full(slope.shape, others)]
    return np.array(sums)


def _mean_sums(one: _Input, balance: Balance, scenarios: Scenarios) -> Floats:
    shares = balance.shares(scenarios)
    return merge_all(share * np.array(one.predictions(own)) for share, own in shares)


def _held_inputs(fit: Fit) -> set[str]:
    """Those that act through absorbed effects or strata, which have no coefficients."""
    return {*fit.design.absorbed_inputs, *fit.design.strata_inputs}


def _inputs(fit: Fit) -> list[_Input]:
    """In the order of the formula. A category that is computed, such as cut(x, 3), counts apart."""
    design, extent = fit.design, fit.census.extent
    absorbed = _held_inputs(fit)
    ranges = [] if extent is None else np.c_[extent.low, extent.high].tolist()
    spans, found = dict(zip(design.numeric_inputs, ranges, strict=False)), dict[str, _Input]()
    is_share: dict[str, bool] = {}
    if extent is not None and extent.has_fractions is not None:
        is_share = dict(zip(design.numeric_inputs, extent.has_fractions.tolist(), strict=False))

    def number(name: str) -> _Input:
        low, high = spans.get(name, (0.0, 0.0))
        may_be_dummy = name not in spans or ((low, high) == (0, 1) and not is_share.get(name))
        levels, spread = {"0": 0, "1": 1} if may_be_dummy else {}, float(high - low) or 1.0
        is_sure = may_be_dummy and name in is_share
        return _Input(Part.of(design, name), str(name), levels, spread, is_sure)

    for one in sorted(design.factors, key=lambda one: not one.has_levels):
        if one.has_levels and not absorbed.intersection(one.inputs):
            axis = axis_of(one, design.levels, is_reduced=True)
            ordered = sorted(axis.labels, key=lambda label: axis.places[label] != axis.omitted)
            levels = {spell_level(label, one.kind): label for label in ordered}
            name, factor = (one.inputs[0], None) if isinstance(one.node, Name) else (one.name, one)
            factor = one if {MISSING, OTHER} & {*axis.labels} else factor  # no cell can say these
            found.setdefault(name, _Input(Part.of(design, name, factor), str(name), levels))
        for name in one.inputs if one.role is Role.NUMBERS else ():
            if name not in {*found, *absorbed} and design.kind(name) != "text":
                found[name] = number(name)
    if design.formula is None:
        found = {name: number(name) for name in design.inputs}
    if not found:
        raise UsageError(
            "this model has no inputs that are numbers or categories, and not absorbed, so there "
            "is nothing to vary.\nRead its coefficients with `tidy` or `show`."
        )
    return sorted(found.values(), key=lambda one: one.part.columns.min(initial=design.width))


def _input_with_levels(averaging: Averaging, name: str | None) -> tuple[Averaging, _Input]:
    """With the levels that `at` gives it, if any."""
    inputs, at = {one.title: one for one in _inputs(averaging.fit)}, dict(averaging.at or {})
    grouped = [it for one in averaging.fit.design.groupings for it in one.inputs]
    if name in grouped and name not in inputs:
        raise UsageError(
            f"the levels of {quoted(name)} are shrunk as random effects, and have no means here.\n"
            "`random_effects` gives what each level adds."
        )
    if not isinstance(name, str) or name not in inputs:
        raise UsageError(
            f"the model has no input {quoted(name)} that can be varied.\n"
            f"The data comes first, and then the column. {nearest(str(name), inputs)}"
        )
    one = inputs[name]
    if name in at:
        given = [
            averaging.level(name, value) for value in np.ravel(np.array(at.pop(name))).tolist()
        ]
        kind = averaging.fit.design.kind(name)
        one = replace(one, levels={spell_level(level, kind): level for level in given})
    fewest = 1 if name in (averaging.at or {}) else 2
    if len(one.levels) < fewest:
        raise UsageError(
            f"{quoted(name)} has no levels to compare.\nGive it values, as in --at {name}=1,2 "
            f"(Python: at={{{name!r}: [1, 2]}})."
        )
    return replace(averaging, at=at), one


def _answers(
    averaging: Averaging,
    title: str,
    averages: Sequence[Average],
    rows: Callable[[Average], _Rows],
    level: float,
    is_difference: bool,
    family: Family | None = None,
) -> Answers:
    fit = averaging.fit
    prefixes = [f"{label}|" for label in fit.response.outcomes(fit.loss)] or [""]
    found = [
        (average.setting, prefix + name, values[outcome])
        for average in averages
        for outcome, prefix in enumerate(prefixes)
        for name, values in rows(average)
    ]
    if not found:
        raise UsageError("there is only one level, and nothing to compare.\nGive two or more.")
    settings, terms, values = zip(*found, strict=True)
    sums = np.array(values)
    estimates, jacobian, warnings = _blank_unsettled(
        fit, terms, sums[:, 0], sums[:, 1:], is_difference
    )
    if averaging.with_effects and fit.covariance is not None:
        is_unknown = np.asarray(averaging.singles_out_groups | ~jacobian.any(axis=1))
        jacobian = np.where(is_unknown[:, None], np.nan, jacobian)
        warnings += [_OF_RANDOM_EFFECTS] if is_unknown.any() else []
    table = (family.table if family else delta_method)(fit, estimates, jacobian, level)
    is_owed = np.isfinite(estimates + jacobian[:, 0]) & (fit.covariance is not None)
    if np.isnan(table["std_error"][is_owed]).any():
        warnings.append(
            Caveat(
                "no_standard_errors",
                "some figures have no standard error, since they rest on coefficients that have "
                "none.",
                "The model's warnings say why.",
            )
        )
    groups = ("these" if averaging.with_effects else "typical") if fit.design.groupings else None
    said = {} if groups is None else {"groups": groups}
    columns = {
        f"{key}_" if key in ("term", *table, *said) else key: [one[key] for one in settings]
        for key in settings[0]
    }
    frame = pl.DataFrame({**columns, "term": terms, **table, **said}, nan_to_null=True)
    names = [
        " | ".join([term, *(f"{key}={value}" for key, value in setting.items())])
        for term, setting in zip(terms, settings, strict=True)
    ]
    if fit.loss.compares_rows:
        title += ", as logarithms of the relative hazard"
    adjustment = METHODS[family.method] if family and family.is_adjusted else ""
    title += "" if groups is None else f" {_GROUPS[groups]}"
    return Answers(title, frame, names, warnings, level, adjustment, groups)


def _blank_unsettled(
    fit: Fit, terms: Sequence[str], estimates: Floats, jacobian: Floats, is_difference: bool
) -> tuple[Floats, Floats, list[Caveat]]:
    """With NaN for whatever the fit does not settle, and the reasons."""
    warnings, by_output = [], jacobian.reshape(len(jacobian), *fit.coef.shape)
    is_unsettled = np.zeros(len(estimates), dtype=np.bool_)
    if (direction := fit.null_direction) is not None:
        breaches, sizes = np.abs(by_output @ direction), np.abs(by_output) @ np.abs(direction)
        is_unsettled = (breaches > 1e-6 * np.maximum(sizes, 1e-6 * sizes.max())).any(axis=1)
    if fit.design.later_parts or fit.loss.compares_rows:
        dropped = {
            name
            for t in fit.design.terms
            for name in t.inputs
            if np.isnan(fit.coef[0, 1:][t.columns]).any()
        }
        is_unsettled |= [
            any(term == it or term.startswith(it + "[") for it in dropped) for term in terms
        ]
    if (is_unsettled := is_unsettled & np.isfinite(estimates)).any():
        names = dict.fromkeys(np.array(terms)[is_unsettled].tolist())
        warnings.append(
            Caveat(
                "dropped_term",
                f"there is no estimate for {listed(names, most=5)}, since the fit dropped a term "
                "that it needs, as when a combination of levels has no rows, or absorbed effects "
                "explain it.",
                "The model's warnings say which term, and why.",
            )
        )
    if fit.covariance is None:
        warnings.append(
            Caveat(
                "no_standard_errors",
                "the model has no standard errors, and so these figures have none.",
            )
        )
    elif fit.design.absorbed and not (is_difference and is_linear(fit)):
        jacobian = jacobian * np.nan
        warnings.append(
            Caveat(
                "no_standard_errors",
                "these figures have no standard errors: they depend on the absorbed effects, whose "
                "errors are not estimated.",
                "Make those categories terms, inside C().",
            )
        )
    return np.where(is_unsettled, np.nan, estimates), jacobian, warnings
