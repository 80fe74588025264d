"""What every loss provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, quoted


class Loss(ABC):
    """The cost of giving a row with response y the score s = b₀ + x·b.

    Subclass it with `value` and `derivative`, which work on whole arrays. Add
    `second_derivative` for Newton's method and standard errors. For classes, y is the place of
    the row's class in sorted order: 0 or 1 where there are two.
    """

    name: str = "custom"
    classifies: ClassVar[bool] = False  # whether a response of numbers is taken as classes
    is_likelihood: ClassVar[bool] = False  # whether `value` is −log P(y | s)
    is_quadratic: ClassVar[bool] = False  # whether the second derivative is 1 everywhere
    can_separate: ClassVar[bool] = False  # whether some rows have a `recession`
    most_classes: ClassVar[int | None] = 2
    has_deviance: ClassVar[bool] = False  # whether `value` is half of it: 0 for a perfect score
    is_convex: ClassVar[bool] = False  # whether it is known to be
    n_classes: int | None = None  # set by the fit

    # A static method: `derivative` for one row, in the subset of Python that Numba compiles.
    # Given y, a pointer to the scores and their number, it overwrites the scores.
    row_derivative: ClassVar[Any] = None

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__
        if "derivative" in vars(cls):
            # Shortcuts inherited from another loss would not describe this one.
            for shortcut in (
                "row_derivative",
                "is_quadratic",
                "is_convex",
                "has_deviance",
                "value_and_derivative",
            ):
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

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Both at once, for losses in which they share their work."""
        return self.value(y, scores), self.derivative(y, scores)

    def coupling(self, scores: Floats) -> Floats | None:
        """For several scores, u such that ∂² loss / ∂sₖ ∂sₘ = −uₖ uₘ; None where that is 0."""
        return None

    def recession(self, y: Floats) -> Floats:
        """For one score: +1 where the loss falls without end as it rises, −1 as it falls, or 0."""
        return 2.0 * y - 1.0

    def mean(self, scores: Floats) -> Floats:
        """What a score predicts; for two classes, the later one's probability if there is one."""
        return self.probabilities(scores)[:, -1] if self.gives_probabilities else scores

    def likeliest(self, scores: Floats) -> Ints:
        """The class of the highest score, where the first class scores 0."""
        if scores.ndim == 1:
            return (scores > 0).astype(np.intp)
        return np.where(scores.max(axis=1) > 0, scores.argmax(axis=1) + 1, 0)

    def targets(self, y: Floats) -> Floats:
        """For a quadratic loss, what the scores should equal."""
        return y

    def probabilities(self, scores: Floats) -> Floats:
        """Rows × classes."""
        raise UsageError(
            f"the loss {quoted(self.name)} gives no probabilities.\n"
            "Give it a method probabilities(scores), or predict the classes."
        )

    def best_constant(self, shares: Floats) -> Floats | None:
        """The best scores for classes of these shares, or for numbers of this mean, if known."""
        return None

    @property
    def outputs(self) -> int:
        """The scores per row."""
        return max((self.n_classes or 0) - 1, 1)

    @property
    def gives_probabilities(self) -> bool:
        return bool(self.n_classes) and type(self).probabilities is not Loss.probabilities

    @property
    def has_second_derivative(self) -> bool:
        return type(self).second_derivative is not Loss.second_derivative
