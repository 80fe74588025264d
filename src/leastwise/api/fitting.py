"""`fit`, `fit_arrays` and `merge`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from leastwise.api.keywords import explains_keywords
from leastwise.api.model import Model, announced
from leastwise.dataset import Given, open_arrays
from leastwise.dataset.alignment import column_names
from leastwise.dataset.tables import learned
from leastwise.errors import UsageError
from leastwise.fitting.plan import Request
from leastwise.fitting.pooling import merged
from leastwise.fitting.route import fit_dataset
from leastwise.formula import parse
from leastwise.losses import Loss, named
from leastwise.results import Fit
from leastwise.solvers import GD, SGD
from leastwise.sources import as_source, revising_kinds


@explains_keywords
def fit(
    formula: str,
    data: Any,
    *,
    loss: str | Loss = "auto",
    solver: str | GD | SGD = "auto",
    weights: str | None = None,
    frequency: str | None = None,
    cov: str = "classical",
    cluster: str | Sequence[str] | None = None,
    time: str | None = None,
    lags: int | None = None,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    standardize: bool = True,
    batch_rows: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> Model:
    """Fit a linear model, such as `fit("log(price) ~ area + town", "sales.csv")`.

    It minimises  weighted mean loss + alpha (l1_ratio ‖b‖₁ + (1 − l1_ratio) ‖b‖² / 2).

    Args:
        formula: the response, `~`, and the terms.
        data: a path, glob or list of paths; a `scan`; a pandas or Polars frame; an Arrow stream;
            a dict of columns; or an iterator of frames. It is read in batches and never changed.
        loss: "squared", "huber", "quantile(0.9)"; "poisson", "negative_binomial", "gamma",
            "tweedie(1.5)"; "logistic", "probit", "cloglog", "exponential", "hinge", "multinomial";
            or a `Loss`. "auto" goes by the response: squared for numbers, else logistic.
        solver: "auto", "direct", "newton", "newton-cg", "proximal-newton", "interior-point",
            "lbfgs", "cg", "gd", "sgd", or a `GD` or `SGD` with settings.
        weights: the column of precision weights.
        frequency: the column that says how many rows each stands for.
        cov: "classical"; "hc0" to "hc3" for errors of unequal spread; "quasi"; "jackknife", with
            one `cluster`; or "newey-west" for errors that go together over time.
        cluster: the column that groups rows whose errors go together; a list clusters in several
            ways, and "a^b" by the combination of two columns.
        time: for "newey-west", the column of numbers or dates that orders the rows.
        lags: for "newey-west", over how many times errors go together.
        alpha: the strength of the penalty, which never applies to the intercept.
        l1_ratio: 0 for ridge, 1 for the lasso, in between for the elastic net.
        standardize: whether the penalty, and a given step, apply to columns scaled by their sd.
        batch_rows: rows to read at a time. An exact fit depends on it only through rounding.
        seed: for whatever is random.
        client: a Dask client, whose workers then read and summarise the data.
    """
    request, parsed = Request.of(locals()), parse(formula)
    source = as_source(data, rereadable=request.max_rows is None)

    def work() -> Fit:
        dataset = learned(request.tables([parsed], source)[0], endless=request.max_rows is not None)
        return fit_dataset(dataset, request)

    return announced(revising_kinds(source, work))


@explains_keywords
def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    loss: str | Loss = "auto",
    solver: str | GD | SGD = "auto",
    weights: Any = None,
    frequency: Any = None,
    cov: str = "classical",
    cluster: Any = None,
    time: Any = None,
    lags: int | None = None,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    standardize: bool = True,
    batch_rows: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> Model:
    """Like `fit`, for a dense or SciPy sparse `X` of rows × columns, named x0, x1, ...

    `weights`, `frequency`, `time` and `cluster` are arrays, the last with a column for each way
    of clustering. A row with a NaN is dropped and counted.
    If `X` is a frame, the columns of later frames are found by name. Rows pair by position.
    """
    given = Given.of(X, y, weights=weights, frequency=frequency, cluster=cluster, time=time)
    request = Request.of(locals(), **{role: role for role in given.roles})
    names = column_names(X)
    dataset = open_arrays(given, bool(intercept), loss=named(loss), names=names, **request.reading)
    return announced(fit_dataset(dataset, request))


def merge(models: Iterable[Model]) -> Model:
    """Pool least-squares fits of one formula to separate rows into the fit to all of them."""
    given = [] if isinstance(models, Model | str) else list(models)
    if not given or not all(isinstance(model, Model) for model in given):
        raise UsageError("merge takes a list of models.\nRead saved ones with `load` first.")
    return announced(merged([model._fit for model in given]))
