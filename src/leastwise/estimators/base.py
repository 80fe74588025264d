"""What the estimators share: checking X and y, fitting, and going on with more rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from leastwise.api.fitting import fit
from leastwise.api.model import Model, model_with_warnings
from leastwise.arrays import Data, Floats, PerRow
from leastwise.dataset import Given, open_arrays
from leastwise.dataset.alignment import column_names
from leastwise.dataset.array_values import as_matrix, class_codes
from leastwise.errors import DataError, UsageError, listed, quoted
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_dataset
from leastwise.formula import ArrayDesign, parse
from leastwise.formula.language.syntax import Name, show
from leastwise.losses import Loss, named_loss
from leastwise.matrix import Batch
from leastwise.responses.base import Label
from leastwise.results.prediction import Predictions
from leastwise.solvers import GD, SGD
from leastwise.solvers.table import name_of

_RESPONSE = "`(y)`"
_FIXED_BY_FIRST_FIT = ("alpha", "l1_ratio", "intercept", "standardize", "class_weight")
Sample = tuple[Any, Any, Floats | None]  # X, y and the weights


def _predicts_share(model: Model) -> bool:
    return model.classes == [0, 1] and model._fit.loss.gives_probabilities


class LinearEstimator(BaseEstimator):  # type: ignore[misc]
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

    def _rows(self, x: Any, y: Any, weights: Any, reset: bool) -> Sample:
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

    def _fit_all(self, rows: Sample, labels: list[Label] | None, cluster: PerRow) -> Self:
        if self._takes_table:
            return self._fit_formula(rows, labels, cluster)
        return self._fit(rows, self.solver, labels, cluster)

    def _fit(
        self,
        rows: Sample,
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
            loss=named_loss(self.loss),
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

    def _fit_formula(self, rows: Sample, labels: list[Label] | None, cluster: PerRow) -> Self:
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
        model = self._model_of(formula, table, options)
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

    def _model_of(self, formula: str, table: Data, options: dict[str, Any]) -> Model:
        return fit(formula, table, **options)  # type: ignore[no-any-return]

    def _can_continue(self, solvers: list[str]) -> bool:
        """Pipelines ask whether `partial_fit` exists, so it is absent where it could only fail."""
        if not (isinstance(self.solver, SGD) or self.solver in solvers):
            raise AttributeError(f"partial_fit needs the solver {listed(solvers, joiner='or')}.")
        is_exact_lasso = self.alpha and self.l1_ratio and name_of(self.solver) != "sgd"
        if is_exact_lasso or self.cov not in ("auto", "classical") or self.formula is not None:
            raise AttributeError(
                "partial_fit serves no formula, no robust cov, and L1 only by SGD."
            )
        return True

    def _model_parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIXED_BY_FIRST_FIT}

    def _fit_more(self, rows: Sample) -> Self:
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
        self, rows: Sample, labels: list[Label] | None = None, start: Floats | None = None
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
