"""The fits of `learn`: every term is shrunk by as much as the rows ask, and there are no errors."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import as_least_squares
from leastwise.dataset.mixed import grouped_batches
from leastwise.dataset.tables import TableCoder
from leastwise.fitting.plan import Request
from leastwise.fitting.serving import with_class_weights
from leastwise.formula import FormulaDesign
from leastwise.formula.shrinkage import shrinkage_blocks
from leastwise.inference.statistics import Statistics
from leastwise.losses import Loss
from leastwise.losses.scores import without_first_intercept
from leastwise.matrix import Batch
from leastwise.matrix.groups import GroupedBatch
from leastwise.objective import Survey
from leastwise.penalty import Penalty
from leastwise.results import Fit, Settings
from leastwise.results.fit import SHRINKING_SOLVER
from leastwise.results.mixed import GroupVariance, Mixed
from leastwise.running.stream import Stream
from leastwise.solvers.reml.reweighting import Coefficients, sets_own_variance
from leastwise.solvers.reml.rough import (
    RoughProblem,
    ScoreFit,
    solve_by_rounds,
    solve_squares,
)
from leastwise.summaries import CrossProducts
from leastwise.summaries.census import Means
from leastwise.summaries.mixed import MixedSums


@dataclass(frozen=True, eq=False)
class RoughFit:
    data: Dataset  # whose levels are known
    rows: Stream[GroupedBatch]
    loss: Loss
    coefficients: Coefficients
    scores: list[ScoreFit]  # those that have columns

    @classmethod
    def of(
        cls, data: Dataset, request: Request, earlier: RoughFit | None, copies: float
    ) -> RoughFit:
        """It starts from what an `earlier` fit found of the same terms. A row is there `copies`
        times on average, and tells no more than if it were there once."""
        data, settings = with_class_weights(data, request), request.settings
        design, rows = _design(data), grouped_batches(data)
        loss = settings.coded_loss(design.response.loss(request.loss))
        if earlier is not None and earlier.design.classes != design.classes:
            earlier = None
        if min(data.census.rows, data.pieces.expected_rows or math.inf) <= 2 * tuning.SHAPING_ROWS:
            rows = rows.cached()
        # Single trials are two classes by another name.
        is_single = design.has_trials and not rows.sum(_rows_of_several_trials)
        dispersion = copies if sets_own_variance(loss) or is_single else None
        if dispersion and (settings.weights or settings.class_weight):
            # The slopes vary by Σ w² and the curvature is Σ w. An estimate from the residuals of
            # classes would rest on the few rows that are most surprising.
            squares, total = rows.sum(_weight_sums).tolist()
            dispersion *= squares / total
        problem = RoughProblem(
            rows,
            loss if earlier is None else earlier.loss,
            max(round(data.census.rows / copies), min(data.census.rows, 2)),
            partial(penalty_of, design, settings),
            dispersion,
            [] if earlier is None else [one.named_roots() for one in earlier.scores],
            settings.seed,
        )
        if design.response.is_least_squares(loss):
            assert isinstance(data.coder, TableCoder)
            sums = rows.sum(partial(_sums, data.coder))
            return cls(data, rows, loss, *solve_squares(problem, sums))
        start = _constant(rows, loss, design) if earlier is None else earlier._carried_to(design)
        coefficients, scores, loss = solve_by_rounds(problem, start)
        return cls(data, rows, loss, coefficients, scores)

    @property
    def design(self) -> FormulaDesign:
        """With its random effects."""
        effects = tuple(np.ascontiguousarray(one.T) for one in self.coefficients.effects)
        return replace(_design(self.data), random_effects=effects or None)

    @property
    def coef(self) -> Floats:
        coef = self.coefficients.coef
        return coef if self.loss.named_scores()[0].has_intercept else without_first_intercept(coef)

    def fit(self, settings: Settings) -> Fit:
        sums, others = self.rows.sum(partial(_totals, self.coefficients))
        census, first = self.data.census, self.scores[0].evaluation
        offset, *effects = (others / sums[0]).tolist()
        means = Means(sums[1:] / sums[0], offset, float(sums[0]) / census.rows, tuple(effects))
        scales = first.solution.scales
        roots = zip(scales.coordinates.groups, scales.by_grouping(scales.roots), strict=True)
        variances = (
            GroupVariance(first.dispersion**0.5 * it.in_data @ root, None) for it, root in roots
        )
        edf = sum(one.edf for one in self.scores)
        return Fit(
            design=self.design,
            settings=replace(settings, alpha=0.0),
            loss=self.loss,
            solver=SHRINKING_SOLVER,
            coef=self.coef,
            census=census,
            statistics=Statistics(),
            means=means,
            mixed=Mixed(True, edf, tuple(variances)) if self.design.penalised_parts else None,
            warnings=tuple(self.data.warnings),
        )

    @property
    def is_exact(self) -> bool:
        """Whether its residuals are only rounding."""
        return all(one.evaluation.noise > 0.5 for one in self.scores)

    def input_variances(self) -> dict[str, float]:
        """Of what each input's terms add to the scores, where it has no random effects."""
        columns: dict[str, list[int]] = {}
        for term in self.design.terms:
            columns.setdefault(term.inputs[0], []).extend(term.columns)
        found = dict.fromkeys(columns, 0.0)
        for one, coef in zip(self.scores, self.coefficients.coef, strict=False):
            sums = np.asarray(one.evaluation.solution.equations.sums.products.centred().design_sums)
            for name, own in columns.items():
                at = 1 + np.array(own, dtype=np.intp)
                found[name] += coef[at] @ sums[np.ix_(at, at)] @ coef[at] / sums[0, 0]
        return found

    def weak_terms(self, names: Collection[str], least: float) -> set[str]:
        """Of these terms, those that can go one after another, each for a loss of under `least` in
        the logarithm of the marginal likelihood."""
        posteriors = [one.posterior() for one in self.scores]
        kept, weak = set(names), set[str]()
        while kept:
            gains = {
                name: sum(max(one.evidence(name), 0.0) for one in posteriors)
                for name in sorted(kept)
            }
            if gains[weakest := min(gains, key=gains.__getitem__)] >= least:
                break
            posteriors = [one.without(weakest) for one in posteriors]
            kept.remove(weakest)
            weak.add(weakest)
        return weak

    def _carried_to(self, design: FormulaDesign) -> Coefficients:
        """Effects are carried only where the levels are the same."""
        old, places = self.design, {key: j for j, key in enumerate(self.design.keys, start=1)}
        at, effects = [0, *(places.get(key, -1) for key in design.keys)], _no_effects(design)
        for was, known in zip(old.coded_groupings, self.coefficients.effects, strict=True):
            for one, own in zip(design.coded_groupings, effects, strict=True):
                is_same = (one.name, one.names) == (was.name, was.names)
                if is_same and np.array_equal(one.labels.keys, was.labels.keys):
                    own[:] = known
        return Coefficients(np.pad(self.coefficients.coef, ((0, 0), (0, 1)))[:, at], effects)


def _no_effects(design: FormulaDesign) -> tuple[Floats, ...]:
    return tuple(np.zeros((len(one.names), len(one.labels))) for one in design.coded_groupings)


def penalty_of(design: FormulaDesign, settings: Settings, products: CrossProducts) -> Penalty:
    gram = np.asarray(products.with_origin(np.zeros_like(products.origin)).design_sums)[1:, 1:]
    blocks = shrinkage_blocks(design, gram, products.scales(settings.scaled_columns(design)))
    return Penalty(smooths=blocks, groupings=tuple(one.block for one in design.coded_groupings))


def _design(data: Dataset) -> FormulaDesign:
    assert isinstance(data.design, FormulaDesign)
    return data.design


def _sums(coder: TableCoder, rows: GroupedBatch) -> MixedSums:
    return MixedSums.of(replace(rows, batch=as_least_squares(coder, rows.batch)))


def _rows_of_several_trials(rows: GroupedBatch) -> int:
    return int(np.count_nonzero(rows.batch.roles.trials != 1))


def _weight_sums(rows: GroupedBatch) -> Floats:
    batch = rows.batch
    return np.array([batch.total(batch.without_frequency().row_weights), batch.row_weights.sum()])


def _constant(rows: Stream[GroupedBatch], loss: Loss, design: FormulaDesign) -> Coefficients:
    coef = np.zeros((loss.outputs, design.width + 1))
    coef[:, 0] = Survey.of(rows.map(_without_columns), loss, False).constant
    return Coefficients(coef, _no_effects(design))


def _without_columns(rows: GroupedBatch) -> Batch:
    return replace(rows.batch, x=rows.batch.x.take(np.arange(0)))


def _totals(coefficients: Coefficients, rows: GroupedBatch) -> tuple[Floats, Floats]:
    """Weighted: of [1, x]; and of the offset and each grouping's effects."""
    batch = rows.batch
    sums, offset = batch.x.rmatvec(batch.row_weights), batch.row_offsets
    totals = map(batch.total, [offset, *coefficients.row_effects(rows)])
    return sums, np.array(list(totals))
