"""The calls that give a model: `fit`, `fit_arrays`, `merge` and `load`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, overload

from leastwise.api.model import Model, model_with_warnings
from leastwise.api.options import ArrayOptions, Options, takes
from leastwise.arrays import Data, PerRow
from leastwise.dataset import Given, open_arrays
from leastwise.dataset.alignment import column_names
from leastwise.dataset.tables import train_design
from leastwise.errors import UsageError, announce, option
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.losses import Loss, named_loss
from leastwise.results import Fit
from leastwise.results.settings import ROLES
from leastwise.sources import as_source, revising_kinds

if TYPE_CHECKING:
    from leastwise.api.groups import Groups
    from leastwise.api.responses import Responses


@overload
def fit(formula: str, data: Data, *, by: None = None, **options: Unpack[Options]) -> Model: ...
@overload
def fit(
    formula: str, data: Data, *, by: str | Sequence[str], **options: Unpack[Options]
) -> Groups: ...
@takes(Options)
def fit(
    formula: str, data: Data, *, by: str | Sequence[str] | None = None, **options: Unpack[Options]
) -> Model | Groups | Responses:
    """Fit a linear model, such as `fit("log(price) ~ area + town", "sales.csv")`.

    It minimises  weighted mean loss + alpha (l1_ratio ‖b‖₁ + (1 − l1_ratio) ‖b‖² / 2).

    Args:
        formula: the response, `~`, and the terms. c(y1, y2) ~ x gives `Responses`.
        data: a path, glob or list of paths; a `scan`; a pandas or Polars frame; an Arrow stream;
            a dict of columns; or an iterator of frames. It is read in batches and never changed.
        by: a column, or a list of them. Each of its levels gets a model, and all come as `Groups`.
        where: a condition such as "age >= 18", written as inside I(). Other rows are left out.
        loss: "squared", "huber", "quantile(0.9)"; "poisson", "negative_binomial", "gamma",
            "tweedie(1.5)"; "logistic", "probit", "cloglog", "exponential", "hinge", "multinomial";
            "ordinal", "ordinal_probit"; "tobit", "weibull", "lognormal", "cox";
            "conditional_logit"; "zero_inflated_poisson", "zero_inflated_negative_binomial",
            "hurdle_poisson", "hurdle_negative_binomial"; or a `Loss`.
            "auto" goes by the response.
        solver: "auto", "direct", "newton", "newton-cg", "proximal-newton", "interior-point",
            "lbfgs", "cg", "gd", "sgd", or a `GD` or `SGD` with settings.
        weights: the column of precision weights. Like `frequency` and `time`, it may be an
            expression, such as "1 / income".
        frequency: the column that says how many rows each stands for.
        cov: "classical"; "hc0" to "hc3" for errors of unequal spread; "quasi"; "jackknife", with
            one `cluster`; or "newey-west" for errors that go together over time. "auto" is
            "classical", but "hc1" where the rows cannot be draws of the likelihood.
        cluster: the column that groups rows whose errors go together; a list clusters in several
            ways, and "a^b" by the combination of two columns.
        strata: the column of a sample's strata, for the errors of a survey. `cluster` is then its
            first stage, whose labels may start again in each stratum.
        time: for "newey-west", the column of numbers or dates that orders the rows.
        lags: for "newey-west", over how many times errors go together.
        alpha: the strength of the penalty, which never applies to the intercept.
        l1_ratio: 0 for ridge, 1 for the lasso, in between for the elastic net.
        standardize: whether the penalty, and a given step, apply to columns scaled by their sd.
        constraints: linear ones on the coefficients, in the data's units, such as
            "price <= 0, a + b = 1". A `.` stands for each slope.
        class_weight: "balanced", or a dict from classes to the weights of their rows.
        fill: lose no row to a gap in an input, or to a level that the fit never saw.
        coding: "full" gives every level and class a coefficient, and needs a penalty.
        scale: "numbers" leaves the columns of categories, words and hashes unstandardised.
        original_scale: after a logarithm of y, predict and score in the units of y.
        reml: False chooses the variances of random effects, and the smoothness of curves, by
            maximum likelihood. That is the default for random effects under other losses.
        batch_rows: rows to read at a time. An exact fit depends on it only through rounding.
        seed: for whatever is random.
        client: a Dask client, whose workers then read and summarise the data.
    """
    request = Request.of(options)
    if each := request.formula_for_each_response(formula):
        if by is not None:
            raise UsageError(
                "by does not combine with several responses.\n"
                f"Fit one response at a time, or one group at a time with {option('where')}."
            )
        return _fit_responses(formula, each, data, request)
    parsed = request.parse(formula)
    source = as_source(data, rereadable=request.max_rows is None)

    if by is not None:
        from leastwise.api.groups import Groups
        from leastwise.fitting.groups import fit_groups

        grouped = revising_kinds(source, partial(fit_groups, parsed, source, by, request))
        announce(grouped.warnings)
        return Groups(grouped)

    def work() -> Fit:
        dataset = train_design(
            request.datasets([parsed], source)[0], endless=request.max_rows is not None
        )
        return fit_dataset(dataset, request)

    return model_with_warnings(revising_kinds(source, work))


def _fit_responses(formula: str, each: list[str], data: Data, request: Request) -> Responses:
    from leastwise.api.responses import Responses
    from leastwise.fitting.responses import fit_responses

    source = as_source(data)
    found = revising_kinds(source, partial(fit_responses, formula, each, source, request))
    announce(found.warnings)
    return Responses(found)


@takes(ArrayOptions)
def fit_arrays(
    X: Data, y: PerRow, *, intercept: bool = True, **options: Unpack[ArrayOptions]
) -> Model:
    """Like `fit`, for a dense or SciPy sparse `X` of rows × columns, named x0, x1, ...

    `weights`, `frequency`, `time` and `cluster` are arrays, the last with a column for each way
    of clustering. A row with a NaN is dropped and counted.
    If `X` is a frame, the columns of later frames are found by name. Rows pair by position.
    """
    given = Given.of(X, y, **{role: options.get(role) for role in ROLES})
    request = Request.of(options, **{role: role for role in given.roles})
    loss, names = named_loss(request.loss), column_names(X)
    dataset = open_arrays(given, bool(intercept), loss=loss, names=names, **request.reading)
    return model_with_warnings(fit_dataset(dataset, request))


def merge(models: Iterable[Model]) -> Model:
    """Pool least-squares fits of one formula to separate rows into the fit to all of them."""
    from leastwise.fitting.pooling import merge_fits

    given = [] if isinstance(models, Model | str) else list(models)
    if not given or not all(isinstance(model, Model) for model in given):
        raise UsageError("merge takes a list of models.\nRead saved ones with `load` first.")
    return model_with_warnings(merge_fits([model._fit for model in given]))


def load(path: str | os.PathLike[str], *, loss: Loss | type[Loss] | None = None) -> Any:
    """Read a saved `Model`, `Groups` or `Responses`. Nothing in the file is executed.

    `loss` is for a model of your own loss, if its class cannot be found or made again.
    """
    from leastwise.api.groups import Groups
    from leastwise.results import file
    from leastwise.results.responses import ResponseFits

    found = file.load(path, loss)
    if isinstance(found, ResponseFits):
        from leastwise.api.responses import Responses

        return Responses(found)
    return Model(found) if isinstance(found, Fit) else Groups(found)
