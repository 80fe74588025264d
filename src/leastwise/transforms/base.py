"""What the formula layer may ask of a function."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import UsageError
from leastwise.expression import Value
from leastwise.matrix.doubledouble import Numbers

State = TypeVar("State")
# An argument as a formula writes it: one value, or a list.
Constant: TypeAlias = str | bool | int | float | tuple[str | bool | int | float, ...]

# Each `yield` asks for a pass: it hands over a function that summarises one chunk's values of
# each argument, and gets back the sum of the summaries.
Passes: TypeAlias = Generator[Callable[..., Any], Any, State]


class Transform:
    """A function of the formula language, with its constant arguments."""

    # The arguments that may be columns. They come first, and the last may be repeated.
    operands: ClassVar[tuple[str, ...]] = ("x",)
    is_variadic: ClassVar[bool] = False
    fewest_operands: ClassVar[int | None] = None  # if the later ones may be left out
    # If so it gets float64 even in a precise fit, to fall on the same side at prediction.
    has_jumps: ClassVar[bool] = False
    has_domain: ClassVar[bool] = False  # whether ordinary numbers can have no finite result

    def expression(self, operands: Sequence[Value], state: Any) -> Value:
        """Its one column, for another program to compute; None if it cannot be written."""
        return None

    def advice(self) -> str:
        """What to do about a result that is not finite."""
        return "Rescale the column, or correct the cell."


class Combination(Transform, ABC):
    """Turns several columns of numbers into one. Any of them may be a single number."""

    operands: ClassVar[tuple[str, ...]] = ("x", "y")

    @abstractmethod
    def combine(self, *values: Numbers) -> Numbers: ...


class Numeric(Transform, ABC):
    """Turns a column of numbers into one, or into a basis of several."""

    @property
    def basis_size(self) -> int | None:
        """How many numbered columns it gives; None for a single one, which can be an argument."""
        return None

    @abstractmethod
    def apply(self, values: Numbers, state: Any) -> list[Numbers]: ...

    def basis_expression(self, x: Value, weights: Floats, state: Any) -> Value:
        """Σ weight × column, for another program to compute; None if it cannot be written."""
        return None

    def weighted_sum(self, weights: Floats, state: Any, values: Floats) -> Floats:
        return np.asarray(weights @ np.array(self.apply(values, state)))


class Learner(Transform, ABC, Generic[State]):
    """A function that takes some numbers, its state, from the training rows."""

    @abstractmethod
    def learn(self) -> Passes[State]: ...

    @abstractmethod
    def shortfall(self, state: State) -> str | None:
        """If the rows were too few or too alike, the rest of a message that starts with a name."""

    @abstractmethod
    def restore(self, saved: dict[str, Any]) -> State:
        """A state from its fields as JSON holds them; ValueError or TypeError if they are unfit."""


def check_whole(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise UsageError(
            f"{name} cannot be {value!r}.\nGive a whole number from {least} to {most:,}."
        )


def check_truth(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise UsageError(f"{name} cannot be {value!r}.\nWrite {name}=True or {name}=False.")


def listed_numbers(
    name: str, written: Constant, may_be_infinite: bool = False
) -> tuple[float, ...]:
    """A number or a list of them, from a formula, in ascending order."""
    values = written if isinstance(written, tuple) else (written,)
    for value in values:
        if isinstance(value, str | bool) or not (may_be_infinite or math.isfinite(value)):
            raise UsageError(f"{name} cannot have {value!r}.\nGive numbers: {name}=[2, 5].")
    return tuple(sorted(map(float, values)))


def finite_numbers(saved: object) -> tuple[float, ...]:
    """A list from a model file, checked."""
    if not isinstance(saved, list) or not all(
        type(number) in (int, float) and abs(number) <= sys.float_info.max for number in saved
    ):
        raise ValueError("expected finite numbers")
    return tuple(map(float, saved))
