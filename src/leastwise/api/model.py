"""The public result of a fit."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from leastwise.api.fitted import Fitted
from leastwise.arrays import Data, Floats, PerRow
from leastwise.dataset import Given, Rows
from leastwise.errors import UsageError, announce
from leastwise.results.fit import Fit

if TYPE_CHECKING:
    from distributed import Client

    from leastwise.answers.anova import Anova
    from leastwise.answers.estimates import Estimates
    from leastwise.answers.wald import WaldTest
    from leastwise.api.plots import Plots
    from leastwise.api.robustness import Robustness
    from leastwise.diagnostics import Finding
    from leastwise.results.prediction import PredictedChunk


@dataclass(frozen=True, eq=False, repr=False)
class Model(Fitted):
    """A fitted linear model. It is immutable and holds no rows.

    Make one with `fit`, `fit_arrays`, `select` or `load`. A figure that does not apply is None.
    """

    def tidy(self, *, level: float = 0.95, exponentiate: bool = False) -> pl.DataFrame:
        """The coefficient table, with intervals; null where a figure does not apply.

        With `exponentiate`, the estimate and its interval are odds ratios or rate ratios.
        """
        terms = pl.Series(self._fit.names(exponentiate), dtype=pl.String)
        return pl.DataFrame(
            {"term": terms, **self._fit.table(level, exponentiate)}, nan_to_null=True
        )

    def absorbed_effects(self) -> pl.DataFrame:
        """`category, level, effect`. The effects of every category but the first average 0, and
        one that the rows do not settle even so is NaN."""
        from leastwise.formula.absorbed import effects_table

        design = self._fit.design
        if design.effects is None:
            raise UsageError("this model absorbs nothing.\nName categories after a '|': y ~ x | g.")
        table, warnings = effects_table(design.absorbed, design.levels.absorbed, design.effects)
        announce(warnings)
        return table

    def random_effects(self) -> pl.DataFrame:
        """`grouping, level, term, effect, std_error`. The errors take the coefficients as known."""
        fit = self._fit
        if fit.mixed is None or not fit.mixed.groupings:
            raise UsageError("this model has no random effects.\nAdd a term such as (1 | group).")
        return fit.mixed.effects(fit.design)

    def to_dict(self) -> dict[str, Any]:
        """The fit as strict JSON values: what `leastwise fit --json` prints."""
        return self._fit.to_dict()

    def summary(self, *, exponentiate: bool = False) -> str:
        """The printed table, in 80 columns."""
        from leastwise.report.text import summary

        return summary(self._fit, exponentiate=exponentiate)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from leastwise.report.notebook import summary

        return summary(self._fit)

    def predict(
        self, data: Data, *, unseen: str = "auto", threshold: float | None = None
    ) -> NDArray[Any]:
        """A mean or class label for each row, in order; NaN or None for a row with a gap.

        A level that the fit never saw is an error, unless the model fills. For any model,
        `unseen="error"` refuses it, and `unseen="null"` leaves its row empty.
        With a `threshold`, the later of two classes is predicted from that probability up.
        """
        fit = self._fit
        if (scores := self._one_row_scores(data, unseen)) is not None:
            fit.response.check_threshold(fit.loss, threshold)
            return fit.response.predict(fit.loss, scores, fit.units, threshold)
        parts = self._predicted_chunks(data, unseen=unseen, threshold=threshold)
        return _concatenate([part.values() for part in parts])

    def predict_proba(self, data: Data, *, unseen: str = "auto") -> Floats:
        """Rows × classes, in the order of `classes`."""
        if (scores := self._one_row_scores(data, unseen)) is not None:
            return self._fit.response.probabilities(self._fit.loss, scores)
        return _concatenate(
            [part.probabilities() for part in self._predicted_chunks(data, unseen=unseen)]
        )

    def predict_interval(
        self, data: Data, kind: str = "prediction", level: float = 0.95, *, unseen: str = "auto"
    ) -> pl.DataFrame:
        """`prediction, lower, upper`: for a new observation or, as `confidence`, for a mean or a
        probability."""
        parts = self._predicted_chunks(data, interval=str(kind), level=level, unseen=unseen)
        return pl.concat(part.frame() for part in parts)

    def contributions(self, data: Data, *, unseen: str = "auto") -> pl.DataFrame:
        """`base`, and a column for each input and each combination, such as `a:b`, that add up to
        the score. Each averages 0 over the training rows. Several scores each have their own."""
        from leastwise.results.contributions import Contributions

        return self._explained(Contributions(self._fit).frame, data, unseen)

    def reasons(self, data: Data, count: int = 3, *, unseen: str = "auto") -> pl.DataFrame:
        """`reason_1, contribution_1, ...`: the inputs that move each row's score most."""
        from leastwise.results.contributions import Contributions

        return self._explained(partial(Contributions(self._fit).reasons, count=count), data, unseen)

    def importance(
        self,
        data: Data,
        *,
        weights: PerRow = None,
        unseen: str = "auto",
        where: str | None = None,
        client: Client | None = None,
    ) -> pl.DataFrame:
        """`input, importance, share`: the standard deviation of each contribution in these rows,
        from the greatest. Rows count as in `score`, and `weights` are for arrays."""
        from leastwise.results.importance import importance

        given = Given.of(data, weights=weights)
        table, warnings = importance(self._fit, given, unseen=unseen, where=where, client=client)
        announce(warnings)
        return table

    def survival(self, data: Data, times: ArrayLike, *, unseen: str = "auto") -> pl.DataFrame:
        """For lifetimes: the chance of no event by each of the `times`, which name the columns.
        There is a row for each of the data's, null where that has a gap."""
        from leastwise.results.survival import survival_table

        table, warnings = survival_table(self._fit, data, times, unseen)
        announce(warnings)
        return table

    def score(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        unseen: str = "auto",
        where: str | None = None,
        threshold: float | None = None,
        client: Client | None = None,
    ) -> dict[str, Any]:
        """`mse`, `rmse`, `mae` and `r_squared`; or for classes `error`, `log_loss` and `confusion`,
        and for two `auc` and `brier`; for lifetimes `concordance`; for counts and amounts `gini`.
        The `deviance` too, if any.

        Rows count by the model's weights, where the data have that column. `y` and `weights` are
        for a model that was fitted to arrays.
        """
        from leastwise.results import scoring

        scores, warnings = scoring.score(
            self._fit,
            data,
            y,
            weights,
            unseen=unseen,
            where=where,
            threshold=threshold,
            client=client,
        )
        announce(warnings)
        return scores

    def test(self, hypothesis: str | Sequence[str], *, level: float = 0.95) -> WaldTest:
        """A Wald test, such as `"a = b"`, `"a / b = 1"` or a whole term's name, under the model's
        covariance."""
        from leastwise.answers.wald import wald_test

        return wald_test(self._fit, hypothesis, level)

    def anova(
        self,
        data: Data = None,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        frequency: PerRow = None,
        type: int = 2,
        client: Client | None = None,
    ) -> pl.DataFrame:
        """One test for each term: Wald's or, given the training rows, a likelihood ratio. Type 1
        is in sequence, 2 given the terms that do not contain it, and 3 given all the others."""
        from leastwise.answers.anova import anova
        from leastwise.answers.refits import Refits

        given = Given.of(data, y, weights=weights, frequency=frequency)
        refits = None if data is None else Refits.of(self._fit, given, client=client)
        return _announced(anova(self._fit, type, refits))

    def intervals(
        self,
        data: Data,
        of: str | Sequence[str] | None = None,
        method: str = "profile",
        *,
        level: float = 0.95,
        exponentiate: bool = False,
        draws: int | None = None,
        seed: int | None = None,
        y: PerRow = None,
        weights: PerRow = None,
        frequency: PerRow = None,
        cluster: PerRow = None,
        batch_rows: int | None = None,
        client: Client | None = None,
    ) -> pl.DataFrame:
        """Intervals for the coefficients, or `of` expressions as in `test`, by the "profile"
        likelihood or the "bootstrap". `data` are the training rows.

        The bootstrap makes 1,999 `draws` of the rows, or of the model's clusters, from the
        model's `seed`. `y`, `weights`, `frequency` and `cluster` are for arrays.
        """
        from leastwise.answers.intervals import intervals

        given = Given.of(data, y, weights=weights, frequency=frequency, cluster=cluster)
        found = intervals(
            self._fit, given, of, method, level, exponentiate, draws, seed, batch_rows, client
        )
        return _announced(found)

    def effects(
        self,
        data: Data,
        at: Mapping[str, object] | None = None,
        by: str | None = None,
        *,
        groups: str | None = None,
        level: float = 0.95,
        client: Client | None = None,
    ) -> pl.DataFrame:
        """The average slope of the predicted mean in each number, and its average change from the
        baseline at each level. `at` holds inputs at a value, or at each of a list; `by` averages
        within the levels of a column. With random effects, `groups` is "typical", the default, for
        effects of 0; or "these", for those of each row's own groups."""
        from leastwise.answers.averages.averaging import Averaging
        from leastwise.answers.averages.effects import effects

        averaging = Averaging(self._fit, data, at, by, groups, client=client)
        return _announced(effects(averaging, level))

    def means(
        self,
        data: Data,
        column: str,
        at: Mapping[str, object] | None = None,
        by: str | None = None,
        *,
        balanced: bool = False,
        groups: str | None = None,
        level: float = 0.95,
        client: Client | None = None,
    ) -> pl.DataFrame:
        """The average prediction, were every row at each level of the column. With `balanced`,
        the levels of every other category count equally."""
        from leastwise.answers.averages.averaging import Averaging
        from leastwise.answers.averages.means import means

        averaging = Averaging(self._fit, data, at, by, groups, client=client)
        return _announced(means(averaging, column, level, balanced))

    def contrasts(
        self,
        data: Data,
        column: str,
        at: Mapping[str, object] | None = None,
        by: str | None = None,
        *,
        adjust: str = "holm",
        control: object = None,
        balanced: bool = False,
        groups: str | None = None,
        level: float = 0.95,
        client: Client | None = None,
    ) -> pl.DataFrame:
        """The differences between all pairs of `means`, or of each from a `control` level. p and
        the intervals allow for their number: `adjust` is "holm", "tukey", "dunnett" or "none"."""
        from leastwise.answers.averages.averaging import Averaging
        from leastwise.answers.averages.means import contrasts

        averaging = Averaging(self._fit, data, at, by, groups, client=client)
        return _announced(contrasts(averaging, column, level, balanced, adjust, control))

    def robustness(
        self,
        term: str,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        frequency: PerRow = None,
        cluster: PerRow = None,
        time: PerRow = None,
        client: Client | None = None,
    ) -> Robustness:
        """How far one coefficient rests on other terms, on the covariance, and on few rows or
        clusters. `data` are the training rows. `cluster` is for a model that has none."""
        from leastwise.answers.robustness import examine_coefficient
        from leastwise.api.robustness import Robustness

        given = Given.of(data, y, weights=weights, frequency=frequency, time=time)
        return Robustness(
            **vars(examine_coefficient(self._fit, term, given, cluster, client=client))
        )

    def residual_tests(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        cluster: PerRow = None,
        time: PerRow = None,
        lags: int = 1,
    ) -> pl.DataFrame:
        """Breusch–Pagan, RESET, Durbin–Watson and Breusch–Godfrey, on the training rows.

        For Cox's model, the test of proportional hazards in each term and in all.
        """
        from leastwise.diagnostics.residual_tests import residual_tests

        given = Given.of(data, y, weights=weights, cluster=cluster, time=time)
        return residual_tests(self._fit, given, lags)

    def vif(self, data: Data = None) -> pl.DataFrame:
        """How far collinearity inflates the variance of each term."""
        from leastwise.diagnostics import vif

        return vif(self._fit, data)

    def diagnose(
        self, data: Data, y: PerRow = None, weights: PerRow = None, *, frequency: PerRow = None
    ) -> pl.DataFrame:
        """For each row: `fitted, residual, studentized, leverage, cooks_distance`."""
        from leastwise.diagnostics import diagnose

        return diagnose(self._fit, Given.of(data, y, weights=weights, frequency=frequency))

    def findings(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        frequency: PerRow = None,
        cluster: PerRow = None,
        time: PerRow = None,
    ) -> list[Finding]:
        """Reasons to doubt the model that its training rows show, each with a remedy."""
        from leastwise.diagnostics import examine

        given = Given.of(data, y, weights=weights, frequency=frequency, cluster=cluster, time=time)
        examination = examine(self._fit, given)
        announce(examination.warnings)
        return examination.findings

    @property
    def plot(self) -> Plots:
        """Pictures, as Matplotlib figures: `model.plot.residuals(data)` and others."""
        from leastwise.api.plots import Plots

        return Plots(self._fit)

    def report(
        self,
        path: str | os.PathLike[str],
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        frequency: PerRow = None,
        cluster: PerRow = None,
        time: PerRow = None,
        focus: str | None = None,
    ) -> None:
        """Write one self-contained HTML page on the model and its training rows. With a `focus`,
        it leads with the robustness of that coefficient."""
        from leastwise.report.page import write_report

        given = Given.of(data, y, weights=weights, frequency=frequency, cluster=cluster, time=time)
        write_report(self._fit, path, given, focus)

    def update(
        self,
        data: Data,
        y: PerRow = None,
        weights: PerRow = None,
        *,
        frequency: PerRow = None,
        forget: float = 1.0,
        batch_rows: int | None = None,
        client: Client | None = None,
    ) -> Model:
        """A new model that has also seen these rows: exactly so for direct least squares, and by
        going on from where it stopped for SGD. `y` and `weights` are for arrays.

        With `forget`, each earlier row counts as that much of one, in the fit and in its errors.
        """
        from leastwise.fitting.pooling import update

        return model_with_warnings(
            update(
                self._fit,
                Given.of(data, y, weights=weights, frequency=frequency),
                batch_rows,
                client,
                forget,
            )
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON. An earlier file stays as it was unless all goes well."""
        from leastwise.results import file

        file.save(self._fit, path)

    def to_sql(self, dialect: str = "duckdb", *, contributions: bool = False) -> str:
        """One expression over the raw columns that equals `predict`; for two classes, the later
        one's probability. The dialect is "duckdb", "postgres" or "sqlite".

        With `contributions`, it is the columns of that frame, as a list to follow SELECT.
        """
        from leastwise.export import to_sql

        return to_sql(self._fit, dialect, contributions)

    def to_polars(self) -> pl.Expr:
        """The same as a Polars expression."""
        from leastwise.export import to_polars

        return to_polars(self._fit)

    def _one_row_scores(self, data: Data, unseen: str) -> Floats | None:
        from leastwise.export.one_row import one_row_scores

        return one_row_scores(self._fit, data, unseen)

    def _explained(
        self, explain: Callable[[Rows], pl.DataFrame], data: Data, unseen: str
    ) -> pl.DataFrame:
        from leastwise.results.prediction import Predictions

        predictions = Predictions(self._fit, data, unseen=unseen)
        frame = pl.concat([explain(part.rows) for part in predictions])
        announce(predictions.warnings)
        return frame

    def _predicted_chunks(self, data: Data, **options: Any) -> list[PredictedChunk]:
        from leastwise.results.prediction import Predictions

        predictions = Predictions(self._fit, data, **options)
        parts = list(predictions)
        announce(predictions.warnings)
        return parts


def model_with_warnings(fit: Fit) -> Model:
    """The model, once its warnings have been issued."""
    announce(fit.warnings)
    return Model(fit)


def _announced(found: Anova | Estimates) -> pl.DataFrame:
    announce(found.warnings)
    return found.frame


def _concatenate(parts: list[NDArray[Any]]) -> NDArray[Any]:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
