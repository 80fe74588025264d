"""`fit` and `fit_arrays`."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from leastwise.cluster import runner_for
from leastwise.dataset import open_arrays, open_table
from leastwise.errors import UsageError, announce
from leastwise.fitting.route import Request, fit_dataset
from leastwise.formula import parse
from leastwise.losses import Loss
from leastwise.model import Fit, Model, Settings
from leastwise.solvers import GD, SGD
from leastwise.sources import as_source, settled


def fit(
    formula: str,
    data: Any,
    *,
    loss: str | Loss = "auto",
    solver: str | GD | SGD = "auto",
    weights: str | None = None,
    cov: str = "classical",
    cluster: str | None = None,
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
        loss: "squared", "logistic", "exponential", "multinomial" or a `Loss`. "auto" goes by the
            response: squared for numbers, and otherwise by the number of classes.
        solver: "auto", "direct", "newton", "newton-cg", "proximal-newton", "lbfgs", "cg", "gd",
            "sgd", or a `GD` or `SGD` with settings.
        weights: the column of precision weights.
        cov: "classical", or "hc0" to "hc3" for errors of unequal spread.
        cluster: the column that groups rows whose errors go together.
        alpha: the strength of the penalty, which never applies to the intercept.
        l1_ratio: 0 for ridge, 1 for the lasso, in between for the elastic net.
        standardize: whether the penalty, and a given step, apply to columns scaled by their sd.
        batch_rows: rows to read at a time. An exact fit depends on it only through rounding.
        seed: for whatever is random.
        client: a Dask client, whose workers then read and summarise the data.
    """
    settings = Settings(weights, cov, cluster, alpha, l1_ratio, standardize, seed)
    request, parsed = Request(settings, loss, solver), parse(formula)
    source = as_source(data, rereadable=request.max_rows is None)

    def work() -> Fit:
        dataset = open_table(
            parsed,
            source,
            weights=weights,
            cluster=cluster,
            classes=request.needs_classes,
            batch_rows=checked_batch_rows(batch_rows),
            runner=runner_for(client),
            endless=request.max_rows is not None,
        )
        return fit_dataset(dataset, request)

    return published(settled(source, work))


def fit_arrays(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    loss: str | Loss = "auto",
    solver: str | GD | SGD = "auto",
    weights: Any = None,
    cov: str = "classical",
    cluster: Any = None,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
    standardize: bool = True,
    batch_rows: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> Model:
    """Like `fit`, for a dense or SciPy sparse `X` of rows × columns, named x0, x1, ...

    `weights` and `cluster` are arrays too. A row with a NaN is dropped and counted.
    """
    names = (None if weights is None else "weights", None if cluster is None else "cluster")
    settings = Settings(names[0], cov, names[1], alpha, l1_ratio, standardize, seed)
    request = Request(settings, loss, solver)
    dataset = open_arrays(
        X,
        y,
        intercept=bool(intercept),
        weights=weights,
        cluster=cluster,
        classes=request.needs_classes,
        batch_rows=checked_batch_rows(batch_rows),
        runner=runner_for(client),
    )
    return published(fit_dataset(dataset, request))


def published(result: Fit) -> Model:
    announce(result.warnings)
    return Model(result)


def checked_batch_rows(batch_rows: Any) -> int | None:
    if batch_rows is None:
        return None
    if not isinstance(batch_rows, Integral) or batch_rows < 1:
        raise UsageError(f"batch_rows must be a whole number, 1 or more, not {batch_rows!r}.")
    return int(batch_rows)
