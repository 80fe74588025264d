"""How a chosen fit fares on held-out rows: its errors, those of a constant, and its residuals."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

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
from leastwise.running.stream import Stream
from leastwise.selection.folds import Folds
from leastwise.selection.metrics import Scorer
from leastwise.selection.refits import (
    Split,
    sum_over_folds,
)
from leastwise.selection.study import Study
from leastwise.selection.trial import Trial

_MOST_SAMPLED, _MOST_KEPT = 200_000, 999


def assess_fit(
    study: Study,
    fit: Fit,
    request: Request,
    left_out: Sequence[str],
    by_levels: Mapping[str, Folds],
) -> Learning:
    """`by_levels` are folds that hold out whole levels of each of some categories."""
    [data], loss = study.datasets, with_fixed_parameter(fit.loss)
    names = reported_metrics(request, fit.response, loss)
    request = replace(request, loss=loss, metric="loss", is_rough=True)
    scorers = [
        Scorer(name, fit.response, loss, fit.settings.log_to_undo(fit.design), caps_residuals=True)
        for name in names
    ]

    def tested(split: Split, scorers: list[Scorer]) -> _Tested:
        (split, coef), residuals = _fitted(split, request, loss), None
        if fit.response.has_residuals:
            residuals = split.held_out.sum(partial(_Residuals.of, loss, coef))
        found = [split.errors(scorer, coef, loss) for scorer in scorers]
        return tuple(MeanError.of_fold(one.weight, one.total) for one in found), residuals

    def beside_constant(split: Split) -> tuple[_Tested, MeanError]:
        bare, coef = _fitted(split.without_terms(), request, loss)
        found = bare.errors(scorers[0], coef, loss)
        return tested(split, scorers), MeanError.of_fold(found.weight, found.total)

    ((main, *others), residuals), baseline = sum_over_folds(study, data, beside_constant)
    figures = (main.mean[0], np.nan_to_num(main.std_error[0]), baseline.mean[0])
    on_new_levels, their_residuals = {}, {}
    for column, folds in by_levels.items():
        with contextlib.suppress(DataError):  # no model can be made without some of its levels
            if not (own := study.with_folds(folds)).tested:
                continue
            (error,), rest = sum_over_folds(
                own, own.datasets[0], partial(tested, scorers=scorers[:1])
            )
            if error.units and math.isfinite(error.mean[0]):
                on_new_levels[column] = float(error.mean[0])
                if rest is not None:
                    their_residuals[column] = rest.quantiles()
    sign = METRICS[names[0]].sign
    worst = max(on_new_levels, key=lambda column: sign * on_new_levels[column], default=None)
    return Learning(
        study.folds.description(len(study.tested)),
        names[0],
        tuple(float(np.nan_to_num(one)) for one in figures),
        {
            name: float(one.mean[0])
            for name, one in zip(names[1:], others, strict=True)
            if one.units and math.isfinite(one.mean[0])
        },
        tuple(left_out),
        () if residuals is None else residuals.quantiles(),
        worst,
        None if worst is None else on_new_levels[worst],
        their_residuals,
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
        total=np.column_stack([tested.total, trial.errors.total[:, 1]]),
        squares=np.column_stack([tested.squares, trial.errors.squares[:, 1]]),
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


def _fitted(split: Split, request: Request, loss: Loss) -> tuple[Split, Floats]:
    design = split.training.design
    if split.has_one_class or not (design.width or design.intercept):
        return split, split.zero_coef(loss)
    settings = replace(request.settings.classical, original_scale=False)
    settings = settings if design.width else replace(settings, l1_ratio=0.0)
    has_every_class = design.response.labels == split.whole.design.response.labels
    request = replace(request, settings=settings, loss=loss if has_every_class else loss.name)
    fit = fit_dataset(split.training, request)
    return split.with_effects_of(fit), np.nan_to_num(fit.coef)


@dataclass(frozen=True, eq=False)
class _Residuals:
    """A uniform sample, with the rows that each stands for."""

    sample: Floats  # lots, residuals and counts

    @classmethod
    def of(cls, loss: Loss, coef: Floats, batch: Batch) -> _Residuals:
        scores, counts = (
            loss.scores(batch, coef),
            batch.row_weights / batch.without_frequency().row_weights,
        )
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


_Tested = tuple[tuple[MeanError, ...], _Residuals | None]  # an error for each metric
