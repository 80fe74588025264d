"""Rows from a source of named columns, coded by a formula."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled import calls
from leastwise.dataset.absent_levels import absent_levels, refuse_misspelled_levels
from leastwise.dataset.dataset import (
    STREAM_HEAD_ROWS,
    Dataset,
    admit_rows,
    check_role,
    require_rows,
)
from leastwise.dataset.label_views import column_types, label_views, refuse_merged_levels
from leastwise.dataset.lagging import open_lagged, refuse_mixed_series, strictest_wants
from leastwise.dataset.roles import (
    cluster_keys,
    cluster_ways,
    computed_roles,
    condition_of,
    role_wants,
    with_inputs,
)
from leastwise.errors import DataError, UsageError, option, quoted
from leastwise.formula import Formula, FormulaDesign, SeenLevels
from leastwise.formula.counting import levels_in, saturated_matrix
from leastwise.formula.language.syntax import Lagged, Name, columns, source_of
from leastwise.formula.new_levels import new_levels, refuse_new_levels, unseen_rows, unsettled_rows
from leastwise.formula.values.calculator import Calculator
from leastwise.formula.values.columns import fill_gaps
from leastwise.formula.values.comparisons import comparisons, refuse_slips, views
from leastwise.formula.values.condition import Condition
from leastwise.formula.values.levels import KeyedLevels
from leastwise.formula.values.states import Coding
from leastwise.losses import Loss
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.running.stream import Runner, Stream
from leastwise.sources import Chunk, ColumnType, Kind, Source, Table, Want
from leastwise.sources.table import column_name
from leastwise.summaries.census import Census, Extent

if TYPE_CHECKING:
    from leastwise.dataset.sampling import SampleStrata
    from leastwise.formula.values.computed import Computed


def open_table(
    source: Source,
    wants: Mapping[str, Want],
    condition: Condition | None,
    roles: Collection[str],
    batch_rows: int | None,
    runner: Runner | None,
    computed: Mapping[str, Computed],
) -> tuple[Table, Condition | None]:
    """A condition takes a column as its other uses do, and so never changes a term."""
    wants = with_inputs(wants, computed)
    if condition:
        wants = {**condition.wants, **wants, **condition.views}
    table = open_lagged(source, wants, roles, batch_rows, runner)
    condition = condition and condition.with_types(table.types)
    for text, one in computed.items():
        chunks = table.chunks.map(partial(one.with_types(table.types).added_to, condition))
        table = replace(table, types={**table.types, text: ColumnType(Kind.NUMBER)}, chunks=chunks)
    return table, condition


def sample_strata(chunks: Stream[Chunk], roles: Mapping[str, Any]) -> SampleStrata | None:
    """This takes a pass, if there are any."""
    if "strata" not in roles:
        return None
    from leastwise.dataset.sampling import SampleStrata

    return SampleStrata.of(chunks, roles)


def plan_tables(
    formulas: Sequence[Formula],
    source: Source,
    roles: Mapping[str, Any],
    *,
    loss: Loss | None = None,
    coding: Coding,
    batch_rows: int | None = None,
    runner: Runner | None = None,
    is_endless: bool = False,
    are_apart: bool = False,
) -> list[Dataset]:
    """A dataset for each formula, all of the rows that every one can use. None has learned yet.

    If they `are_apart`, each has its own rows, and no response is among the columns of a '.'.
    """
    names = dict.fromkeys(name for formula in formulas for name in formula.names)
    expected = [*names, *role_wants(roles, ())]
    computed = computed_roles(roles, source, expected, is_strict=True)
    condition = condition_of(roles, source, expected)
    header = source.header(expected, in_full=any(formula.has_dot for formula in formulas))
    if "cluster" in roles:
        roles = {**roles, "cluster": cluster_ways(roles["cluster"], header)}
    if "strata" in roles:
        _check_strata(roles, is_endless)
    reserved = role_wants(roles, header)
    responses = columns(*(formula.response for formula in formulas)) if are_apart else []
    taken = (*reserved, *map(source_of, responses))
    formulas = [formula.expand(header, reserved=taken) for formula in formulas]
    wants = strictest_wants(reserved.items(), *(formula.wants.items() for formula in formulas))
    groupings = [*roles, *("absorbed" for formula in formulas if formula.absorbed)]
    groupings += ["random" for formula in formulas if formula.random]
    wants |= {roles[role]: Want.NUMBER for role in ("weights", "frequency") if role in roles}
    nodes = [node for formula in formulas for node in formula.nodes]
    refuse_mixed_series(
        source, (condition.wants if condition else {}) | with_inputs(wants, computed)
    )
    levelled = [use for formula in formulas for use in formula.uses]
    levelled += role_wants({"by": roles["by"]}, header).items() if "by" in roles else ()
    read = wants | views(nodes) | label_views([*levelled, *reserved.items()], wants)
    table, condition = open_table(source, read, condition, groupings, batch_rows, runner, computed)
    types = column_types(table.types)
    refuse_merged_levels(levelled, types)
    designs = [FormulaDesign.plan(formula, types, coding) for formula in formulas]
    for formula in formulas:
        refuse_slips(formula.text, formula.nodes, types)
    if loss is not None and loss.classifies:
        designs = [design.as_classifier(loss.takes_shares) for design in designs]
    elif loss is not None and loss.is_for_numbers:
        designs = [design.as_regression() for design in designs]
    chunks, rows = table.chunks.on(runner), table.chunks.expected_rows or math.inf
    required = {name: types[name] for name in wants}
    refuse_misspelled_levels(comparisons(nodes, types), table.chunks, runner, is_endless)
    if condition:
        table.warnings.extend(absent_levels(condition, table.chunks, runner, is_endless))
    strata = sample_strata(chunks, roles)
    if strata is not None:
        used = [name for name in required if name not in responses]
        strata.require_two_units(chunks, roles, condition, used)
    coders = [
        TableCoder(one, required, roles, loss, rows, condition, strata=strata) for one in designs
    ]
    if are_apart:
        shared = {
            *reserved,
            *(name for one in (condition, *computed.values()) if one for name in one.wants),
        }
        coders = [_without_columns(coder, {*responses} - shared) for coder in coders]
    return [Dataset(chunks, coder, False, table.warnings) for coder in coders]


def _without_columns(coder: TableCoder, names: set[str]) -> TableCoder:
    """But for those that its own formula reads."""
    design, others = coder.design, names - coder.design.source.wants.keys()
    types = {name: own for name, own in design.types.items() if name not in others}
    required = {name: own for name, own in coder.columns.items() if name not in others}
    return replace(coder, design=replace(design, types=types), columns=required)


def _check_strata(roles: Mapping[str, Any], is_endless: bool) -> None:
    if roles.get("cluster", [])[1:]:
        raise UsageError(
            "with strata, cluster names the units of the sample's first stage, so there is one "
            "way of clustering.\nLeave out the later stages: the first allows for them."
        )
    if is_endless:
        raise UsageError(f"strata are counted over all rows.\nLeave out {option('max_rows')}.")


def coder_of(data: Dataset) -> TableCoder:
    """Of a dataset that was opened by a formula."""
    assert isinstance(data.coder, TableCoder)
    return data.coder


def design_of(data: Dataset) -> FormulaDesign:
    return coder_of(data).design


def train_design(data: Dataset, endless: bool = False) -> Dataset:
    """With the design's transforms taught by the complete rows."""
    coder = data.coder
    assert isinstance(coder, TableCoder)
    if not coder.design.learns:
        return data
    from leastwise.formula.training import train

    chunks = data.pieces.head(STREAM_HEAD_ROWS) if endless and data.is_stream else data.pieces
    rows = chunks.map(partial(admit_rows, coder))
    try:
        return data.with_design(train(coder.design, rows, coder.roles.get("frequency")))
    except DataError:
        # Too few values to learn from is only a symptom, if gaps have taken every row.
        require_rows(replace(data, pieces=chunks).count_rows().census)
        raise


@dataclass(frozen=True)
class TableCoder:
    design: FormulaDesign
    columns: Mapping[str, ColumnType]  # all that are read, but for those of the condition
    roles: Mapping[str, Any]  # the column that has each; for clusters, perhaps several
    loss: Loss | None  # which must admit the response
    data_rows: (
        float  # in the whole data, or infinite if that is unknown: all batches are made alike
    )
    condition: Condition | None = None
    with_response: bool = True
    # A new level is a gap under "null". It is refused under "error", even if the design fills.
    unseen: str | None = None
    strata: SampleStrata | None = None

    @property
    def required(self) -> list[str]:
        """A row that lacks any of these is dropped."""
        if not self.design.coding.fill:
            return list(self.columns)
        response = self.design.response_inputs if self.with_response else []
        lags = [name for name in self.columns if isinstance(name, Lagged)]
        lags = [] if self.design.coding.fills_lags else lags
        return [*response, *lags, *self.design.strata_inputs, *role_wants(self.roles, self.columns)]

    def admit(self, chunk: Chunk, measured: bool = True) -> tuple[Chunk, Census]:
        excluded = len(chunk)
        if self.condition:
            chunk = chunk.filter(self.condition.holds(chunk))
        read, excluded = self._count(chunk), excluded - len(chunk)
        is_complete, gaps = complete_rows(chunk.frame, self.required)
        chunk = chunk.filter(is_complete)
        if self.unseen == "null":
            is_new = [unseen_rows(self.design, chunk), *new_levels(self.design, chunk).values()]
            chunk = chunk.filter(~np.any(is_new, axis=0))
        elif self.unseen == "error":
            refuse_new_levels(self.design, chunk)
        unsettled = self._count(chunk) if self.design.effects else 0
        if unsettled:
            chunk = chunk.filter(~unsettled_rows(self.design, chunk))
            unsettled -= self._count(chunk)
        complete = len(chunk)
        dropped = read - self._count(chunk)
        for role in ("weights", "frequency"):
            if role in self.roles:
                values = _floats(chunk.frame[self.roles[role]])
                check_role(role, values, f"column {quoted(self.roles[role])}", chunk.locate)
                chunk = chunk.filter(values > 0)
        if self.with_response and self.design.has_trials:
            chunk = chunk.filter(self.design.trials(chunk)[1] > 0)
        extent = self._extent(chunk) if measured else None
        rows, weightless = self._count(chunk), complete - len(chunk)
        return chunk, Census(rows, dropped, weightless, gaps, extent, unsettled, excluded)

    def levels_in(self, chunk: Chunk) -> SeenLevels:
        return self._with_clusters(
            levels_in(self.design, chunk, self.roles.get("frequency")), chunk
        )

    def with_levels(self, levels: SeenLevels) -> TableCoder:
        # There may be millions of clusters, and only those that are owed a warning are kept.
        alike = {name: seen.respellings() for name, seen in levels.clusters.items()}
        clusters = {
            name: KeyedLevels.of([pl.Series(found)]) for name, found in alike.items() if found
        }
        return replace(self, design=self.design.with_levels(replace(levels, clusters=clusters)))

    def batch(self, chunk: Chunk, precise: bool = False) -> Batch:
        return self._batch(
            chunk, self.design.matrix(chunk, precise=precise, data_rows=self.data_rows)
        )

    def saturated_batch(
        self, chunk: Chunk, precise: bool, most_columns: int | None
    ) -> tuple[Batch | None, Sequence[Hashable], SeenLevels]:
        keys, x, levels = saturated_matrix(
            self.design,
            chunk,
            precise=precise,
            data_rows=self.data_rows,
            most_columns=most_columns,
            frequency=self.roles.get("frequency"),
        )
        return (
            None if x is None else self._batch(chunk, x),
            keys,
            self._with_clusters(levels, chunk),
        )

    def inputs(self, chunk: Chunk, rows: Ints) -> pl.DataFrame:
        names, frame = self.design.inputs, chunk.frame
        views = [key for key in self.design.views if key in frame and column_name(key) in names]
        return pl.DataFrame([frame[key].gather(rows) for key in (*names, *views)])

    def number(self, chunk: Chunk, index: int) -> Floats:
        return self.design.numbers(chunk.frame[self.design.numeric_inputs[index]])

    def weight_and_rows(self, chunk: Chunk) -> tuple[float, int]:
        """The sum of the weights of the rows that can be fitted, and their count."""
        chunk, census = self.admit(chunk, measured=False)
        named = (self.roles[role] for role in ("weights", "frequency") if role in self.roles)
        weights = np.prod([self._role_numbers(chunk, name) for name in named], axis=0)
        return float(weights.sum()), census.rows

    def roles_of(self, chunk: Chunk) -> Roles:
        frame = chunk.frame
        roles = {
            role: cluster_keys(frame, name)
            if role == "cluster"
            else self._role_numbers(chunk, name)
            for role, name in self.roles.items()
            if role not in ("fold", "by", "where", "strata")
        }
        if self.design.mean_weight and "weights" in roles:
            roles["weights"] = roles["weights"] / self.design.mean_weight
        if self.strata is not None:
            roles |= self.strata.of_rows(chunk, self.roles)
        if self.with_response:
            roles |= self.design.response_roles(chunk)
        if self.design.strata:
            from leastwise.formula.strata import stratum_keys

            roles["stratum"] = stratum_keys(self.design.strata, self.design.evaluation(chunk))
        if self.design.absorbed and not self.design.effects:
            roles["absorbed"] = self.design.codes(chunk)
        return Roles.of(**roles, offset=self.design.offset(chunk, self._takes_zero_exposure))

    def _with_clusters(self, levels: SeenLevels, chunk: Chunk) -> SeenLevels:
        if "cluster" not in self.roles and "strata" not in self.roles:
            return levels
        named = {role: self.roles[role] for role in ("cluster", "strata") if role in self.roles}
        names = role_wants(named, self.columns)
        texts = (chunk.frame[name] for name in names if self.columns[name].kind is Kind.TEXT)
        return replace(levels, clusters={one.name: KeyedLevels.of([one.unique()]) for one in texts})

    def _role_numbers(self, chunk: Chunk, name: str) -> Floats:
        if self.columns[name].is_coded:  # such as labelled waves, which are a term and the time
            return Calculator(chunk, self.columns).floats(Name(0, name))
        return _floats(chunk.frame[name])

    @property
    def _takes_zero_exposure(self) -> bool:
        """Whether an offset of log(0) has a prediction: the limit of the mean, such as 0."""
        if self.with_response or self.loss is None or not self.design.offsets:
            return False
        return self.loss.outputs == 1 and bool(np.isfinite(self.loss.mean(np.array([-np.inf]))))

    def _batch(self, chunk: Chunk, x: Matrix) -> Batch:
        y = self.design.response_values(chunk) if self.with_response else np.zeros(len(chunk))
        if self.with_response:
            self.design.response.check(self.loss, y, chunk.locate)
        places = chunk.position if chunk.kept is None else chunk.positions
        batch = Batch(x, y, self.roles_of(chunk), places)
        return batch.by_class(self.design.class_weights if self.with_response else None)

    def _extent(self, chunk: Chunk) -> Extent:
        names = self.design.numeric_inputs
        columns = [fill_gaps(chunk.frame.get_column(name), None) for name in names]
        # A gap that `fill` lets in is NaN, and infinity may be a level.
        return Extent(*calls.finite_ends(columns))

    def _count(self, chunk: Chunk) -> int:
        """The rows that these stand for. One of unknown frequency counts once."""
        if "frequency" not in self.roles:
            return len(chunk)
        counts = _floats(chunk.frame[self.roles["frequency"]])
        return int(np.nan_to_num(counts, nan=1.0, posinf=1.0, neginf=1.0).sum())


def complete_rows(frame: pl.DataFrame, names: Iterable[str]) -> tuple[Mask, Counter[str]]:
    """Which rows have all of these columns, and how many cells each column lacks."""
    is_complete, gaps = np.ones(frame.height, dtype=np.bool_), Counter[str]()
    for name in names:
        column = frame.get_column(name)
        if missing := column.null_count():
            gaps[name] = missing
            is_complete &= column.is_not_null().to_numpy()
    return is_complete, gaps


def _floats(column: pl.Series) -> Floats:
    return column.to_numpy().astype(np.float64, copy=False)
