"""How `learn` finds its terms: the straight ones, then curves, then pairs. Each stage is a fit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.tables import TableCoder, coder_of, design_of, train_design
from leastwise.fitting.plan import Request
from leastwise.fitting.rough import RoughFit
from leastwise.formula.rewriting import with_other_terms
from leastwise.matrix.groups import GroupedBatch
from leastwise.selection.datasets import usable_rows
from leastwise.selection.learning.features import MANY_LEVELS, Feature, features_of
from leastwise.selection.learning.options import TermOptions
from leastwise.selection.learning.pairing import PairBudget
from leastwise.selection.learning.screening import BinnedInput, Residuals
from leastwise.solvers.reml.reweighting import Coefficients, Reweighting
from leastwise.sources import Chunk

_MOST_CURVES, _MOST_PAIRED, _MOST_PAIRS = 40, 24, 16
_CURVE_COLUMNS, _MOST_KNOTS, _FEW_KNOTS = 500, 64, 8
# In the logarithm of the marginal likelihood: what a term must add, and what its binned residuals
# must promise for a pair to be tried. The first pair must promise more, as the best of many.
_LEAST_EVIDENCE, _LEAST_PAIR, _LEAST_FIRST_PAIR = 2.0, 1.5, 4.0


@dataclass(frozen=True)
class Terms:
    """What a stage has in place of the formula as it was written."""

    removed: tuple[str, ...] = ()
    added: tuple[str, ...] = ()

    def more(self, added: Sequence[str]) -> Terms:
        return replace(self, added=(*self.added, *added))

    def less(self, removed: set[str]) -> Terms:
        return replace(self, added=tuple(one for one in self.added if one not in removed))

    def fit_to(
        self, data: Dataset, request: Request, earlier: Stage | None, copies: float
    ) -> Stage:
        """With all that the design learns taken from these rows."""
        design = design_of(data)
        design = replace(design, coding=replace(design.coding, holds_numbers=True))
        data = replace(
            data.with_design(with_other_terms(design, self.removed, self.added)), known_census=None
        )
        start = None if earlier is None else earlier.fit
        return Stage(self, RoughFit.of(train_design(data).find_levels(), request, start, copies))


@dataclass(frozen=True, eq=False)
class Stage:
    terms: Terms
    fit: RoughFit


@dataclass(frozen=True, eq=False)
class TermSearch:
    data: Dataset  # few enough rows to hold, whose levels are known
    request: Request
    term_options: TermOptions
    copies: float  # of a row, on average

    def stages(self) -> list[Stage]:
        """One that adds nothing is the one before it."""
        straight = self._fit(self._straight_terms(), None)
        curved = straight if straight.fit.is_exact else self._with_curves(straight)
        return [straight, curved, curved if curved.fit.is_exact else self._with_pairs(curved)]

    @property
    def _rows(self) -> int:
        return round(self.data.census.rows / self.copies)

    @cached_property
    def _features(self) -> dict[Feature, BinnedInput]:
        features = features_of(design_of(self.data), self.term_options.monotone)
        parts = usable_rows(self.data).sum(partial(_values, coder_of(self.data), features))
        *columns, counts = np.concatenate(parts, axis=1)
        found = {
            one: (BinnedInput.of_levels if one.is_category else BinnedInput.of_numbers)(own, counts)
            for one, own in zip(features, columns, strict=True)
        }
        return {one: binned for one, binned in found.items() if binned.distinct > 1 or one.monotone}

    @cached_property
    def _takes_groupings(self) -> bool:
        """Effects by level reach one score alone."""
        return self.data.design.response.loss(self.request.loss).outputs_with_columns == 1

    @cached_property
    def _random(self) -> list[Feature]:
        many = (it for it, own in self._features.items() if own.distinct > MANY_LEVELS)
        return [one for one in many if one.is_category and self._takes_groupings]

    def _fit(self, terms: Terms, earlier: Stage | None) -> Stage:
        return terms.fit_to(self.data, self.request, earlier, self.copies)

    def _straight_terms(self) -> Terms:
        """A monotone curve through two knots is a slope of one sign."""
        monotone = [one for one in self._features if one.monotone]
        added = [*(f"(1 | {one.text})" for one in self._random), *(it.curve(2) for it in monotone)]
        return Terms(tuple(one.text for one in (*self._random, *monotone)), tuple(added))

    def _with_useful_terms(self, before: Stage, tried: Sequence[str]) -> Stage:
        if not tried:
            return before
        stage = self._fit(before.terms.more(tried), before)
        names = {it.name: it.spelling for it in stage.fit.design.terms if it.spelling in tried}
        weak = {names[name] for name in stage.fit.weak_terms(names, _LEAST_EVIDENCE)}
        if len(weak) == len(tried):
            return before
        return self._fit(stage.terms.less(weak), stage) if weak else stage

    def _with_curves(self, straight: Stage) -> Stage:
        """Each number is tried, or of very many those whose residuals promise most."""
        numbers = [
            it for it, own in self._features.items() if not it.is_category and own.distinct > 2
        ]
        if not (self.term_options.curves and numbers):
            return straight
        gains = _residuals(straight.fit).curve_gains([self._features[one] for one in numbers])
        order = np.argsort(-gains, kind="stable")[: min(_MOST_CURVES, self._rows // 10)]
        promising = max(int((gains[order] > _LEAST_EVIDENCE).sum()), 1)
        usual = min(round(2.5 * self._rows ** (1 / 3)), _MOST_KNOTS, _CURVE_COLUMNS // promising)
        curves = []
        for j in sorted(order):
            knots = usual if gains[j] > _LEAST_EVIDENCE else min(usual, _FEW_KNOTS)
            curves.append(numbers[j].curve(min(knots, self._features[numbers[j]].distinct)))
        return self._with_useful_terms(straight, curves)

    def _with_pairs(self, curved: Stage) -> Stage:
        most = _MOST_PAIRS if self.term_options.pairs is None else self.term_options.pairs
        features = self._strongest(curved.fit) if most else []
        distinct = {one: self._features[one].distinct for one in features}
        levels = sum(len(one.labels) for one in curved.fit.design.coded_groupings)
        budget = PairBudget.of(distinct, self._random, self._rows, levels, self._takes_groupings)
        places = itertools.combinations(range(len(features)), 2)
        allowed = [(j, k) for j, k in places if budget.allows(features[j], features[k])]
        if not allowed:
            return curved
        inputs = [self._features[one] for one in features]
        pairs = _residuals(curved.fit).best_pairs(inputs, allowed, most, _LEAST_PAIR)
        if not pairs or pairs[0].gain < _LEAST_FIRST_PAIR:
            return curved
        terms = [
            term
            for it in pairs
            for term in budget.terms(features[it.first], features[it.second], it.size)
        ]
        return self._with_useful_terms(curved, terms)

    def _strongest(self, fit: RoughFit) -> list[Feature]:
        """Of very many, those whose own terms move the scores most."""
        features = list(self._features)
        if len(features) <= _MOST_PAIRED:
            return features
        sizes = fit.input_variances()
        strongest = sorted(features, key=lambda one: -sizes.get(one.factor.inputs[0], math.inf))
        return [one for one in features if one in strongest[:_MOST_PAIRED]]


def _values(coder: TableCoder, features: Sequence[Feature], chunk: Chunk) -> list[Floats]:
    """A row for each feature, and one of frequencies. A level is its place among those fitted."""
    evaluation, rows = coder.design.evaluation(chunk), list[Floats]()
    axes = {axis.factor: axis for axis in coder.design.layout.axes}
    for one in features:
        if one.is_category:
            places, codes = evaluation.places(axes[one.factor])
            rows.append(places.astype(np.float64).take(codes))
        else:
            rows.append(evaluation.floats(one.node))
    counts = coder.roles_of(chunk).frequency
    return [np.array([*rows, np.ones(len(chunk)) if counts is None else counts])]


def _residuals(fit: RoughFit) -> Residuals:
    working = Reweighting.of(fit.loss, fit.rows, fit.coefficients)
    parts = fit.rows.sum(partial(_derivatives, working, fit.coefficients))
    dispersions = np.array([[one.evaluation.dispersion] for one in fit.scores])
    slopes, curvatures = np.concatenate(parts, axis=2) / dispersions
    return Residuals(slopes, curvatures)


def _derivatives(working: Reweighting, at: Coefficients, rows: GroupedBatch) -> list[Floats]:
    batch, loss = rows.batch, working.loss
    tables = np.array(working(batch.observed, at.scores(loss, rows))[1:])
    by_score = tables.reshape(2, len(batch), loss.outputs).mT
    return [by_score[:, : loss.outputs_with_columns] * batch.row_weights]
