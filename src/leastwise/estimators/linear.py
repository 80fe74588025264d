"""`fit_arrays` and `fit` as estimators."""

from __future__ import annotations

import contextlib
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
)

from leastwise.arrays import Data, Floats, PerRow
from leastwise.dataset.array_values import class_codes
from leastwise.errors import LeastwiseError, UsageError, listed
from leastwise.estimators.base import LinearEstimator, Sample
from leastwise.losses import get_loss
from leastwise.penalty import Penalty
from leastwise.responses.base import Label
from leastwise.solvers.table import choose


def _gives_probabilities(estimator: LinearEstimator) -> bool:
    try:
        return get_loss(estimator.loss, 2).gives_probabilities
    except LeastwiseError:  # `fit` will say what is wrong
        return True


class Regressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """A linear model of numbers. The arguments are those of `leastwise.fit_arrays`.

    With `formula`, such as "log(area) + town", X is a frame that may hold text, and `fill` applies.

    Attributes:
        coef_: one slope for each column of X; 0 where a column was dropped or is not used.
        intercept_: a number.
        model_: the `leastwise.Model`, with its standard errors, summary and warnings.
    """

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, cluster: PerRow = None) -> Self:
        """`cluster` labels the rows whose errors go together."""
        return self._fit_all(self._numbers(X, y, sample_weight, True), None, cluster)

    @available_if(lambda self: self._can_continue(["auto", "sgd", "direct"]))  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: PerRow, sample_weight: PerRow = None) -> Self:
        """Add rows: exactly for direct least squares, and otherwise by SGD."""
        is_first = not self.__sklearn_is_fitted__()
        rows = self._numbers(X, y, sample_weight, is_first)
        if not is_first:
            return self._fit_more(rows)
        loss, is_sparse = get_loss(self.loss, None), not isinstance(rows[0], np.ndarray)
        solver = choose(
            self.solver, loss, self.n_features_in_, is_sparse, Penalty(ridge=self.alpha)
        )
        return self._fit(rows, solver) if solver == "direct" else self._start_sgd(rows)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(LeastwiseError):
            tags.target_tags.positive_only = not get_loss(self.loss, None).admits(-np.ones(1)).all()
        return tags

    def predict(self, X: Data) -> Floats:
        scores = self._scores(X)
        return self.model_._fit.loss.mean(scores)

    @property
    def coef_(self) -> Floats:
        return self._by_column(self._coefficients()[:1, 1:]).ravel()

    @property
    def intercept_(self) -> float:
        return float(self._coefficients()[0, 0])

    def _numbers(self, x: Data, y: PerRow, weights: PerRow, reset: bool) -> Sample:
        x, y, weights = self._rows(x, y, weights, reset)
        return x, check_array(y, ensure_2d=False, dtype=float, input_name="y"), weights


class Classifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """A linear model of classes. The arguments are those of `leastwise.fit_arrays`.

    With `formula`, such as "log(area) + town", X is a frame that may hold text, and `fill` applies.

    Attributes:
        classes_: the labels, sorted.
        coef_: 1 × columns for two classes. For more, classes × columns; if ordinal, 1 × columns.
        intercept_: one for each row of `coef_`; if ordinal, minus each cut-point.
        model_: the `leastwise.Model`, with its standard errors, summary and warnings.
    """

    def fit(self, X: Data, y: PerRow, sample_weight: PerRow = None, cluster: PerRow = None) -> Self:
        """`cluster` labels the rows whose errors go together."""
        x, y, weights = self._labels(X, y, sample_weight, True)
        if weights is not None:  # rows of weight 0 are as good as absent, and so are their labels
            y = np.where(weights == 0, y[weights.argmax()], y)
        self.classes_ = np.unique(y)
        return self._fit_all((x, y, weights), self._class_list(), cluster)

    @available_if(lambda self: self._can_continue(["auto", "sgd"]))  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Data, y: PerRow, classes: ArrayLike | None = None, sample_weight: PerRow = None
    ) -> Self:
        """Add rows by SGD. The first call must name all the `classes`; no batch need have all."""
        is_first = not self.__sklearn_is_fitted__()
        rows = self._labels(X, y, sample_weight, is_first)
        if is_first:
            if classes is None:
                raise UsageError("the first call of partial_fit needs classes=.\nList them all.")
            self.classes_ = np.unique(classes)
            return self._start_sgd(rows, self._class_list())
        if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise UsageError(
                f"classes must stay {listed(self.classes_)}, as they were at first.\n"
                "To change them, start again with a clone."
            )
        return self._fit_more(rows)

    def predict(self, X: Data) -> NDArray[Any]:
        scores = self._scores(X)
        places = self.model_._fit.loss.likeliest(scores)
        labels: NDArray[Any] = self.classes_[places]
        return labels

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Data) -> Floats:
        found = self._scores(X)
        return self.model_._fit.loss.probabilities(found)

    @available_if(_gives_probabilities)  # type: ignore[untyped-decorator]
    def predict_log_proba(self, X: Data) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(self.predict_proba(X)))

    def decision_function(self, X: Data) -> Floats:
        """For two classes, a score that is above 0 for the later; for more, rows × classes."""
        found, loss = self._scores(X), self.model_._fit.loss
        if len(self.classes_) == 2:
            return loss.binary_score(found) - loss.even_score
        if self._is_ordinal:
            return self.predict_log_proba(X)  # type: ignore[no-any-return]
        return self._for_every_class(found.T).T

    @property
    def coef_(self) -> Floats:
        slopes = self._by_class()[:, 1:]
        return self._by_column(slopes[:1] if self._is_ordinal else slopes)

    @property
    def intercept_(self) -> Floats:
        intercepts = self._by_class()[:, 0]
        return -intercepts[1:] if self._is_ordinal else intercepts

    @property
    def _is_ordinal(self) -> bool:
        return self.model_._fit.loss.has_named_scores

    def _by_class(self) -> Floats:
        coef = self._coefficients()
        return coef if len(coef) == 1 else self._for_every_class(coef)

    def _for_every_class(self, rows: Floats) -> Floats:
        """The first class has zeros, unless a penalty has given it coefficients too."""
        return rows if len(rows) == len(self.classes_) else np.insert(rows, 0, 0.0, axis=0)

    def _labels(self, x: Data, y: PerRow, weights: PerRow, reset: bool) -> Sample:
        rows = self._rows(x, y, weights, reset)
        check_classification_targets(rows[1])
        return rows

    def _class_list(self) -> list[Label]:
        return class_codes(self.classes_)[1]
