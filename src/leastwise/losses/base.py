"""What a loss says of itself. All that differs from one kind of model to another is here.

Beyond its value and derivatives, a loss of this package declares what applies:

- the responses that it takes: `forms`, `admits`, `response_range`, `most_classes`;
- standard errors: `is_likelihood` or `has_dispersion`, or else they come from a sandwich; and
  `fisher_information`, where that is not the second derivative;
- the log-likelihood and AIC: `saturated_log_likelihood`, the constant that `value` leaves out;
- absorbed effects: `absorbs_effects`, if it is convex in one score that has no unit;
- finding separation: `can_separate` and `recession`; for several scores, `margins`,
  `margin_slopes` and `tied_hessian`;
- export and exact effects: `mean_link`, which has the inverse, its derivative and its expression;
- cross-validation: `metric`;
- the printed table: `model_title`, `exponentiated_title`;
- quick SGD, and a gradient in one reading: `compiled_name`, and its derivative in
  compiled/c/losses.c.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeAlias

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled.calls import Derivative
from leastwise.errors import UsageError, option, quoted
from leastwise.expression import Value
from leastwise.links import IDENTITY, Link, link_with_inverse
from leastwise.losses.hessians import RowHessians
from leastwise.losses.scores import Columns, Score
from leastwise.matrix import Batch

# Sums a function of y and the fitted scores over the rows, with their weights.
Total = Callable[[Callable[[Floats, Floats], Floats]], Floats]
# What a model file can hold of a loss's attribute.
Plain: TypeAlias = float | str | list[float | str] | None

UNSEEN_LOG_ODDS = 36.0  # against a class that a fit has not seen
SEPARATION_CURE = f"Drop or merge such terms, or add a ridge penalty with {option('alpha', 0.01)}."
ONLY_ZEROS = "the response is 0 in every row, so no finite fit is best.\nCheck the column."


class Form(enum.Enum):
    """Of a response, as a message speaks of it."""

    PLAIN = "numbers or classes that are known exactly"
    ORDERED = 'classes in an order, as in ordinal(y, ["low", "mid", "high"])'
    CENSORED = "numbers within limits, as in censored(y, low=0)"
    LIFETIMES = "lifetimes, as in Surv(time, event)"
    SPANS = "spans of time, as in Surv(start, stop, event)"
    STRATIFIED = "lifetimes in strata, as in Surv(time, event) ~ x + strata(group)"
    MATCHED = "cases in matched sets, as in case ~ x + strata(set)"


class Loss(ABC):
    """The cost of giving a row with response y the score s = b₀ + x·b.

    Subclass it with `value` and `derivative`, which work on whole arrays. Add
    `second_derivative` for Newton's method and standard errors, and `mean` if a prediction is not
    the score itself. For classes, y is the place of the row's class in sorted order: 0 or 1 where
    there are two.
    """

    name: str = "custom"
    metric: str | None = None  # by which to cross-validate; if None, "mse" or "error"
    classifies: ClassVar[bool] = False  # whether a response of numbers is taken as classes
    is_likelihood: ClassVar[bool] = False  # whether `value` is −log P(y | s), up to a term in y

    # The rest is for the losses of this package.
    forms: ClassVar[tuple[Form, ...]] = (Form.PLAIN,)  # of the responses that it can fit
    model_title: ClassVar[str | None] = None
    exponentiated_title: ClassVar[str | None] = None  # what exp(coefficient) is
    response_range: ClassVar[str] = ""  # in words, the numbers that it `admits`
    most_classes: ClassVar[int | None] = 2  # None for any number
    takes_shares: ClassVar[bool] = False  # as well as two classes
    takes_counts: ClassVar[bool] = False  # whether its likelihood is of whole numbers
    in_units_of_y: ClassVar[bool | None] = None  # whether it depends on y − s alone, if known
    is_quadratic: ClassVar[bool] = False  # whether the second derivative is 1 everywhere
    is_convex: ClassVar[bool] = False
    has_deviance: ClassVar[bool] = False  # whether `value` is half of it: 0 for a perfect score
    has_dispersion: ClassVar[bool] = False  # whether that is a likelihood's, times an unknown
    can_separate: ClassVar[bool] = False  # whether some rows have a `recession`
    may_have_no_optimum: ClassVar[bool] = False  # for other `reasons_for_no_optimum` than that
    has_named_scores: ClassVar[bool] = False  # whether `named_scores` says which terms it has
    compares_rows: ClassVar[bool] = False  # whether it is a `PartialLikelihood`
    absorbs_effects: ClassVar[bool] = False  # whether `y ~ x | g` can be fitted under it
    needs_penalty: ClassVar[bool] = False
    default_sandwich: ClassVar[str] = "hc0"  # where there is no likelihood
    compiled_name: str | None = None  # of `derivative` in compiled/c/losses.c, if it is there

    loss_with_theta: str | None = None  # to fit instead, if overdispersion would bias the slopes

    n_classes: int | None = None  # set by the fit
    slope_variance: float | None = None  # of `derivative`, if the model fixes it for every row

    @property
    def is_for_numbers(self) -> bool:
        """Whether it takes true and false as 1 and 0, and a labelled response as its codes."""
        return not self.classifies and (self.most_classes == 0 or self.is_quadratic)

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        if "mean" in vars(cls) and "mean_link" not in vars(cls):
            cls.mean_link = vars(Loss)["mean_link"]  # type: ignore[method-assign]
        if "derivative" in vars(cls):
            # Shortcuts inherited from another loss would not describe this one.
            for shortcut in ("compiled_name", "is_quadratic", "value_and_derivative"):
                setattr(cls, shortcut, vars(cls).get(shortcut, vars(Loss)[shortcut]))

    @abstractmethod
    def value(self, y: Floats, scores: Floats) -> Floats:
        """The loss of each row. Scores have shape (n,), or (n, K − 1) for K > 2 classes."""

    @abstractmethod
    def derivative(self, y: Floats, scores: Floats) -> Floats:
        """∂ loss / ∂ s, in the shape of the scores."""

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        """∂² loss / ∂ s², in the shape of the scores."""
        raise NotImplementedError

    def mean(self, scores: Floats) -> Floats:
        """What a score predicts; for two classes, the later one's probability if there is one."""
        return self.probabilities(scores)[:, -1] if self.gives_probabilities else scores

    def probabilities(self, scores: Floats) -> Floats:
        """Rows × classes."""
        raise UsageError(
            f"the loss {quoted(self.name)} gives no probabilities.\n"
            "Predict the classes, or fit a loss that has them, such as 'logistic'."
        )

    def prediction_gradient(self, scores: Floats) -> Floats | None:
        """Of the probabilities or the mean: rows × outcomes × scores. None for differences."""
        return None

    def binary_score(self, scores: Floats) -> Floats:
        """For two classes: one score that rises with the chance of the later."""
        return scores

    def mean_expression(self, scores: Sequence[Value]) -> Value:
        """`mean`, for another program to compute; None if it cannot be written."""
        return self.mean_link.expression(scores[0]) if len(scores) == 1 else None

    def class_expression(self, scores: Sequence[Value], labels: Sequence[Value]) -> Value:
        """The label of the `likeliest` class; None where that is the one of the highest score."""
        return None

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Both at once, for losses in which they share their work."""
        return self.value(y, scores), self.derivative(y, scores)

    def compiled_derivative(self) -> Derivative:
        """`derivative`, for compiled loops to call."""
        return Derivative(self.compiled_name or self.derivative)

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        """The second derivative that is expected at these scores, for standard errors."""
        return self.second_derivative(y, scores)

    def hessian(self, y: Floats, scores: Floats) -> RowHessians:
        """`second_derivative`, and the mixed derivatives of several scores."""
        return RowHessians(self.second_derivative(y, scores))

    def named_scores(self, classes: Sequence[object] = ()) -> tuple[Score, ...]:
        """One for each of its `outputs`. Without the labels of the `classes`, they are numbered."""
        if self.outputs == 1:
            return (Score(),)
        labels = classes or range(self.n_classes or 0)
        return tuple(Score(str(label)) for label in labels[-self.outputs :])

    def scores(self, batch: Batch, coef: Floats) -> Floats:
        """Those of some rows, under coefficients of outputs × [1, x]."""
        return batch.scores(coef)

    def admits(self, y: Floats) -> Mask:
        return np.array(True)

    def recession(self, y: Floats) -> Floats:
        """For one score: +1 where the loss falls without end as it rises, −1 as it falls, or 0."""
        return 2.0 * y - 1.0

    def margins(self, y: Floats, scores: Floats) -> Floats:
        """Rows × margins, or NaN where a row has fewer. Each is linear in the scores, and the
        row's loss falls without end as all of them rise."""
        return np.asarray(self.recession(y) * scores)[:, None]

    def margin_slopes(self, y: Floats, scores: Floats) -> Floats:
        """How fast the loss falls with each of the `margins`."""
        return np.abs(self.derivative(y, scores))[:, None]

    def tied_hessian(self, y: Floats, is_tied: Mask) -> RowHessians:
        """One that is 0 along just those moves of the scores that change no tied margin."""
        return RowHessians(np.where(is_tied[:, 0], 1.0, 0.0))

    def with_unseen_classes(self, coef: Floats, places: Ints) -> Floats:
        """From a fit to fewer classes. `places` has each class's place among those, or −1."""
        baseline = np.zeros((places.max() + 1 - len(coef), coef.shape[1]))[:1]
        unseen = -UNSEEN_LOG_ODDS * np.eye(1, coef.shape[1])
        table = np.vstack([baseline, np.nan_to_num(coef), unseen])[places]
        return np.asarray(table if self.outputs == len(table) else table[1:] - table[0])

    def likeliest(self, scores: Floats) -> Ints:
        """The class of the highest score, where the first class scores 0."""
        if scores.ndim == 1:
            return (scores > self.even_score).astype(np.intp)
        return np.where(scores.max(axis=1) > 0, scores.argmax(axis=1) + 1, 0)

    def best_constant(self, shares: Floats) -> Floats | None:
        """The best scores for classes of these shares, or for numbers of this mean, if known."""
        return None

    def saturated_log_likelihood(self, batch: Batch, dispersion: float) -> float:
        """Σ w log P(y | a perfect score): what `value` leaves out."""
        return 0.0

    def held_out_value(self, y: Floats, scores: Floats, common: Loss) -> Floats:
        """The loss by which to compare fits, of which one has the loss `common`."""
        return common.value(y, scores)

    def calibrated(self, total: Total, rows: int) -> Loss:
        """With whatever its `fisher_information` must take from the fit's residuals."""
        return self

    def latent_variance(self, mean: float) -> float | None:
        """What a row's own chance is worth in the units of the score, for shares of variance.
        For counts of this mean it is that of Nakagawa, Johnson and Schielzeth (2017)."""
        return None

    def typical_curvature(self) -> float:
        """For a loss in the units of y: what turns its slope into a residual."""
        return 1.0

    def for_every_class(self) -> Loss:
        """With a score for the first class too, so that a penalty treats all classes alike."""
        if self.outputs > 1:
            raise UsageError(
                f"under the loss {quoted(self.name)}, the first class can have no coefficients.\n"
                f"Fit the loss 'multinomial'; or pass {option('coding', 'baseline')}, which "
                "penalises each class's difference from the first."
            )
        return self

    def spelling(self) -> str:
        return self.name

    def saved_parameters(self) -> dict[str, Plain]:
        """Its attributes, as far as JSON can hold them."""
        return {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in vars(self).items()
            if key != "n_classes" and _is_plain(value)
        }

    def saved_state(self) -> Mapping[str, object] | None:
        """As JSON, the arrays that a fit has given it, such as a baseline hazard."""
        return None

    def with_state(self, saved: object) -> Loss:
        """The inverse of `saved_state`."""
        return self

    @property
    def outputs(self) -> int:
        """The scores per row."""
        return max((self.n_classes or 0) - 1, 1)

    @property
    def outputs_with_columns(self) -> int:
        """How many of them, from the first, differ between rows."""
        return self.outputs

    @property
    def has_terms_after_bar(self) -> bool:
        """Whether a formula's bar starts the terms of a score, and not absorbed effects."""
        return any(score.columns is Columns.AFTER_BAR for score in self.named_scores())

    @property
    def mean_link(self) -> Link:
        """Between one score and its `mean`. The losses of this package name theirs."""
        if self.outputs == 1 and (self.overrides("mean") or self.gives_probabilities):
            return link_with_inverse(self.mean)
        return IDENTITY

    @property
    def even_score(self) -> float:
        """At which two classes are equally likely."""
        return 0.0

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.n_classes) and self.overrides("probabilities")

    @property
    def is_half_deviance(self) -> bool:
        """Whether `value` is half a deviance, of which the sum of squares is one."""
        return self.has_deviance or self.is_quadratic

    @property
    def has_residual_variance(self) -> bool:
        """Whether it is least squares in one score, with its sigma, R² and closed forms."""
        return self.is_quadratic and self.outputs == 1

    @property
    def resists_outliers(self) -> bool:
        """Whether it depends on y − s alone, and is not its square."""
        return bool(self.in_units_of_y) and not self.is_quadratic

    @property
    def has_log_likelihood(self) -> bool:
        return self.is_likelihood or self.overrides("saturated_log_likelihood")

    @property
    def has_second_derivative(self) -> bool:
        return self.overrides("second_derivative")

    @property
    def curves_as_expected(self) -> bool:
        """Whether `fisher_information` is the second derivative, as under a canonical link."""
        own = type(self)
        return own.fisher_information in (Loss.fisher_information, own.second_derivative)

    def overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Loss, method)


def _is_plain(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return bool(np.isfinite(value))
    if type(value) is list:
        return all(type(one) in (int, float, str) and _is_plain(one) for one in value)
    return isinstance(value, str | int | np.integer | np.bool_ | None)
