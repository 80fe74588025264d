"""Searching a sample for the inputs along which residuals bend, and for the shape that fits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.checks import shapes
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.span import Span, small_fit, working_problem
from leastwise.formula.language.syntax import spell_column
from leastwise.inference.distributions import chi2_tail, f_tail
from leastwise.losses import Loss
from leastwise.matrix import Batch

_SIGNIFICANCE_LEVEL = 0.012
_MOST_BENDS = 4
_MOST_INPUTS = 60
_MOST_PAIRED = 10
_LEAST_GAIN_PER_COLUMN = 0.004  # the least share of the deviance that one more must remove

Columns = Callable[[Mapping[str, Floats], Floats], Floats]  # from the inputs and the scores


@dataclass(frozen=True, eq=False)
class Bend:
    inputs: tuple[str, ...]  # one; two for a product; none for a bend along the fitted value
    remove: tuple[str, ...]
    add: tuple[str, ...]
    columns: Columns
    p_value: float
    otherwise: str | None = None  # a smooth that would serve as well


@dataclass(frozen=True, eq=False)
class Search:
    """For any loss: each candidate is tried by a small fit."""

    # A class says less than a number, so the same misfit removes less of its deviance.
    least_share: ClassVar[float] = 0.01

    case: Case
    batch: Batch  # the design's columns, and then those of the bends found so far
    scores: Floats
    loss: Loss
    span: Span
    residuals: Floats  # scaled, and orthogonal to the span
    deviance: float
    searches: int  # that share the level: one for each class

    @staticmethod
    def at(case: Case, batch: Batch, scores: Floats, loss: Loss, searches: int = 1) -> Search:
        problem, deviance = working_problem(batch, scores, loss)
        span = Span.of(problem, case.fit.design.has_constant)
        residuals = span.outside(problem.y[:, None])[:, 0]
        if loss.is_quadratic:
            scores, deviance = batch.y - residuals / span.roots, float(residuals @ residuals)
            return _SquaresSearch(case, batch, scores, loss, span, residuals, deviance, searches)
        return Search(case, batch, scores, loss, span, residuals, deviance, searches)

    def run(self) -> tuple[list[Bend], Search]:
        """The worst bend first, and then the worst given that, so that none is blamed twice."""
        search, found, suspects = self, list[Bend](), list(self._inputs)
        level = _SIGNIFICANCE_LEVEL / self.searches / (3 * len(suspects) + 1)
        while len(found) < _MOST_BENDS:
            tests = {name: search._probe_input(name, level) for name in suspects}
            suspects = [name for name in suspects if tests[name][0]]
            if not suspects:
                break
            name = max(suspects, key=tests.__getitem__)
            suspects.remove(name)
            found.append(search._best_shape(name, tests[name][1]))
            search = search.after(found[-1])
        if not found and (bend := self._reset_test(level)):
            return [bend], self.after(bend)
        return found, search

    def after(self, bend: Bend) -> Search:
        columns = bend.columns(self.case.numbers, self.scores)
        batch = replace(self.batch, x=self.batch.x.with_more_columns(columns))
        return Search.at(self.case, batch, self._scores_with(columns), self.loss, self.searches)

    def _scores_with(self, columns: Floats) -> Floats:
        return self._refit(self.scores, columns, self.span.directions(columns), self.residuals)[0]

    def _deviance_with(
        self, kept: Floats, columns: Floats, directions: Floats, residuals: Floats
    ) -> float:
        return self._refit(kept, columns, directions, residuals)[1]

    def _refit(
        self, kept: Floats, columns: Floats, directions: Floats, residuals: Floats
    ) -> tuple[Floats, float]:
        """The scores and deviance with new columns beside the `kept` part of its score.

        The other terms can move only together, and along the first Newton step.
        """
        step = directions @ (directions.T @ residuals) / self.span.roots
        columns = np.column_stack([np.ones(len(kept)), kept, step, columns])
        return small_fit(self.batch, self.loss, columns, self.scores)

    @cached_property
    def _input_minimums(self) -> dict[str, float]:
        return dict(zip(self.case.numbers, self.case.totals.extent.low.tolist(), strict=True))

    @property
    def _inputs(self) -> list[str]:
        """Those that enter as numbers and can bend; of very many, the likeliest to."""
        used = {name for term in self.case.terms if term.is_numeric for name in term.inputs}
        used -= self.case.derived.keys() | self.case.smoothed
        pulls = {}
        for name, values in self.case.numbers.items():
            if name in used and ((values > values.min()) & (values < values.max())).any():
                squares = ((values - values.mean()) / values.std()) ** 2 - 1
                products = squares * self.span.roots * self.residuals
                pulls[name] = abs(products.sum()) / (np.linalg.norm(products) or 1.0)
        return sorted(pulls, key=pulls.__getitem__, reverse=True)[:_MOST_INPUTS]

    def _probe_input(self, name: str, level: float) -> tuple[float, float]:
        """The most that a significant probe explains, or 0; and the least p-value."""
        values = self.case.numbers[name]
        tests = [
            self.test(one.columns(values))
            for one in shapes.probes(values, self._input_minimums[name])
        ]
        gains = [gain for gain, p_value in tests if p_value < level]
        return max(gains, default=0.0), min(p_value for _, p_value in tests)

    def test(self, columns: Floats) -> tuple[float, float]:
        """The deviance that the columns remove, and their p-value; 1 if that is too little.

        It is the larger of the classical one and HC3's, which one odd row cannot make small; or
        else that under the fit's dependence, if that is larger still.
        """
        directions = self.span.directions(columns)
        along, count = directions.T @ self.residuals, directions.shape[1]
        gain, free = float(along @ along), self.span.free - count
        if free < 4 or gain <= self.least_share * self.deviance:
            return gain, 1.0
        errors = self.residuals if self.loss.is_likelihood else self.residuals - directions @ along
        rest = np.maximum(1 - self.span.leverage - np.sum(directions**2, axis=1), 1e-6)
        shares = directions * (errors / rest)[:, None]
        meat = shares.T @ shares + 1e-14 * gain * np.eye(count)
        robust = float(along @ np.linalg.solve(meat, along))
        if self.loss.is_likelihood:
            p_value = float(chi2_tail(min(gain / self.case.deviance_scale, robust), count))
        else:
            classical = gain * free / max(float(errors @ errors), 1e-14 * gain)
            p_value = float(f_tail(min(classical, robust) / count, count, free))
        if p_value < _SIGNIFICANCE_LEVEL and (dependence := self.case.dependence).ways:
            test = dependence.test(self.span, directions, self.residuals)
            p_value = max(p_value, test.p_value_or_1)
        return gain, p_value

    def _best_shape(self, name: str, p_value: float) -> Bend:
        """The shape that leaves the least deviance, at a price for each column as in BIC."""
        case, values, spelling = self.case, self.case.numbers[name], spell_column(name)
        family = {name, *(one for one, sources in case.derived.items() if name in sources)}
        using = [term for term in case.terms if family.intersection(term.inputs)]
        own = [column for term in using for column in term.columns]
        options = [(False, shape) for shape in shapes.additions(values, self._input_minimums[name])]
        if case.fit.design.has_constant and all(
            t.is_numeric
            and len(t.inputs) == 1
            and case.derived.get(t.inputs[0], t.inputs) == (name,)
            for t in using
        ):
            replacements = shapes.replacements(values, self._input_minimums[name])
            options = [(True, shape) for shape in replacements] + options[:1]
        freed, scaled = self.span.unique_directions(own), self.scores * self.span.roots
        without = self.residuals + freed @ (freed.T @ scaled)
        rest = self.scores - self.span.part(self.scores, own)
        price = max(math.log(len(values)) / len(values), _LEAST_GAIN_PER_COLUMN)

        def cost(replaces: bool, shape: shapes.Shape) -> float:
            columns, residuals = shape.columns(values), without if replaces else self.residuals
            directions = self.span.directions(columns, freed if replaces else None)
            kept = rest if replaces else self.scores
            left = self._deviance_with(kept, columns, directions, residuals)
            # Where they do about as well, a shape that replaces is the easier to read.
            count: float = directions.shape[1]
            if replaces:
                count -= freed.shape[1] + 0.5
            return math.log(max(left / self.deviance, 1e-9)) + price * count

        replaces, shape = min(options, key=lambda option: cost(*option))
        low, high = values.min(), values.max()
        added = (term.format(spelling) for term in shape.terms)
        kept = [term.spelling for term in using if not replaces]
        bend = Bend(
            (name,),
            tuple(term.spelling for term in using if replaces),
            tuple(term for term in added if term not in kept),
            lambda numbers, _: shape.columns(np.clip(numbers[name], low, high)),
            p_value,
        )
        if not case.takes_smooths:
            return bend
        if shape.is_one_function:  # which is the easier to read
            return replace(bend, otherwise=f"s({spelling})")
        alone = (term.spelling for term in using if term.inputs == (name,) and term.is_numeric)
        return replace(bend, remove=bend.remove or tuple(alone), add=(f"s({spelling})",))

    def _reset_test(self, level: float) -> Bend | None:
        """Ramsey's test, of the squared score. It also notices a missing product of two inputs."""
        # One class against the rest is not linear to begin with.
        if len(self.case.fit.coef) > 1 and not self.case.has_scale:
            return None
        centre, numbers = self.scores.mean(), self.case.numbers
        gain, p_value = self.test((self.scores[:, None] - centre) ** 2)
        if p_value >= level:
            return None
        best = Bend((), (), (), lambda _, scores: (scores[:, None] - centre) ** 2, p_value)
        plain = [t.name for t in self.case.terms if t.name in numbers and t.is_numeric]
        curved = [name for name in numbers if name in self.case.smoothed]
        paired = {frozenset(term.inputs) for term in self.case.terms}
        for pair in itertools.combinations([*dict.fromkeys(plain + curved)][:_MOST_PAIRED], 2):
            spelling = ":".join(map(spell_column, pair))
            if {*pair} <= {*curved} and frozenset(pair) not in paired:
                spelling = f"ti({', '.join(map(spell_column, pair))})"
            product = _product(pair, [numbers[name].mean() for name in pair])
            if (more := self.test(product(numbers, self.scores))[0]) > gain:
                gain, best = more, Bend(pair, (), (spelling,), product, p_value)
        return best


class _SquaresSearch(Search):
    """For least squares, where a projection is already the new fit."""

    least_share = 0.02

    def _scores_with(self, columns: Floats) -> Floats:
        return self.scores  # `at` projects them

    def _deviance_with(
        self, kept: Floats, columns: Floats, directions: Floats, residuals: Floats
    ) -> float:
        return float(residuals @ residuals - np.sum((directions.T @ residuals) ** 2))


def _product(pair: tuple[str, str], means: list[float]) -> Columns:
    def columns(numbers: Mapping[str, Floats], _: Floats) -> Floats:
        first, second = (numbers[name] - mean for name, mean in zip(pair, means, strict=True))
        return (first * second)[:, None]

    return columns
