"""`fit_arrays`, `fit` and `learn` as scikit-learn estimators."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from leastwise.api.fitting import fit
from leastwise.api.model import Model, model_with_warnings
from leastwise.api.selection import learn
from leastwise.arrays import Data, Floats, PerRow
from leastwise.dataset import Given, open_arrays
from leastwise.dataset.alignment import column_names
from leastwise.dataset.array_values import class_codes
from leastwise.dataset.arrays import as_matrix
from leastwise.errors import DataError, LeastwiseError, UsageError, listed, quoted
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.formula import ArrayDesign, parse
from leastwise.formula.syntax import Name, show
from leastwise.losses import Loss, get_loss, named
from leastwise.matrix import Batch
from leastwise.penalty import Penalty
from leastwise.responses.base import Label
from leastwise.results.prediction import Predictions
from leastwise.solvers import GD, SGD
from leastwise.solvers.table import choose, name_of

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.metaestimators import available_if
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_array,
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as fault:
    raise ImportError(
        "leastwise.estimators needs scikit-learn 1.8 or later.\n"
        "Install it with: pip install 'leastwise[sklearn]'"
    ) from fault

__all__ = ["Classifier", "LearningClassifier", "LearningRegressor", "Regressor"]

_RESPONSE = "`(y)`"
_FIXED_BY_FIRST_FIT = ("alpha", "l1_ratio", "intercept", "standardize", "class_weight")
_Rows = tuple[Any, Any, Floats | None]  # X, y and the weights


def _can_continue(estimator: _Linear) -> bool:
    """Pipelines ask whether `partial_fit` exists, so it is absent where it could only fail."""
    if isinstance(estimator, _Learning):
        raise AttributeError("partial_fit cannot learn terms: that takes all the rows at once.")
    solver, is_regressor = estimator.solver, isinstance(estimator, Regressor)
    solvers = ["auto", "sgd", "direct"] if is_regressor else ["auto", "sgd"]
    if not (isinstance(solver, SGD) or solver in solvers):
        raise AttributeError(f"partial_fit needs the solver {listed(solvers, joiner='or')}.")
    is_exact_lasso = estimator.alpha and estimator.l1_ratio and name_of(solver) != "sgd"
    is_robust = estimator.cov not in ("auto", "classical")
    if is_exact_lasso or is_robust or estimator.formula is not None:
        raise AttributeError("partial_fit serves no formula, no robust cov, and L1 only by SGD.")
    return True


def _gives_probabilities(estimator: _Linear) -> bool:
    try:
        return get_loss(estimator.loss, 2).gives_probabilities
    except LeastwiseError:  # `fit` will say what is wrong
        return True


def _predicts_share(model: Model) -> bool:
    return model.classes == [0, 1] and model._fit.loss.gives_probabilities


class _Linear(BaseEstimator):  # type: ignore[misc]
    model_: Model

    def __init__(
        self,
        *,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        intercept: bool = True,
        standardize: bool = True,
        loss: str | Loss = "auto",
        solver: str | GD | SGD = "auto",
        cov: str = "auto",
        batch_rows: int | None = None,
        seed: int = 0,
        formula: str | None = None,
        fill: bool = False,
        class_weight: str | Mapping[Any, float] | None = None,
    ) -> None:
        self.formula = formula
        self.fill = fill
        self.class_weight = class_weight
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.intercept = intercept
        self.standardize = standardize
        self.loss = loss
        self.solver = solver
        self.cov = cov
        self.batch_rows = batch_rows
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.sparse, inputs.allow_nan = not self._takes_table, self._takes_table
        inputs.string = inputs.categorical = self.formula is not None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def _takes_table(self) -> bool:
        return self.formula is not None

    @property
    def _names(self) -> list[str]:
        numbered = (f"x{j}" for j in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _rows(self, x: Any, y: Any, weights: Any, reset: bool) -> _Rows:
        if reset:  # a fit that fails must not leave the last model under new feature names
            self.__dict__.pop("model_", None)
        if not self._takes_table:
            x, y = validate_data(self, x, y, reset=reset, accept_sparse="csr")
        else:
            x, y = self._frame(x, reset), column_or_1d(y, warn=True)
            check_consistent_length(x, y)
        if weights is None:
            return x, y, None
        weights = np.full(len(y), weights) if np.isscalar(weights) else weights
        weights = check_array(weights, ensure_2d=False, dtype=float, input_name="sample_weight")
        if weights.shape != y.shape:
            raise UsageError(f"sample_weight must have shape {y.shape}, not {weights.shape}.")
        if not weights.any():
            raise DataError("every sample weight is zero.\nGive some rows a positive weight.")
        return x, y, weights

    def _frame(self, x: Data, reset: bool) -> Any:
        if column_names(x) is None:
            raise UsageError(
                "a formula finds columns by name.\nPass a pandas or Polars frame as X."
            )
        return validate_data(self, x, reset=True, skip_check_array=True) if reset else x

    def _scores(self, x: Data) -> Floats:
        """Without the model's warnings of extrapolation, which a search would repeat by fold."""
        check_is_fitted(self)
        if self._takes_table:
            parts = list(Predictions(self.model_._fit, self._frame(x, False)))
            if not all(part.usable.all() for part in parts):
                raise DataError("X has gaps, and every row needs a prediction.\nPass fill=True.")
            return np.concatenate([part.scores for part in parts])
        array = validate_data(self, x, reset=False, accept_sparse="csr")
        return self.model_._fit.scores(Batch(as_matrix(array), np.zeros(array.shape[0])))

    def _fit_all(self, rows: _Rows, labels: list[Label] | None, cluster: PerRow) -> Self:
        if self._takes_table:
            return self._fit_formula(rows, labels, cluster)
        return self._fit(rows, self.solver, labels, cluster)

    def _fit(
        self,
        rows: _Rows,
        solver: str | GD | SGD,
        labels: list[Label] | None = None,
        cluster: PerRow = None,
        is_batch: bool = False,
    ) -> Self:
        if self.fill:
            raise UsageError("fill needs named columns.\nPass a frame, and formula='.' too.")
        x, y, weights = rows
        given = Given.of(x, y, weights=weights, cluster=cluster)
        request = Request.of(self.get_params(), solver=solver, **{one: one for one in given.roles})
        names = [str(name) for name in getattr(self, "feature_names_in_", ())] or None
        data = open_arrays(
            given,
            bool(self.intercept),
            labels or False,
            loss=named(self.loss),
            names=names,
            **request.reading,
        )
        assert isinstance(data.design, ArrayDesign)
        data = data.with_design(
            replace(data.design, is_named=bool(names) and "Intercept" not in (names or ()))
        )
        if is_batch:  # as the head of a stream, it is not judged for rank or separation
            data = data.for_single_pass(len(y))
        self.model_ = model_with_warnings(fit_dataset(data, request))
        self._fitted_with = self._model_parameters()
        return self

    def _fit_formula(self, rows: _Rows, labels: list[Label] | None, cluster: PerRow) -> Self:
        x, y, weights = rows
        *response, terms = ("." if self.formula is None else str(self.formula)).split("~", 1)
        if not isinstance(
            node := parse(f"{''.join(response).strip() or _RESPONSE} ~ 1").response, Name
        ):
            raise UsageError(
                "an estimator predicts y as it is given.\nWrite the right side of the formula "
                "alone, and use scikit-learn's TransformedTargetRegressor for a function of y."
            )
        if labels is not None and isinstance(labels[0], str):
            # The formula would put "2" before "10", and `classes_` has them the other way.
            y = pl.Series(labels, dtype=pl.Enum(map(str, labels))).gather(
                class_codes(y)[0].astype(np.intp)
            )
        given = {"weights": weights, "cluster": cluster}
        roles = {role: f"({role})" for role, values in given.items() if values is not None}
        table = {name: x[name] for name in column_names(x) or ()} | {node.name: y}
        table |= {name: np.asarray(given[role]) for role, name in roles.items()}
        options = self.get_params(deep=False) | roles
        left = f"C({show(node)})" if labels else show(node)
        right = terms.strip() if options.pop("intercept", True) else f"0 + {terms.strip()}"
        formula = f"{left} ~ {right}"
        del options["formula"]
        model = (learn if isinstance(self, _Learning) else fit)(formula, table, **options)
        if labels and len(model.classes or ()) < len(labels):
            raise DataError(
                f"of the classes {listed(labels)}, only {listed(model.classes or ())} are left: "
                "every row of one has a gap, or its label is blank or differs from another only "
                "in its spaces.\nPass fill=True, or correct the labels."
            )
        if not labels and model.classes and not _predicts_share(model):
            raise UsageError(
                f"the loss {quoted(model.loss)} takes this y as classes, and a Regressor predicts "
                "y itself.\nUse a Classifier."
            )
        self.model_ = model
        return self

    def _model_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIXED_BY_FIRST_FIT}

    def _fit_more(self, rows: _Rows) -> Self:
        now = self._model_parameters()
        if changed := [name for name, value in self._fitted_with.items() if now[name] != value]:
            raise UsageError(
                f"partial_fit goes on with the model it has, so {listed(changed)} cannot change.\n"
                "Call fit, or start again with a clone."
            )
        if self.model_._fit.is_from_sums or self.model_._fit.state is not None:
            x, y, weights = rows
            if weights is None and self.model_._fit.settings.weights:
                weights = np.ones(len(y))
            self.model_ = self.model_.update(x, y, weights, batch_rows=self.batch_rows)
            return self
        # Other solvers leave nothing to go on from but their coefficients.
        return self._start_sgd(rows, self.model_.classes, np.nan_to_num(self.model_.coef))

    def _start_sgd(
        self, rows: _Rows, labels: list[Label] | None = None, start: Floats | None = None
    ) -> Self:
        """One epoch a batch by default, since more would fit that batch and forget the others."""
        sgd = self.solver if isinstance(self.solver, SGD) else SGD()
        sgd = replace(sgd, epochs=sgd.epochs or 1, start=sgd.start if start is None else start)
        return self._fit(rows, sgd, labels, is_batch=sgd.epochs == 1)

    def _coefficients(self) -> Floats:
        """Outputs × [1, the columns of the design], with 0 for a dropped one."""
        check_is_fitted(self)
        return self.model_._fit.slopes.T.copy()

    def _by_column(self, slopes: Floats) -> Floats:
        """Outputs × the columns of X, which is how scikit-learn's selectors read `coef_`."""
        if not self._takes_table:
            return slopes
        design, names = self.model_._fit.design, self._names
        plain = [term.name for term in design.terms if list(term.inputs) == [term.name]]
        if design.groupings or not len(plain) == len(design.terms) == design.width:
            raise AttributeError(
                "coef_ has a slope for each column of X, and this formula makes other columns.\n"
                "Read model_.coef, beside model_.terms."
            )
        by_column = np.zeros((len(slopes), len(names)))
        places = {name: place for place, name in enumerate(names)}
        by_column[:, [places[name] for name in plain]] = slopes
        return by_column


class Regressor(RegressorMixin, _Linear):  # type: ignore[misc]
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

    @available_if(_can_continue)  # type: ignore[untyped-decorator]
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

    def _numbers(self, x: Data, y: PerRow, weights: PerRow, reset: bool) -> _Rows:
        x, y, weights = self._rows(x, y, weights, reset)
        return x, check_array(y, ensure_2d=False, dtype=float, input_name="y"), weights


class Classifier(ClassifierMixin, _Linear):  # type: ignore[misc]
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

    @available_if(_can_continue)  # type: ignore[untyped-decorator]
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
            return loss.leaning(found) - loss.even_score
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

    def _labels(self, x: Data, y: PerRow, weights: PerRow, reset: bool) -> _Rows:
        rows = self._rows(x, y, weights, reset)
        check_classification_targets(rows[1])
        return rows

    def _class_list(self) -> list[Label]:
        return class_codes(self.classes_)[1]


class _Learning(_Linear):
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
