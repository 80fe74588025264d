"""What users call: `model.plot.<name>(...)`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.answers.averages.averaging import Averaging
from leastwise.answers.averages.effects import effects
from leastwise.answers.averages.means import means
from leastwise.answers.estimates import Estimates
from leastwise.api.fitted import Fitted
from leastwise.api.runs import by_label, named_runs, places_of
from leastwise.arrays import Data, PerRow
from leastwise.dataset import Given
from leastwise.errors import UsageError, announce, quoted
from leastwise.report.plots import (
    classes,
    coefficients,
    curves,
    descent,
    errors,
    events,
    geometry,
    groups,
    intervals,
    lift,
    shapes,
    surfaces,
    survival,
)
from leastwise.report.plots.descent import Run
from leastwise.report.plots.landscape import Landscape
from leastwise.report.plots.subject import Subject
from leastwise.report.plots.suitability import require
from leastwise.results import Fit
from leastwise.results.lift import lift_means


@dataclass(frozen=True, eq=False)
class Plots:
    """Pictures of a model. `data` is usually the rows it was fitted to; of many rows, a sample
    that keeps the extreme ones is drawn. `y`, `weights` and `frequency` are for arrays. With `ax`,
    a picture is drawn on those axes, and their figure is returned."""

    _fit: Fit

    def curve(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The data, with the fitted curve and its 95% confidence band."""
        return curves.curve(self._subject("curve", data, y, weights, roles), ax)

    def boundary(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The data over two inputs, with the region in which each class is predicted."""
        return surfaces.boundary(self._subject("boundary", data, y, weights, roles), ax)

    def plane(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The data over two inputs in three dimensions, with the fitted plane or surface."""
        return surfaces.plane(self._subject("plane", data, y, weights, roles), ax)

    def effect(
        self,
        name: str,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        by: str | None = None,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The prediction as one input varies, the others held at a median or commonest level.

        With `by`, there is a curve for each level of that input, or for three of its values.
        """
        subject = self._subject("effect", data, y, weights, roles)
        name = subject.inputs.find(name)
        return curves.effect(subject, name, ax, None if by is None else subject.inputs.find(by))

    def shapes(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        term: str | None = None,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """What each input, and each pair, adds to the score: the most important first, on one
        scale. `term` names one term, input, or pair such as "a:b"."""
        if isinstance(y, str) or not isinstance(term, str | None):
            raise UsageError('a shape is named in one text.\nWrite plot.shapes(data, term="age").')
        return shapes.shapes(self._subject("shapes", data, y, weights, roles), term, ax)

    def random_effects(
        self, grouping: str | None = None, term: str | None = None, *, ax: Axes | None = None
    ) -> Figure:
        """The effects of each grouping's levels in order, with their 95% intervals."""
        require("random_effects", self._fit)
        return groups.random_effects(self._fit, grouping, term, ax)

    def effects(
        self,
        data: Data,
        at: Mapping[str, object] | None = None,
        by: str | None = None,
        *,
        ax: Axes | None = None,
    ) -> Figure:
        """The average effects, with their 95% intervals."""
        return self._intervals(effects(Averaging(self._fit, data, at, by), 0.95), True, ax)

    def means(
        self,
        data: Data,
        column: str,
        at: Mapping[str, object] | None = None,
        by: str | None = None,
        *,
        ax: Axes | None = None,
    ) -> Figure:
        """The average prediction at each level of the column, with its 95% interval."""
        return self._intervals(means(Averaging(self._fit, data, at, by), column, 0.95), False, ax)

    def predictions(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """Observed against fitted values; for a classifier, true against predicted classes."""
        draw = errors.observed_against_fitted
        if "confusion" in self._fit.response.pictures:
            draw = classes.confusion
        return draw(self._subject("predictions", data, y, weights, roles), ax)

    def lift(
        self, data: Data, y: PerRow = None, weights: PerRow = None, *, ax: Axes | None = None
    ) -> Figure:
        """Observed and predicted means in each tenth of the rows, by their predictions."""
        require("lift", self._fit)
        observed, predicted, warnings = lift_means(self._fit, Given.of(data, y, weights=weights))
        announce(warnings)
        return lift.by_tenths(self._fit, observed, predicted, ax)

    def residuals(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """Residuals against fitted values, with their local mean."""
        return errors.residuals(self._subject("residuals", data, y, weights, roles), ax)

    def qq(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The quantiles of the studentised residuals against those of a normal distribution."""
        return errors.qq(self._subject("qq", data, y, weights, roles), ax)

    def influence(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """Studentised residuals against leverage, with the most influential rows numbered."""
        return errors.influence(self._subject("influence", data, y, weights, roles), ax)

    def roc(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The true against the false positive rate, at every threshold."""
        return classes.roc(self._subject("roc", data, y, weights, roles), ax)

    def calibration(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """How often a class occurs, against the probability that it was given."""
        return classes.calibration(self._subject("calibration", data, y, weights, roles), ax)

    def survival(self, data: Data, by: str | None = None, *, ax: Axes | None = None) -> Figure:
        """Fitted and observed survival curves, for thirds of the rows by their risk or `by` an
        input."""
        subject = self._subject("survival", data, None, None, {})
        return survival.curves(subject, None if by is None else subject.inputs.find(by), ax)

    def coefficients(self, *, standardized: bool = False, ax: Axes | None = None) -> Figure:
        """The largest coefficients, with their 95% intervals."""
        require("coefficients", self._fit)
        return coefficients.estimates(self._fit, standardized, ax)

    def events(self, *, ax: Axes | None = None) -> Figure:
        """An event study: the coefficients of i() over its levels, with their 95% intervals."""
        require("events", self._fit)
        return events.over_time(self._fit, ax)

    def projection(self, *, ax: Axes | None = None) -> Figure:
        """Instance space: y, its projection onto the span of the columns, and the residual."""
        require("projection", self._fit)
        return geometry.projection(self._fit, ax)

    def contours(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        terms: Sequence[str] | None = None,
        others: Sequence[Fitted] | Mapping[str, Fitted] = (),
        ax: Axes | None = None,
        **roles: PerRow,
    ) -> Figure:
        """The loss over the coefficients of two `terms`, and the path that the solver took.

        `others` are more fits of the same terms, whose paths are drawn too. A dict names them.
        """
        fit, fits = self._fit, _fits(others)
        require("contours", fit)
        if any(other.terms != fit.terms for _, other in fits):
            raise UsageError(
                "the models have different terms, so their paths share no axes.\n"
                "Fit them with one formula, or compare them with plot.history."
            )
        runs = named_runs(fit, fits, Run.of_fit)
        shown = places_of(terms, fit.terms, descent.weights_to_show(runs, fit.design.intercept))
        surface = Landscape.of(Subject(fit, _given_rows(data, y, weights, roles)), shown)
        names = [f"coefficient of {fit.term(j)}" for j in shown]
        return descent.contours(surface, runs, shown, names, ax)

    def history(
        self, *, others: Sequence[Fitted] | Mapping[str, Fitted] = (), ax: Axes | None = None
    ) -> Figure:
        """The loss after each iteration, for this fit and any `others`."""
        fits = _fits(others)
        for fit in (self._fit, *(other for _, other in fits)):
            require("history", fit)
        return descent.history(named_runs(self._fit, fits, Run.of_fit), ax)

    def cross_validation(self, *, ax: Axes | None = None) -> Figure:
        """The score of each candidate from which `select` chose."""
        require("cross_validation", self._fit)
        assert self._fit.selection is not None
        return coefficients.cross_validation(self._fit.selection, ax)

    def paths(self, *, ax: Axes | None = None) -> Figure:
        """How the standardised coefficients change from one candidate of `select` to the next."""
        require("paths", self._fit)
        assert self._fit.selection is not None
        return coefficients.paths(self._fit.selection, ax)

    def _intervals(self, found: Estimates, is_difference: bool, ax: Axes | None) -> Figure:
        announce(found.warnings)
        fit, outcome = self._fit, "probability"
        if not fit.loss.gives_probabilities:
            outcome = fit.response.prediction_title(fit.loss, fit.outcome_name)
        return intervals.answers(found, outcome, is_difference=is_difference, ax=ax)

    def _subject(
        self, picture: str, data: Data, y: PerRow, weights: PerRow, roles: Mapping[str, PerRow]
    ) -> Subject:
        require(picture, self._fit)
        return Subject(self._fit, _given_rows(data, y, weights, roles))


def _given_rows(data: Data, y: PerRow, weights: PerRow, roles: Mapping[str, PerRow]) -> Given:
    for name in roles.keys() - {"frequency", "cluster", "time"}:
        raise UsageError(
            f"this picture has no option {quoted(name)}.\n"
            "Adjust the figure that it returns, or pass your own axes as ax."
        )
    return Given.of(data, y, weights=weights, **roles)


def _fits(others: object) -> list[tuple[str | None, Fit]]:
    return [(label, model._fit) for label, model in by_label(others, Fitted, "Model")]
