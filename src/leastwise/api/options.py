"""The options that `fit`, `cross_validate`, `select` and the like share, declared once."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict, TypeVar

from leastwise.api.keywords import refuse_unknown
from leastwise.arrays import PerRow
from leastwise.fitting.plan import Request
from leastwise.losses import Loss
from leastwise.results import Settings
from leastwise.solvers import GD, SGD

if TYPE_CHECKING:
    from distributed import Client
P = ParamSpec("P")
T = TypeVar("T")


class ArrayOptions(TypedDict, total=False):
    """Each is a field of `Settings` or of `Request`, which has its default. `fit` explains them."""

    loss: str | Loss
    solver: str | GD | SGD
    weights: PerRow
    frequency: PerRow
    cov: str
    cluster: PerRow
    time: Any  # as `weights`, but where it makes folds it can only be a name
    lags: int | None
    alpha: float
    l1_ratio: float
    standardize: bool
    constraints: str | Sequence[str] | None
    class_weight: str | Mapping[Any, float] | None
    batch_rows: int | None
    seed: int
    client: Client | None


class Options(ArrayOptions, total=False):
    where: str | None
    strata: str | None
    fill: bool
    coding: str
    scale: str
    original_scale: bool
    reml: bool | None


_DEFAULTS = {
    one.name: one.default
    for one in (*fields(Settings), *fields(Request))
    if one.default is not MISSING
}


def takes(
    options: type, without: Sequence[str] = (), **defaults: Any
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Show the options in the function's signature, and explain a keyword that is not there."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        shared = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=(_DEFAULTS | defaults)[name]
            )
            for name in options.__annotations__
            if name not in without
        ]
        signature = signature.replace(parameters=[*own, *shared])

        @functools.wraps(function)
        def checked(*args: P.args, **kwargs: P.kwargs) -> T:
            refuse_unknown(function.__name__, kwargs, signature.parameters)
            return function(*args, **kwargs)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate
