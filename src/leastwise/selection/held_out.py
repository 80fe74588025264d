"""How a chosen fit fares on held-out rows: its errors, those of a constant, and its residuals."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.errors import DataError
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.inference.mean_error import MeanError
from leastwise.links import Log
from leastwise.losses import Loss, Squared
from leastwise.losses.parametric import held_fixed
from leastwise.matrix import Batch
from leastwise.responses import Response
from leastwise.responses.retransformation import Retransformation
from leastwise.results import Fit
from leastwise.results.learning import Learning, spread
from leastwise.running.stream import Stream, merge, merge_all
from leastwise.selection.folds import Folds
from leastwise.selection.metrics import METRICS, Scorer
from leastwise.selection.refits import for_all_classes, has_one_class, held_out_batches
from leastwise.selection.study import Study, with_terms
from leastwise.selection.trial import Trial

_MOST_SAMPLED, _MOST_KEPT = 200_000, 999


def assessed(
    study: Study,
    fit: Fit,
    request: Request,
    left_out: Sequence[str],
    by_levels: Mapping[str, Folds],
) -> Learning:
    """`by_levels` are folds that hold out whole levels of each of some categories."""
    [data], loss = study.datasets, held_fixed(fit.loss)
    names = reported_metrics(request, fit.response, loss)
    request = replace(request, loss=loss, metric="loss", is_rough=True)
    scorers = [
        Scorer(name, fit.response, loss, fit.settings.undone(fit.design), tames=True)
        for name in names
    ]
    errors, residuals = None, None
    for fold in study.tested:
        with study.without(fold):
            training = study.training(data, fold).surveyed()
            bare = with_terms(training, [])
            held, held_bare = (held_out_batches(study, data, fold, one) for one in (training, bare))
            coef, constant = (_coef(one, data, request, loss) for one in (training, bare))
            found = [scorer(held, coef, loss, training.batches()) for scorer in scorers]
            found.append(scorers[0](held_bare, constant, loss, bare.batches()))
        errors = merge(errors, tuple(MeanError.of_fold(one.weight, one.total) for one in found))
        if fit.response.has_residuals:
            residuals = merge(residuals, held.sum(partial(_Residuals.of, loss, coef)))
    assert errors is not None
    main, *others, baseline = errors
    figures = (main.mean[0], np.nan_to_num(main.std_error[0]), baseline.mean[0])
    on_new_levels = {}
    for column, folds in by_levels.items():
        with contextlib.suppress(DataError):  # no model can be made without some of its levels
            error = _test_error(study.with_folds(folds), request, scorers[0])
            if error.units and math.isfinite(error.mean[0]):
                on_new_levels[column] = float(error.mean[0])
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
        () if residuals is None else residuals.ranked(),
        worst,
        None if worst is None else on_new_levels[worst],
    )


def _test_error(study: Study, request: Request, scorer: Scorer) -> MeanError:
    [data], loss = study.datasets, scorer.common
    errors = MeanError.of_fold(0.0, np.zeros(1))
    for fold in study.tested:
        training = study.training(data, fold).surveyed()
        held, coef = (
            held_out_batches(study, data, fold, training),
            _coef(training, data, request, loss),
        )
        found = scorer(held, coef, loss, training.batches())
        errors += MeanError.of_fold(found.weight, found.total[:1])
    return errors


def in_original_units(study: Study, trial: Trial, log: Log) -> Trial:
    """With the squared errors of y in place of those of its logarithm, which are all that
    cross-products hold. A pass serves every step at once."""
    [data], by_fold = study.datasets, []
    assert trial.errors is not None

    def errors(training: Stream[Batch], held: Stream[Batch], coefs: Floats) -> MeanError:
        units = Retransformation.of(log, training, coefs, Squared(), tames=True)
        return held.sum(partial(_squared_errors, units, coefs))

    for fold in study.tested:
        training = study.training(data, fold).surveyed()
        held = held_out_batches(study, data, fold, training)
        found = errors(training.kept_batches(), held, trial.coefs[fold])
        by_fold.append(MeanError.of_fold(found.weight, found.total))
    tested, rows = merge_all(by_fold), data.kept_batches()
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


def _coef(training: Dataset, data: Dataset, request: Request, loss: Loss) -> Floats:
    design = training.design
    coef = np.zeros((1, design.width + 1))
    if not has_one_class(design) and (design.width or design.intercept):
        settings = replace(request.settings.classical, original_scale=False)
        settings = settings if design.width else replace(settings, l1_ratio=0.0)
        own = request.loss if design.classes == data.design.classes else loss.name
        coef = fit_dataset(training, replace(request, settings=settings, loss=own)).coef
    return for_all_classes(np.nan_to_num(coef), design, data.design, loss)


@dataclass(frozen=True, eq=False)
class _Residuals:
    """A uniform sample, with the rows that each stands for."""

    table: Floats  # lots, residuals and counts

    @classmethod
    def of(cls, loss: Loss, coef: Floats, batch: Batch) -> _Residuals:
        scores, counts = loss.scores(batch, coef), batch.row_weights / batch.single().row_weights
        residuals = (batch.y - loss.mean(scores)) / spread(loss, scores)
        return cls(np.array([batch.lots(), np.nan_to_num(residuals), counts]))

    def __add__(self, other: _Residuals) -> _Residuals:
        both = np.hstack([self.table, other.table])
        return _Residuals(both[:, np.argsort(both[0], kind="stable")[:_MOST_SAMPLED]])

    def ranked(self) -> tuple[float, ...]:
        _, values, counts = self.table[:, np.argsort(self.table[1])]
        ends = np.cumsum(counts.round())
        kept = min(int(ends[-1]), _MOST_KEPT)
        ranks = np.round(np.arange(1, kept + 1) * (ends[-1] + 1) / (kept + 1))
        return tuple(values[np.searchsorted(ends, ranks)].tolist())
