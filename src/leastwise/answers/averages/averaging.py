"""Averages over the rows of some data, perhaps in groups and with some inputs held at a value."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeGuard, cast

import numpy as np

from leastwise import tuning
from leastwise.answers.averages.group_effects import GroupEffects
from leastwise.answers.averages.scenarios import Scenarios, with_value
from leastwise.arrays import Floats, Ints
from leastwise.dataset import Dataset, Given, Needs, reopen
from leastwise.dataset.dataset import Coder, require_rows
from leastwise.dataset.groups import Grouping, runs_of, take_chunk_rows
from leastwise.dataset.reopening import source_for
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, UsageError, nearest, option, quoted
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.language.syntax import Name
from leastwise.formula.values.constants import as_level
from leastwise.formula.values.labels import spell_level
from leastwise.formula.values.layout import axis_of
from leastwise.matrix import Batch
from leastwise.responses.matched import depends_on_set
from leastwise.results import Fit
from leastwise.running.cluster import runner_for
from leastwise.running.stream import merge
from leastwise.sources import Chunk, Source
from leastwise.sources.source import revising_kinds
from leastwise.summaries.census import Census
from leastwise.transforms.categories import Level

if TYPE_CHECKING:
    from distributed import Client

GROUPS = {"typical": "for a typical group", "these": "for these groups"}
_MOST_SETTINGS = 1_000


@dataclass(frozen=True, eq=False)
class Average:
    setting: dict[str, str]  # the level of `by`, and the values of `at` that were given as lists
    values: Floats


@dataclass(frozen=True, eq=False)
class Averaging:
    fit: Fit
    data: object
    at: Mapping[str, object] | None = None
    by: str | None = None
    groups: str | None = None  # one of `GROUPS`
    batch_rows: int | None = None
    client: Client | None = None

    def __post_init__(self) -> None:
        if self.groups is not None and not self.fit.design.groupings:
            raise UsageError("groups is for a model with random effects.\nLeave it out.")
        if self.groups not in (None, *GROUPS):
            raise UsageError(
                f"groups cannot be {quoted(self.groups)}.\nPass 'typical' for random effects of 0, "
                "or 'these' for those of each row's own groups."
            )

    @property
    def with_effects(self) -> bool:
        """Whether each row has its groups' random effects, and not 0. A learned model has them by
        default, so that the averages are of what it predicts."""
        if self.groups is None:
            return self.fit.has_learned_terms and bool(self.fit.design.groupings)
        return self.groups == "these"

    def means(self, summarise: Callable[[Scenarios], Floats]) -> tuple[list[Average], list[Caveat]]:
        """The means of what `summarise` sums, and the warnings of reading."""
        if self.fit.response.predicts_within_sets:
            raise depends_on_set("has no average effect or mean")
        if not self.fit.design.formula:
            return self._means(self.data, summarise)
        source = source_for(self.fit.design, self.data, rereadable=True)
        return revising_kinds(source, partial(self._means, source, summarise))

    def _means(
        self, source: object, summarise: Callable[[Scenarios], Floats]
    ) -> tuple[list[Average], list[Caveat]]:
        data, grid = self._open_dataset(source), self._grid()
        by = Grouping.of(data).by if self.by else None
        scenarios = partial(_scenarios, self.fit, self.with_effects)
        census, sums = data.pieces.sum(
            partial(_sums, self.fit, data.coder, by, grid, scenarios, summarise)
        )
        require_rows(census)
        varied = [name for name, value in (self.at or {}).items() if _is_list(value)]
        found = []
        order = by.factors[0].type.order if by else None
        declared: dict[tuple[Level, ...], int] = {(it,): j for j, it in enumerate(order or ())}
        for level in sorted(sums, key=lambda one: (declared.get(one, len(declared)), one)):
            weight, totals = sums[level]
            group = {} if by is None else {str(self.by): spell_level(level[0], by.factors[0].kind)}
            for point, values in zip(grid, totals, strict=True):
                shown = {
                    name: spell_level(point[name], self.fit.design.kind(name)) for name in varied
                }
                found.append(Average(group | shown, values / weight))
        warnings = list(data.reading_warnings)
        if self.fit.settings.frequency and "frequency" not in getattr(data.coder, "roles", ()):
            warnings.append(
                Caveat(
                    "no_frequencies",
                    "the model has frequencies and these rows have none, so each counts once.",
                    "For an average over the rows that were fitted, give their column, or repeat "
                    "them.",
                )
            )
        lacks_weights = "weights" not in getattr(data.coder, "roles", ())
        if self.fit.settings.has_sampling_weights and lacks_weights:
            warnings.append(
                Caveat(
                    "no_sampling_weights",
                    "the model has sampling weights and these rows have none, so each counts once.",
                    "For an average over the population, give their column.",
                )
            )
        elif (self.fit.design.has_trials and not getattr(data.coder, "with_response", True)) or (
            _weights_are_trials(self.fit) and lacks_weights
        ):
            warnings.append(
                Caveat(
                    "no_trials",
                    "the model has trials and these rows have none, so each counts once.",
                    "For an average over the trials, give the columns that hold them.",
                )
            )
        return found, warnings

    @property
    def singles_out_groups(self) -> bool:
        """Whether some average is over the rows of one group, with its random effects."""
        named = {*(self.at or {}), self.by}
        return self.with_effects and bool(named & _grouping_inputs(self.fit.design))

    def level(self, name: str, value: object) -> Level:
        """A value that a user gave for an input."""
        design = self.fit.design
        if name not in design.inputs:
            raise UsageError(
                f"the model has no input {quoted(name)}.\n{nearest(name, design.inputs)}"
            )
        if name in _grouping_inputs(design) and not self.with_effects:
            raise UsageError(
                f"the figures are for a typical group, and at names one of {quoted(name)}.\n"
                f"Pass {option('groups', 'these')}."
            )
        value = value.item() if isinstance(value, np.generic) else value
        plain = value if isinstance(value, int | float) else str(value)
        if (level := as_level(plain, design.type_of(name))) is None:
            raise UsageError(
                f"{quoted(name)} holds {design.kind(name)}s, and {quoted(value)} is not one.\n"
                "Give it a value such as the data has."
            )
        for factor in design.factors:
            is_itself = isinstance(factor.node, Name) and factor.node.name == name
            if not (is_itself and factor.has_levels) or factor.averages:
                continue
            if level not in (axis := axis_of(factor, design.levels)).places:
                known = nearest(
                    str(value), (spell_level(it, design.kind(name)) for it in axis.labels)
                )
                raise UsageError(
                    f"at gives {quoted(name)} a level that the fit never saw.\n{known}"
                )
        for coded in design.coded_groupings if isinstance(design, FormulaDesign) else ():
            spelled = spell_level(level, design.kind(name))
            if coded.name == name and spelled not in (seen := coded.spell_levels()):
                raise UsageError(
                    f"at gives {quoted(name)} a level that the fit never saw.\n"
                    f"{nearest(spelled, seen)}"
                )
        return level

    def _grid(self) -> list[dict[str, Level]]:
        if not isinstance(self.at, Mapping | None):
            raise UsageError(
                "at gives values to inputs.\nPass a dict, such as at={'age': [30, 50]}."
            )
        choices = [
            [(name, self.level(name, one)) for one in (value if _is_list(value) else [value])]
            for name, value in (self.at or {}).items()
        ]
        if not 0 < np.prod([len(one) for one in choices]) <= _MOST_SETTINGS:
            raise UsageError(
                f"at must make from 1 to {_MOST_SETTINGS:,} settings.\nChange its lists."
            )
        return list(map(dict, itertools.product(*choices)))

    def _open_dataset(self, data: object) -> Dataset:
        """Where the data have the fit's response and roles, only rows that it could use count."""
        fit, design = self.fit, self.fit.design
        roles, with_response = {}, False
        instruments = {}
        if not isinstance(self.by, str | None):
            raise UsageError(
                "here by takes the name of one column.\nJoin several into one column first."
            )
        if design.formula:
            roles = fit.settings.roles
            header = set(cast(Source, data).header(design.inputs))
            with_response = header.issuperset(design.response_inputs)
            if isinstance(design, FormulaDesign) and design.endogenous:
                wants = design.for_refit().wants(with_response=False)
                instruments = {name: wants[name] for name in wants.keys() & header}
        needs = Needs(
            roles | ({"by": [self.by]} if self.by else {}),
            with_response=with_response,
            optional_roles=list(roles),
            more_columns=instruments,
        )
        return reopen(
            design, Given(data), needs, batch_rows=self.batch_rows, runner=runner_for(self.client)
        )


_Sums = dict[tuple[Level, ...], tuple[float, Floats]]  # by level: the weight, and the sums


def _sums(
    fit: Fit,
    coder: Coder[Any, Any],
    by: Absorbed | None,
    grid: Sequence[dict[str, Level]],
    scenarios: Callable[[Chunk, Floats, dict[str, Level]], Scenarios],
    summarise: Callable[[Scenarios], Floats],
    piece: Chunk | Batch,
) -> tuple[Census, _Sums]:
    chunk, census = coder.admit(piece, measured=False)
    if not isinstance(chunk, Chunk):  # an array
        chunk = Chunk(coder.inputs(chunk, np.arange(len(chunk))), "X", 0, 0)
    total: _Sums = {}
    codes: Ints = np.zeros(len(chunk), dtype=np.intp)
    if by is not None:
        assert isinstance(coder, TableCoder)
        grouping = Grouping(coder, by)
        codes = grouping.codes(grouping.labels(chunk), chunk)
    length = int(np.clip(tuning.POOL_CELLS // fit.coef.size, 4096, tuning.MANY_ROWS))
    length = min(length, tuning.POOL_CELLS // len(fit.coef) ** 2 + 1)  # of classes × scores
    for _, rows in runs_of(codes):
        for run in tuning.runs(len(rows), length):
            own = take_chunk_rows(chunk, rows[run]) if by else _slice(chunk, run)
            level = by.levels(by.cells(take_chunk_rows(own, np.arange(1))))[0] if by else ()
            weights = _counts(fit, coder, own)
            sums = [summarise(scenarios(own, weights, point)) for point in grid]
            total = merge(total, {level: (float(weights.sum()), np.array(sums))})
    return replace(census, extent=None), total


def _scenarios(
    fit: Fit, with_effects: bool, chunk: Chunk, weights: Floats, point: dict[str, Level]
) -> Scenarios:
    """A value for a column that only groups the rows puts them all in that group."""
    design, effects = fit.design, None
    if isinstance(design, FormulaDesign) and design.random_effects:
        if with_effects:
            only = _grouping_inputs(design)
            grouped = _with_values(chunk, {name: point[name] for name in point if name in only})
            is_learned = fit.has_learned_terms
            effects = replace(GroupEffects.of(design, grouped), follow_inputs=is_learned)
        fit = replace(fit, design=replace(design, random_effects=None))
    return Scenarios(fit, _with_values(chunk, point), weights, chunk, effects=effects)


def _slice(chunk: Chunk, run: slice) -> Chunk:
    """Without a copy of the cells."""
    kept = np.arange(*run.indices(len(chunk))) if chunk.kept is None else chunk.kept[run]
    return replace(chunk, frame=chunk.frame[run], kept=kept)


def _grouping_inputs(design: Design) -> set[str]:
    """The columns that group the rows for random effects, and are in no term."""
    groups = (one for grouping in design.groupings for one in grouping.category.factors)
    terms = {name for one in (*design.factors, *design.offsets) for name in one.inputs}
    return {name for one in groups for name in one.inputs} - terms


def _counts(fit: Fit, coder: Coder[Any, Any], chunk: Chunk) -> Floats:
    """The rows and trials that each row stands for. Precision weights do not count."""
    counts = np.ones(len(chunk))
    if not isinstance(coder, TableCoder):
        return counts
    weights_count = _weights_are_trials(fit) or fit.settings.has_sampling_weights
    for role in ("frequency", "weights") if weights_count else ("frequency",):
        if role in coder.roles:
            counts *= chunk.frame[coder.roles[role]].to_numpy()
    if coder.with_response and coder.design.has_trials:
        counts *= coder.design.trials(chunk)[1]
    return counts


def _weights_are_trials(fit: Fit) -> bool:
    return fit.settings.weights is not None and fit.response.weights_are_trials(fit.loss)


def _with_values(chunk: Chunk, point: dict[str, Level]) -> Chunk:
    for name, value in point.items():
        chunk = with_value(chunk, name, value)
    return chunk


def _is_list(value: object) -> TypeGuard[Collection[object]]:
    return not isinstance(value, str) and hasattr(value, "__len__")
