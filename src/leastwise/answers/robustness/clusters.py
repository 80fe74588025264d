"""The coefficient without each cluster, and how many clusters really identify it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.answers.robustness.bootstrap import wild_bootstrap
from leastwise.answers.robustness.focus import Focus
from leastwise.answers.robustness.record import Clusters, CoefficientTest
from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset.label_views import labels_in
from leastwise.dataset.roles import cluster_keys, role_columns
from leastwise.dataset.tables import TableCoder
from leastwise.formula import FormulaDesign
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.values.coding import CodedFactor, CodedTerm
from leastwise.inference.covariance import coefficient_table
from leastwise.inference.sandwich.clustered import keys_by_way
from leastwise.inference.sandwich.groups import GroupSums, RowGroups
from leastwise.inference.sandwich.jackknife import ClusterDeletions
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import as_float64
from leastwise.saved import finite_or_none
from leastwise.solvers.problem import Bread
from leastwise.sources import Chunk

_FEW = 30  # effective clusters
_MOST_BOOTSTRAPPED = 20_000
_HEAVIEST = 5


def by_cluster(
    focus: Focus, labels: Sequence[Sequence[object]], left_out: list[str]
) -> dict[str, Any]:
    """Of the fit's own way that has fewest clusters. `labels` are those of an array's codes."""
    if not focus.ways:
        left_out.append("Everything about clusters, since the model has none and none were named.")
        return {}
    ways = range(max(focus.own_ways, 1))
    way, sums = min(((j, _sums(focus, j)) for j in ways), key=lambda pair: len(pair[1]))
    names, shares = _names(focus, way, sums.keys, labels), sums.sums["information"]
    shares = shares / shares.sum()
    heaviest = {names[j]: float(shares[j]) for j in np.argsort(-shares, kind="stable")[:_HEAVIEST]}
    clusters = Clusters(focus.ways[way], len(names), float(1 / (shares @ shares)), heaviest)
    found: dict[str, Any] = {"clusters": clusters}
    values, exact = None, _with_nested_effects(focus, way) if focus.is_least_squares else None
    if exact is not None and len(names) > 1:
        values = _values_without_each(exact, way, sums.keys)
    if values is None and focus.can_refit(len(names)):
        values = np.array([_value_without(focus, way, key) for key in sums.keys])
    if values is None:
        left_out.append("The fits without each cluster, since so many refits would take too long.")
    else:
        found["without_cluster"] = dict(
            sorted(zip(names, map(finite_or_none, values), strict=True))
        )
        found["jackknife"] = _jackknife(focus.value, values)
    if clusters.effective < _FEW and exact is not None and 1 < len(names) <= _MOST_BOOTSTRAPPED:
        sums, bread = sums if exact is focus else _sums(exact, way), exact.bread
        moments, seed = as_float64(sums.sums["moments"] @ bread.whitener), focus.fit.settings.seed
        # In the order of the labels, so that the draws do not depend on how keys are hashed.
        order = np.argsort(_names(exact, way, sums.keys, labels))
        parts = -sums.scores(bread)[order], moments[order]
        found["wild_bootstrap"] = wild_bootstrap(focus.value, exact.direction, *parts, seed)
    elif clusters.effective < _FEW:
        left_out.append(
            "The wild cluster bootstrap, which needs least squares in which large absorbed "
            "categories lie within the clusters."
        )
    return found


def _sums(focus: Focus, way: int) -> GroupSums:
    influence = focus.bread.variances.factor @ focus.direction
    return focus.rows_by(way).sum(partial(_summarise, focus.bread, influence))


def _summarise(bread: Bread, influence: Floats, batch: Batch) -> GroupSums:
    """[1, x] · influence is the column less its fit on the others, over its squared length."""
    groups = RowGroups(bread, batch, keys_by_way(batch)[0])
    parts = np.column_stack([batch.x.matvec(one) for one in np.split(influence, bread.outputs)])
    if bread.outputs > 1:
        return groups.gradient_sums(
            information=groups.totals(batch.weighted((parts**2).sum(axis=1)))
        )
    moments = groups.curvatures * parts[:, 0]
    return groups.gradient_sums(
        information=groups.totals(moments * parts[:, 0]), moments=groups.columns(moments)
    )


def _with_nested_effects(focus: Focus, way: int) -> Focus | None:
    """The same fit, in which absorbed categories that cross the clusters are dummies instead.

    Leaving out a cluster then changes no effect of any other, so the sums tell all.
    """
    design, dummies = focus.refits.data.design, focus.clustered_by([way]).absorbed
    if not dummies.crossed:
        return focus
    if sum(dummies.levels[j] for j in dummies.crossed) > tuning.SMALL_GRAM_COLUMNS:
        return None
    assert isinstance(design, FormulaDesign)
    moved = [design.absorbed[j] for j in dummies.crossed]
    terms = [
        CodedTerm(one.factors, (tuple(CodedFactor(it, False) for it in one.factors),))
        for one in moved
    ]
    stay = tuple(one for one in design.absorbed if one not in moved)
    refits = focus.refits.with_design(replace(design, coded=(*design.coded, *terms), absorbed=stay))
    fit, estimate = refits.refit(focus.fit.settings.classical)
    return replace(focus, refits=refits, fit=fit, estimate=estimate)


def _values_without_each(focus: Focus, way: int, keys: Ints) -> Floats:
    direction = focus.direction
    found = ClusterDeletions.of(focus.bread, focus.rows_by(way), focus.fit.census.rows)
    values = focus.value + found.steps @ direction
    values[
        found.owners[(found.sole_directions @ direction) ** 2 > 1e-10 * (direction @ direction)]
    ] = np.nan
    return np.asarray(values[np.searchsorted(found.keys, keys)])


def _jackknife(value: float, values: Floats) -> CoefficientTest:
    error = math.sqrt((len(values) - 1) * np.mean((values - value) ** 2))
    table = coefficient_table(np.array([value]), np.array([error]), len(values) - 1, 0.95)
    return CoefficientTest.of(table, 0)


def _value_without(focus: Focus, way: int, key: int) -> float:
    is_gone = partial(_is_member, focus.ways[way], way, key)
    return focus.value_after_refit(focus.refits.without_rows(is_gone))[0]


def _is_member(name: str, way: int, key: int, piece: Chunk | Batch) -> Mask:
    if isinstance(piece, Batch):
        return np.asarray(keys_by_way(piece)[way] == key)
    return np.asarray(cluster_keys(piece.frame, name)[:, 0] == key)


def _names(focus: Focus, way: int, keys: Ints, labels: Sequence[Sequence[object]]) -> list[str]:
    if not isinstance(coder := focus.refits.data.coder, TableCoder):
        return [str(labels[way][int(key)]) for key in keys]
    [columns] = role_columns("cluster", focus.ways[way], coder.columns)
    found = focus.refits.data.pieces.sum(partial(_Cells.of, columns)).frame
    by, own = Absorbed.of_columns(columns, coder.columns), cluster_keys(found, focus.ways[way])
    names = by.spell_levels(by.cells(Chunk(found, "", 0, 0)))
    spelled = dict(zip(own[:, 0].tolist(), names, strict=True))
    return [spelled[key] for key in keys.tolist()]


class _Cells:
    """The distinct rows of some columns."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.frame = frame.unique()

    @classmethod
    def of(cls, columns: list[str], chunk: Chunk) -> _Cells:
        frame = pl.DataFrame([labels_in(chunk.frame, name) for name in columns]).drop_nulls()
        textual = [it.name for it in frame if not (it.dtype == pl.Boolean or it.dtype.is_float())]
        return cls(frame.cast(dict.fromkeys(textual, pl.String)))

    def __add__(self, other: _Cells) -> _Cells:
        return _Cells(pl.concat([self.frame, other.frame]))
