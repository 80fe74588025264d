"""Searching a sample for the inputs along which residuals bend, and for the shape that fits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.checks import shapes
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.span import Span
from leastwise.diagnostics.terms import spelled

_LEVEL = 0.012
_MOST_BENDS = 4
_MOST_INPUTS = 60
_MOST_PAIRED = 10
_PRICE_OF_A_COLUMN = 0.002  # the least share of the deviance that one more must remove


@dataclass(frozen=True, eq=False)
class Bend:
    inputs: tuple[str, ...]  # one; two for a product; none for a bend along the fitted value
    remove: tuple[str, ...]
    add: tuple[str, ...]
    columns: Callable[[Mapping[str, Floats], Floats], Floats]  # from the inputs and the scores
    p_value: float


@dataclass(frozen=True, eq=False)
class Search:
    case: Case
    span: Span
    scores: Floats
    residuals: Floats  # scaled, and orthogonal to the span
    deviance: float
    searches: int = 1  # that share the level: one for each class

    @property
    def least_share(self) -> float:
        """A class says less than a number, so the same misfit removes less of its deviance."""
        return 0.01 if self.case.fit.design.is_classifier else 0.02

    def run(self) -> tuple[list[Bend], Search]:
        """The worst bend first, and then the worst given that, so that none is blamed twice."""
        search, found, suspects = self, list[Bend](), list(self._inputs)
        level = _LEVEL / self.searches / (3 * len(suspects) + 1)
        while len(found) < _MOST_BENDS:
            tests = {name: search._probed(name, level) for name in suspects}
            suspects = [name for name in suspects if tests[name][0]]
            if not suspects:
                break
            name = max(suspects, key=tests.__getitem__)
            suspects.remove(name)
            found.append(search._best_shape(name, tests[name][1]))
            search = search.after(found[-1])
        if not found and (bend := self._along_fit(level)):
            return [bend], self.after(bend)
        return found, search

    def after(self, bend: Bend) -> Search:
        directions = self.span.directions(bend.columns(self.case.numbers, self.scores))
        along = directions.T @ self.residuals
        return replace(
            self,
            span=self.span.including(directions),
            residuals=self.residuals - directions @ along,
            deviance=max(self.deviance - along @ along, self.deviance * self._most_explained),
        )

    @property
    def _most_explained(self) -> float:
        """What must be left of the deviance: a classifier's is only estimated by its expansion."""
        return 0.25 if self.case.fit.design.is_classifier else 1e-12

    @cached_property
    def _least(self) -> dict[str, float]:
        return dict(zip(self.case.numbers, self.case.tally.extent.low.tolist(), strict=True))

    @property
    def _inputs(self) -> list[str]:
        """Those that enter as numbers and can bend; of very many, the likeliest to."""
        used = {name for term in self.case.terms if term.is_numeric for name in term.inputs}
        pulls = {}
        for name, values in self.case.numbers.items():
            if name in used and ((values > values.min()) & (values < values.max())).any():
                squares = ((values - values.mean()) / values.std()) ** 2 - 1
                products = squares * self.span.roots * self.residuals
                pulls[name] = abs(products.sum()) / (np.linalg.norm(products) or 1.0)
        return sorted(pulls, key=pulls.__getitem__, reverse=True)[:_MOST_INPUTS]

    def _probed(self, name: str, level: float) -> tuple[float, float]:
        """The most that a significant probe explains, or 0; and the least p-value."""
        values = self.case.numbers[name]
        tests = [
            self._test(one.columns(values)) for one in shapes.probes(values, self._least[name])
        ]
        gains = [gain for gain, p_value in tests if p_value < level]
        return max(gains, default=0.0), min(p_value for _, p_value in tests)

    def _test(self, columns: Floats) -> tuple[float, float]:
        """The deviance that the columns remove, and their p-value; 1 if that is too little.

        It is the larger of the classical one and HC3's, which one odd row cannot make small.
        """
        from scipy.special import chdtrc, fdtrc

        directions = self.span.directions(columns)
        along, count = directions.T @ self.residuals, directions.shape[1]
        gain, free = float(along @ along), self.span.free - count
        if free < 4 or gain <= self.least_share * self.deviance:
            return gain, 1.0
        is_classifier = self.case.fit.design.is_classifier
        errors = self.residuals if is_classifier else self.residuals - directions @ along
        rest = np.maximum(1 - self.span.including(directions).leverage, 1e-6)
        shares = directions * (errors / rest)[:, None]
        meat = shares.T @ shares + 1e-14 * gain * np.eye(count)
        robust = float(along @ np.linalg.solve(meat, along))
        if is_classifier:
            return gain, float(chdtrc(count, min(gain, robust)))
        classical = gain * free / max(float(errors @ errors), 1e-14 * gain)
        return gain, float(fdtrc(count, free, min(classical, robust) / count))

    def _best_shape(self, name: str, p_value: float) -> Bend:
        """The shape that leaves the least deviance, at a price for each column as in BIC."""
        case, values, spelling = self.case, self.case.numbers[name], spelled(name)
        using = [term for term in case.terms if name in term.inputs]
        options = [(False, shape) for shape in shapes.additions(values, self._least[name])]
        freed = self.span.owed_to([j for term in using for j in term.columns])
        if case.fit.design.intercept and all(t.inputs == (name,) and t.is_numeric for t in using):
            if [term.spelling for term in using] != [spelling]:
                options = [one for one in options if not one[1].terms[0].startswith("I({0}^")]
            options[:0] = [
                (True, shape) for shape in shapes.replacements(values, self._least[name])
            ]
        owed = freed.T @ (self.scores * self.span.roots + self.residuals)
        without = self.residuals + freed @ (freed.T @ (self.scores * self.span.roots))
        price = max(math.log(len(values)) / len(values), _PRICE_OF_A_COLUMN)

        def cost(option: tuple[bool, shapes.Shape]) -> float:
            replaces, shape = option
            directions = self.span.directions(shape.columns(values), freed if replaces else None)
            along = directions.T @ (without if replaces else self.residuals)
            gain = along @ along - replaces * (owed @ owed)
            count = directions.shape[1] - replaces * freed.shape[1]
            # Of shapes that span the same, the first wins.
            charge = price * count + 1e-6 * options.index(option)
            if case.fit.design.is_classifier:
                return float(charge - gain / self.deviance)
            return charge + math.log(max(1 - gain / self.deviance, 1e-9))

        replaces, shape = min(options, key=cost)
        low, high = values.min(), values.max()
        return Bend(
            (name,),
            tuple(term.spelling for term in using if replaces),
            tuple(term.format(spelling) for term in shape.terms),
            lambda numbers, _: shape.columns(np.clip(numbers[name], low, high)),
            p_value,
        )

    def _along_fit(self, level: float) -> Bend | None:
        """Ramsey's test, of the squared score. It also notices a missing product of two inputs."""
        if len(self.case.fit.coef) > 1:  # one class against the rest is not linear to begin with
            return None
        centre, numbers = self.scores.mean(), self.case.numbers
        gain, p_value = self._test((self.scores[:, None] - centre) ** 2)
        if p_value >= level:
            return None
        best = Bend((), (), (), lambda _, scores: (scores[:, None] - centre) ** 2, p_value)
        plain = [t.name for t in self.case.terms if t.name in numbers and t.is_numeric]
        for pair in itertools.combinations(plain[:_MOST_PAIRED], 2):
            product = _product(pair, [numbers[name].mean() for name in pair])
            if (more := self._test(product(numbers, self.scores))[0]) > gain:
                gain, best = more, Bend(pair, (), (":".join(map(spelled, pair)),), product, p_value)
        return best


def _product(
    pair: tuple[str, str], means: list[float]
) -> Callable[[Mapping[str, Floats], Floats], Floats]:
    return lambda numbers, _: ((numbers[pair[0]] - means[0]) * (numbers[pair[1]] - means[1]))[
        :, None
    ]
