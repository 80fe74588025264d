"""`cross_validate`, `select` and `learn`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from leastwise.api.model import Model, model_with_warnings
from leastwise.api.options import Options, takes
from leastwise.arrays import Data
from leastwise.errors import announce
from leastwise.fitting.plan import Request
from leastwise.inference.spellings import cov_named
from leastwise.report.ranking import ranking
from leastwise.selection.choice import SELECTION_CAVEAT, select_fit
from leastwise.selection.comparison import TestErrors
from leastwise.selection.scheme import Scheme
from leastwise.selection.strategy import Strategy
from leastwise.selection.validation import compare_formulas


class Comparison(TestErrors):
    """The result of `cross_validate`."""

    def summary(self) -> str:
        """The ranking, in 80 columns."""
        return ranking(self)

    __repr__ = summary


def _for_the_fit(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """Here `time` makes the folds. Only Newey–West errors have a use for it too."""
    return options if cov_named(options.get("cov")) == "newey-west" else {**options, "time": None}


@takes(Options, without=["strata"])
def cross_validate(
    formulas: str | Iterable[str],
    data: Data,
    *,
    folds: int | str | None = None,
    fold_column: str | None = None,
    metric: str | None = None,
    holdout: float | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Estimate the test error of one formula, or of several on the same rows and folds.

    The score is the mean of the metric over all held-out rows; with `weights`, the weighted
    mean. Print the result for a ranking.

    Args:
        formulas: one, or a list with the same response.
        data: as for `fit`.
        folds: how many (10 by default), or "loo" to leave out one row at a time.
        fold_column: hold out the rows of each of its values in turn. With `folds` too, its values
            are dealt whole into that many folds.
        time: make forward folds. This column's distinct values are cut into `folds` + 1 runs, and
            each run but the first is predicted from all before it.
        holdout: instead of folds, test once on this share of the rows; with `time`, on the last.
        metric: "mse", "mae", "deviance", "loss", "error", "log_loss", "brier", "auc" or
            "concordance". By default
            "mse" for least squares, and "loss" for classes, counts, amounts and so on.
        seed: for dealing the rows.

    The other arguments are those of `fit`. With `cluster`, each cluster lies whole in one fold.
    """
    request = Request.of(_for_the_fit(options), metric=metric)
    scheme = Scheme(folds, fold_column, holdout, request.settings.seed, options.get("time"))
    result = compare_formulas(formulas, data, request, scheme)
    announce(result.caveats)
    return Comparison(**vars(result))


@takes(Options, l1_ratio=None)
def select(
    formula: str,
    data: Data,
    *,
    method: str,
    criterion: str = "cv",
    rule: str = "min",
    size: int | None = None,
    alphas: Sequence[float] | None = None,
    folds: int | str | None = None,
    fold_column: str | None = None,
    metric: str | None = None,
    **options: Unpack[Options],
) -> Model:
    """Choose terms, a penalty or a number of components. `model.path` lists the candidates.

    Args:
        formula: with every term that may be used.
        data: as for `fit`.
        method: "best", "forward" or "backward" for subsets of the terms; "ridge", "lasso" or
            "enet" for a penalty; "pcr" for principal components; "pls" for partial least squares.
        criterion: "cv", which repeats the whole search without each fold; "aic"; or "bic".
        rule: "min" for the least score, or "1se" for the simplest within a standard error of it.
        size: take this many terms, components or non-zero coefficients instead of choosing.
        alphas: the penalties to try, in place of a path that suits the data. `alpha` stays 0.
        folds, fold_column, time, metric: as for `cross_validate`.
        l1_ratio: for "enet", where it is 0.5 unless given.

    The other arguments are those of `fit`. `solver` and the covariance serve the final fit only.
    """
    request = Request.of(_for_the_fit(options), metric=metric, l1_ratio=0.0)
    strategy = Strategy.of(method, criterion, rule, size, alphas)
    settings = strategy.fit_settings(request.settings, options.get("l1_ratio"))
    scheme = Scheme(folds, fold_column, None, settings.seed, options.get("time"))
    fit = select_fit(formula, data, replace(request, settings=settings), strategy, scheme)
    announce(fit.warnings)
    # Every such fit has this fault, so it is kept with the model but interrupts nobody.
    caveats = () if fit.covariance is None else (SELECTION_CAVEAT,)
    return Model(replace(fit, warnings=(*fit.warnings, *caveats)))


_LEARN_DEFAULTS = {"coding": "full", "scale": "numbers"}
_NOT_LEARNED = (
    "solver",
    "alpha",
    "constraints",
    "fill",
    "standardize",
    "cov",
    "cluster",
    "strata",
    "lags",
)


@takes(Options, without=_NOT_LEARNED, original_scale=None, l1_ratio=None, **_LEARN_DEFAULTS)
def learn(
    formula: str,
    data: Data,
    *,
    curves: bool = True,
    pairs: int | str = "auto",
    monotone: Mapping[str, str] | None = None,
    folds: int | None = None,
    fold_column: str | None = None,
    metric: str | None = None,
    **options: Unpack[Options],
) -> Model:
    """The model that predicts best, with nothing to set.

    It fills gaps, pools rare levels and leaves out IDs. It gives a curve to each number that needs
    one, finds the pairs of inputs that matter, and shrinks each term by as much as the rows ask.
    Where those gain nothing, it is an elastic net. After log(y) or log1p(y), it predicts y itself.

    Args:
        formula, data: as for `fit`.
        curves: False keeps every number straight.
        pairs: the most pairs of inputs to have; 0 for none.
        monotone: the inputs in which predictions may move only one way, as in
            {"debt": "increasing"}.
        folds: how many: 5 by default, or with `fold_column` one for each of its values.
        time: make forward folds over this column, as for `cross_validate`.
        metric: by which to choose. By default it is the loss.
        l1_ratio: for an elastic net of this ratio alone, with no curves or pairs.

    The other arguments are those of `fit`.
    """
    from leastwise.selection.learning.driver import learn_fit
    from leastwise.selection.learning.options import TermOptions

    given = {name: value for name, value in options.items() if value is not None}
    request = Request.of(
        _LEARN_DEFAULTS | given, fill=True, alpha=1.0, time=None, metric=metric or "loss"
    )
    seed, time = request.settings.seed, options.get("time")
    scheme = Scheme(folds, fold_column, None, seed, time, usual_count=5)
    term_options = TermOptions.of(curves, pairs, monotone)
    return model_with_warnings(learn_fit(formula, data, request, scheme, given, term_options))
