"""`learn` as estimators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl
from scipy import sparse
from sklearn.utils.validation import (
    validate_data,
)

from leastwise.api.model import Model
from leastwise.api.selection import learn
from leastwise.arrays import Data
from leastwise.dataset.alignment import column_names
from leastwise.estimators.base import LinearEstimator
from leastwise.estimators.linear import Classifier, Regressor
from leastwise.losses import Loss


class _Learning(LinearEstimator):
    def __init__(
        self,
        *,
        formula: str | None = None,
        loss: str | Loss = "auto",
        curves: bool = True,
        pairs: int | str = "auto",
        monotone: Mapping[str, str] | None = None,
        class_weight: str | Mapping[Any, float] | None = None,
        batch_rows: int | None = None,
        seed: int = 0,
    ) -> None:
        self.formula = formula
        self.loss = loss
        self.curves = curves
        self.pairs = pairs
        self.monotone = monotone
        self.class_weight = class_weight
        self.batch_rows = batch_rows
        self.seed = seed

    @property
    def _takes_table(self) -> bool:
        return True

    def _model_of(self, formula: str, table: Data, options: dict[str, Any]) -> Model:
        return learn(formula, table, **options)

    def _can_continue(self, solvers: list[str]) -> bool:
        raise AttributeError("partial_fit cannot learn terms: that takes all the rows at once.")

    def _frame(self, x: Data, reset: bool) -> Any:
        """Where X has no names, its columns are x0, x1 and so on."""
        if not sparse.issparse(x) and column_names(x) is not None:
            x = super()._frame(x, reset)
            if hasattr(self, "feature_names_in_"):
                return x
        array = validate_data(
            self,
            x,
            reset=reset,
            dtype=float,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )
        return pl.DataFrame(array, self._names, orient="row")


class LearningRegressor(_Learning, Regressor):
    """`leastwise.learn` for numbers, with its arguments. X may have gaps and, in a frame, text.

    Attributes:
        model_: the `leastwise.Model`, with its test error, summary, pictures and exports.
    """


class LearningClassifier(_Learning, Classifier):
    """`leastwise.learn` for classes, with its arguments. X may have gaps and, in a frame, text.

    Attributes:
        classes_: the labels, sorted.
        model_: the `leastwise.Model`, with its test error, summary, pictures and exports.
    """
