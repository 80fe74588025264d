"""How a chosen fit fares on held-out rows: its errors, those of a constant, and its residuals."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import DataError
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.inference.mean_error import MeanError
from leastwise.links import Log
from leastwise.losses import Loss, Squared
from leastwise.losses.parametric import with_fixed_parameter
from leastwise.matrix import Batch
from leastwise.responses import Response
from leastwise.responses.metrics import METRICS
from leastwise.responses.retransformation import Retransformation
from leastwise.results import Fit
from leastwise.results.learning import Learning, relative_sd
from leastwise.running.stream import Stream, merge
from leastwise.running.threads import in_order
from leastwise.selection.folds import Folds
from leastwise.selection.metrics import LOSS, METRIC, Scorer
from leastwise.selection.refits import Split, sum_over_folds
from leastwise.selection.study import Study
from leastwise.selection.trial import Trial

_MOST_SAMPLED, _MOST_KEPT = 200_000, 999
_FEWEST_FOLDS = 3  # whose spread tells a standard error; of fewer, the rows' does


# Fits the training rows of a split. Gives it back in the columns of that fit, and its coefficients.
Refit: TypeAlias = Callable[[Split], tuple[Split, Floats]]


@dataclass(frozen=True, eq=False)
class HeldOutErrors:
    main: MeanError  # by the metric of `test_error`, as from a `Scorer`
    others: tuple[MeanError, ...]  # by each further metric
    residuals: _Residuals | None  # if the response has any

    def __add__(self, other: HeldOutErrors) -> HeldOutErrors:
        return HeldOutErrors(
            self.main + other.main,
            merge(self.others, other.others),
            merge(self.residuals, other.residuals),
        )


@dataclass(frozen=True, eq=False)
class Assessment:
    request: Request  # for rough fits to the training rows
    scorers: list[Scorer]  # the one for `test_error` first

    @classmethod
    def of(cls, request: Request, response: Response, loss: Loss, log: Log | None) -> Assessment:
        loss = with_fixed_parameter(loss)
        names = reported_metrics(request, response, loss)
        scorers = [Scorer(name, response, loss, log, caps_residuals=True) for name in names]
        return cls(replace(request, loss=loss, metric="loss", is_rough=True), scorers)

    def refit(self, split: Split) -> tuple[Split, Floats]:
        """Of the formula as it stands, under the penalty of the request."""
        design, request, loss = split.training.design, self.request, self.scorers[0].common
        if split.has_one_class or not (design.width or design.intercept):
            return split, split.zero_coef(loss)
        settings = replace(request.settings.classical, original_scale=False)
        settings = settings if design.width else replace(settings, l1_ratio=0.0, alpha=1.0)
        has_every_class = design.response.labels == split.whole.design.response.labels
        request = replace(request, settings=settings, loss=loss if has_every_class else loss.name)
        fit = fit_dataset(split.training, request)
        return split.with_effects_of(fit), np.nan_to_num(fit.coef)

    def test(self, study: Study, split: Split, coef: Floats) -> HeldOutErrors:
        loss, residuals = self.scorers[0].common, None
        if self.scorers[0].response.has_residuals:
            residuals = split.held_out.sum(partial(_Residuals.of, loss, coef))
        found = [split.errors(scorer, coef, loss) for scorer in self.scorers]
        if len(study.tested) >= _FEWEST_FOLDS or study.only is None:
            found = [MeanError.of_fold(one.weight, one.total) for one in found]
        return HeldOutErrors(found[0], tuple(found[1:]), residuals)

    def test_constant(self, study: Study, split: Split) -> MeanError:
        return self._main_only.test(study, *self.refit(split.without_terms())).main

    @property
    def _main_only(self) -> Assessment:
        return replace(self, scorers=self.scorers[:1])

    def learning(self, study: Study, tested: HeldOutErrors, constant: MeanError) -> Learning:
        main, residuals = tested.main, tested.residuals
        figures = (main.mean[METRIC], main.std_error[METRIC], constant.mean[METRIC])
        return Learning(
            study.description,
            self.scorers[0].metric,
            tuple(float(np.nan_to_num(one)) for one in figures),
            {
                scorer.metric: float(one.mean[METRIC])
                for scorer, one in zip(self.scorers[1:], tested.others, strict=True)
                if one.units and math.isfinite(one.mean[METRIC])
            },
            (),
            () if residuals is None else residuals.quantiles(),
        )

    def with_new_levels(
        self, learning: Learning, studies: Mapping[str, Study], refit: Refit
    ) -> Learning:
        """Each of the `studies` holds out whole levels of a category."""

        def test_on(study: Study) -> HeldOutErrors | None:
            def of(split: Split) -> HeldOutErrors:
                return self._main_only.test(study, *refit(split))

            with contextlib.suppress(DataError):  # no model can be made without some of its levels
                return sum_over_folds(study, study.datasets[0], of)
            return None

        errors, residuals = {}, {}
        for column, found in zip(studies, in_order(test_on, studies.values()), strict=True):
            if found and found.main.units and math.isfinite(error := found.main.mean[METRIC]):
                errors[column] = float(error)
                if found.residuals is not None:
                    residuals[column] = found.residuals.quantiles()
        if not errors:
            return learning
        sign = METRICS[learning.metric].sign
        worst = max(errors, key=lambda column: sign * errors[column])
        return replace(
            learning, many_levels=worst, new_levels=errors[worst], residuals_of_new_levels=residuals
        )


def studies_by_levels(study: Study, by_levels: Mapping[str, Folds]) -> dict[str, Study]:
    found = {}
    for column, folds in by_levels.items():
        with contextlib.suppress(DataError):
            found[column] = study.with_folds(folds)
    return {column: own for column, own in found.items() if own.tested}


def assess_fit(
    study: Study, fit: Fit, request: Request, by_levels: Mapping[str, Folds]
) -> Learning:
    """`by_levels` are folds that hold out whole levels of each of some categories."""
    assessment = Assessment.of(
        request, fit.response, fit.loss, fit.settings.log_to_undo(fit.design)
    )

    def beside_constant(split: Split) -> tuple[HeldOutErrors, MeanError]:
        return assessment.test(study, *assessment.refit(split)), assessment.test_constant(
            study, split
        )

    learning = assessment.learning(
        study, *sum_over_folds(study, study.datasets[0], beside_constant)
    )
    return assessment.with_new_levels(
        learning, studies_by_levels(study, by_levels), assessment.refit
    )


def in_original_units(study: Study, trial: Trial, log: Log) -> Trial:
    """With the squared errors of y in place of those of its logarithm, which are all that
    cross-products hold. A pass serves every step at once."""
    [data] = study.datasets
    assert trial.errors is not None

    def errors(training: Stream[Batch], held: Stream[Batch], coefs: Floats) -> MeanError:
        units = Retransformation.of(log, training, coefs, Squared(), caps_residuals=True)
        return held.sum(partial(_squared_errors, units, coefs))

    def errors_on(split: Split) -> MeanError:
        found = errors(split.training.kept_batches(), split.held_out, trial.coefs[split.fold])
        return MeanError.of_fold(found.weight, found.total)

    tested, rows = sum_over_folds(study, data, errors_on), data.kept_batches()
    both = replace(
        trial.errors,
        total=np.column_stack([tested.total, trial.errors.total[:, LOSS]]),
        squares=np.column_stack([tested.squares, trial.errors.squares[:, LOSS]]),
    )
    trained = zip(trial.steps, errors(rows, rows, trial.coefs[None]).mean.tolist(), strict=True)
    return replace(trial, errors=both, steps=[replace(it, train_error=one) for it, one in trained])


def _squared_errors(units: Retransformation, coefs: Floats, batch: Batch) -> MeanError:
    with np.errstate(over="ignore"):
        errors = (units.value(batch.y)[:, None] - units.mean(batch.scores(coefs))) ** 2
    return MeanError.of_rows(errors, batch)


def reported_metrics(request: Request, response: Response, loss: Loss) -> list[str]:
    """The one that is easiest to read comes first, unless the user named one."""
    asked = [] if request.metric in (None, "loss") else [str(request.metric)]
    return [
        name
        for name in dict.fromkeys(asked + response.usual_metrics(loss))
        if name in response.metrics(loss)
    ]


@dataclass(frozen=True, eq=False)
class _Residuals:
    """A uniform sample, with the rows that each stands for."""

    sample: Floats  # lots, residuals and counts

    @classmethod
    def of(cls, loss: Loss, coef: Floats, batch: Batch) -> _Residuals:
        scores = loss.scores(batch, coef)
        counts = batch.row_weights / batch.without_frequency().row_weights
        residuals = (batch.y - loss.mean(scores)) / relative_sd(loss, scores)
        return cls(np.array([batch.uniforms(), np.nan_to_num(residuals), counts]))

    def __add__(self, other: _Residuals) -> _Residuals:
        both = np.hstack([self.sample, other.sample])
        return _Residuals(both[:, np.argsort(both[0], kind="stable")[:_MOST_SAMPLED]])

    def quantiles(self) -> tuple[float, ...]:
        _, values, counts = self.sample[:, np.argsort(self.sample[1])]
        ends = np.cumsum(counts.round())
        kept = min(int(ends[-1]), _MOST_KEPT)
        ranks = np.round(np.arange(1, kept + 1) * (ends[-1] + 1) / (kept + 1))
        return tuple(values[np.searchsorted(ends, ranks)].tolist())
