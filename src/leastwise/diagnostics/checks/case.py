"""What the checks have to go on."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.dataset import Rows
from leastwise.diagnostics.checks.dependence import Dependence
from leastwise.diagnostics.finding import refit_advice
from leastwise.diagnostics.measures import Influence, uses_deviance
from leastwise.diagnostics.residual_sums import ResidualSums
from leastwise.diagnostics.sample import Sample
from leastwise.fitting.refusals import allows_smooths
from leastwise.formula import Term
from leastwise.losses.location_scale import LocationScale
from leastwise.matrix import Batch
from leastwise.responses.numbers import SquaredErrors
from leastwise.results import Fit
from leastwise.running.stream import Stream
from leastwise.summaries import CrossProducts

_FEWEST_ROWS = 8
_MOST_COMPARED = 60


@dataclass(frozen=True, eq=False)
class Case:
    influence: Influence
    totals: ResidualSums
    rows: Stream[Rows]
    is_training: bool

    @property
    def fit(self) -> Fit:
        return self.influence.fit

    @property
    def is_optimum(self) -> bool:
        """Whether the residuals are uncorrelated with every column, as a plain fit leaves them."""
        return self.is_training and self.fit.is_optimum

    @property
    def was_shaped(self) -> bool:
        """Whether `learn` wrote its curves, pairs and random effects, so that the user has not."""
        return self.fit.has_learned_terms

    @property
    def typed_parts(self) -> str:
        """The random effects and smooths that stand in the way of some models, in words."""
        return "" if self.was_shaped else self.fit.design.penalised_parts

    def refit_advice(self, remove: Collection[str] = (), response: str | None = None) -> str:
        """None for learned terms: they are no formula to type."""
        return "" if self.was_shaped else refit_advice(self.fit.design, remove, (), response)

    @property
    def edf(self) -> float:
        """The degrees of freedom that the fit used, with those of any random effects."""
        return self.fit.mixed.edf if self.fit.mixed else self.fit.statistics.rank or 0

    @cached_property
    def takes_smooths(self) -> bool:
        """Whether s(x) could be added to the formula, with the loss and options as they are."""
        fit = self.fit
        is_formula = fit.design.formula is not None and fit.solver not in ("gd", "sgd")
        return is_formula and allows_smooths(fit.settings, fit.design, fit.loss)

    @cached_property
    def smoothed(self) -> set[str]:
        """The inputs whose curves the rows have shaped."""
        smooths = (one for one in self.fit.design.factors if one.smooth)
        shaped = (one for one in smooths if one.smooth and not one.smooth.is_interaction)
        return {name for one in shaped for name in one.inputs}

    @property
    def has_residuals(self) -> bool:
        """Whether they are more than rounding, and enough of them are free to show a pattern."""
        totals = self.totals
        if not self.fit.response.has_checkable_residuals(self.fit.loss):
            return False
        if totals.rows - (self.edf if self.is_training else 0) < _FEWEST_ROWS:
            return False
        if not isinstance(totals.errors, SquaredErrors):
            # It is next to 0 for classes that are separated.
            return not totals.deviance < 1e-4 * totals.errors.weight / totals.rows
        size = max(abs(totals.response.low[0]), abs(totals.response.high[0]))
        noise = max(1e-20 * totals.errors.squares, totals.errors.weight * (1e-14 * size) ** 2)
        return bool(totals.errors.errors > noise and totals.errors.squares > 0)

    @property
    def has_scale(self) -> bool:
        """Whether the rows, some of them censored, have errors of a fitted scale. Curves can be
        looked for in those, although a bound gives no residual for the other checks."""
        is_fitted = isinstance(self.fit.loss, LocationScale) and self.fit.converged
        return is_fitted and self.totals.rows - self.fit.design.width > _FEWEST_ROWS

    @property
    def is_narrow(self) -> bool:
        """Whether the columns are few enough to be compared with each other."""
        design = self.fit.design
        is_small = 0 < design.width <= tuning.GRAM_COLUMNS
        return is_small and not design.is_wide and len(self.typical) >= _FEWEST_ROWS

    @cached_property
    def terms(self) -> list[Term]:
        return self.fit.design.terms

    @cached_property
    def typical(self) -> Sample:
        """All rows if they are few, or else a uniform sample; in the order of the data."""
        return self.totals.sample[np.flatnonzero(self.totals.sample.is_typical)]

    @cached_property
    def dependence(self) -> Dependence:
        """Among the typical rows."""
        return Dependence.of(self.fit, self.typical)

    @property
    def missing_role(self) -> str | None:
        """The fit's "cluster" or "time", if these rows came without it."""
        declared, figures = self.fit.settings.roles, self.totals.sample.figures
        return next(
            (it for it in ("cluster", "time") if it in declared and it not in figures), None
        )

    @cached_property
    def rows_are_draws(self) -> bool:
        """Whether each row by itself is a draw of the likelihood: a class, a count or some trials.
        A weight then says how much the row counts, and nothing of how far it may stray."""
        fit, y = self.fit, self.totals.sample.figures["observed"]
        if not (fit.loss.is_likelihood and uses_deviance(fit)):
            return False
        return fit.response.are_draws(y)

    @cached_property
    def pearson_squares(self) -> Floats:
        """The weighted squares of the typical rows' Pearson residuals."""
        loss, figures = self.fit.loss, self.typical.figures
        y, scores = figures["observed"], figures["score"]
        information = np.maximum(loss.fisher_information(y, scores), np.finfo(float).tiny)
        return np.asarray(figures["weight"] * loss.derivative(y, scores) ** 2 / information)

    @cached_property
    def deviance_scale(self) -> float:
        """Under a likelihood, the deviance that a useless column removes on average. It is in
        proportion to the weights: Σ w² / Σ w for draws, and otherwise Pearson's dispersion."""
        if not self.rows_are_draws and self.fit.loss.outputs == 1:
            return float(self.pearson_squares.mean()) or 1.0
        weights = self.typical.weights_per_trial
        return float(weights @ weights / weights.sum())

    @cached_property
    def batch(self) -> Batch:
        return self.typical.batch(self.fit)

    @cached_property
    def numbers(self) -> dict[str, Floats]:
        """The numeric inputs of the typical rows."""
        frame, design = self.typical.inputs, self.fit.design
        return {name: design.numbers(frame[name]) for name in design.numeric_inputs}

    @cached_property
    def derived(self) -> dict[str, tuple[str, ...]]:
        """The inputs that are a square or a cube of another, or a product of two, with those."""
        names, found = list(self.numbers)[:_MOST_COMPARED], dict[str, tuple[str, ...]]()
        if not names:
            return found
        table = np.array([self.numbers[name][:500] for name in names], dtype=np.float64)
        pairs = list(itertools.combinations_with_replacement(range(len(names)), 2))
        recipes = [*pairs, *((j, j, j) for j in range(len(names)))]
        with np.errstate(all="ignore"):
            made = [table[list(recipe)].prod(axis=0) for recipe in recipes]
            # Up to a factor, as in age² / 100, and the rounding of a stored column.
            units = _unit_rows(table)
            cosines = units @ _unit_rows(np.array(made)).T
        for j, k in zip(*np.nonzero(np.abs(cosines) > 1 - 1e-9), strict=True):
            sources = tuple(dict.fromkeys(names[it] for it in recipes[k]))
            is_copy = np.abs(units[list(recipes[k])] @ units[j]) > 1 - 1e-9
            if not is_copy.any() and found.keys().isdisjoint(sources):
                found[names[j]] = sources
        return found

    @cached_property
    def products(self) -> CrossProducts:
        """Of the training rows where the model holds them, and otherwise of the typical rows."""
        products = self.fit.products
        return products.select(self.fit.design.keys) if products else CrossProducts.of(self.batch)

    @property
    def loggable_response(self) -> str | None:
        """The response's spelling, if its logarithm could be fitted instead."""
        design = self.fit.design
        is_positive = self.fit.is_least_squares and self.totals.response.low[0] > 0
        is_plain = design.has_constant and not design.offsets
        return design.plain_response if is_positive and is_plain else None


def changes_by_chance(counts: Floats | Ints) -> float:
    """How often the class changes from row to row, if rows with these counts are shuffled."""
    rows = float(counts.sum())
    return rows - float(counts @ counts) / rows


def _unit_rows(table: Floats) -> Floats:
    return np.asarray(table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-300))
