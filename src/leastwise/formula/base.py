"""What the layers above may ask of a design. The answers here are the simplest: those of arrays."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Mask
from leastwise.formula.absorbed import Absorbed
from leastwise.formula.values.evaluation import GivenLevels
from leastwise.formula.values.factors import Factor, Role
from leastwise.formula.values.layout import Term
from leastwise.formula.values.levels import KeyedLevels, Levels, SeenLevels
from leastwise.formula.values.states import Coding, States
from leastwise.links import Log
from leastwise.losses.scores import Score, term_mask
from leastwise.matrix import Matrix
from leastwise.matrix.effects import Effects
from leastwise.matrix.names import Names
from leastwise.responses import Classes, Numbers, Response
from leastwise.sources.table import Chunk, ColumnType, Kind
from leastwise.transforms.categories import Level

if TYPE_CHECKING:
    from leastwise.formula.groupings import Grouping


class Design:
    """The way from rows to a matrix. Every column is a term and an input, as it is."""

    width: int
    intercept: bool
    classes: list[Level] | None
    is_wide: bool  # whether the columns are words, or came sparse
    formula: str | None = None
    has_trials: bool = False  # whether the response is cbind(successes, failures)
    response_name: str = "y"
    plain_response: str | None = "y"  # as a formula spells it, if it is a column as it stands
    response_log: Log | None = None  # if the response is a logarithm
    response_inputs: Sequence[str] = ("y",)
    factors: Sequence[Factor] = ()
    offsets: Sequence[Factor] = ()
    strata: Sequence[Factor] = ()  # the categories in strata(), which have no columns
    category_inputs: Sequence[str] = ()
    learners: Collection[str] = ()  # the calls that take a state from the rows
    frozen: Sequence[str] = ()  # those of them whose sums cannot be moved to another state
    states: States = States()
    levels: SeenLevels = SeenLevels()
    coding: Coding = Coding()
    column_names: list[str] | None = None  # of the frame that was given as an array
    absorbed: Sequence[Absorbed] = ()
    effects: Effects | None = None  # of the absorbed categories, once they are fitted
    # Once they are fitted, each grouping's, as levels × [1, z].
    random_effects: Sequence[Floats] | None = None
    endogenous: Sequence[Term] = ()
    sides: Mask | None = None  # if a second score has terms of its own: see `term_mask`
    class_weights: tuple[float, ...] | None = None  # by which the rows of each class are weighted

    @property
    def groupings(self) -> Sequence[Grouping]:
        """Of random effects. As an attribute, its type would have to be loaded to read a model."""
        return ()

    @property
    def response(self) -> Response:
        """Until the levels are known, it may lack classes."""
        if self.classes is None:
            return Numbers(self.response_name)
        has_order = not any(isinstance(label, str) for label in self.classes)
        return Classes(self.response_name, tuple(self.classes), has_order)

    @property
    def has_constant(self) -> bool:
        return self.intercept or bool(self.absorbed)

    def term_mask(self, scores: Sequence[Score]) -> Mask:
        """Scores × [1, x]: which coefficients are terms."""
        return term_mask(scores, self.intercept, self.width, self.sides)

    def coefficient_names(self, scores: Sequence[Score] = (Score(),)) -> list[str]:
        """Of those that are terms, score by score."""
        names, both = ("Intercept", *self.names), zip(scores, self.term_mask(scores), strict=True)
        return [score.term(name) for score, own in both for name in compress(names, own.tolist())]

    @property
    def absorbed_factors(self) -> list[Factor]:
        return [one for category in self.absorbed for one in category.factors]

    @property
    def keyed_factors(self) -> list[Factor]:
        """The categories that have effects and no columns: absorbed ones, and groupings."""
        return [
            *self.absorbed_factors,
            *(it for one in self.groupings for it in one.category.factors),
        ]

    @property
    def absorbed_inputs(self) -> set[str]:
        return {name for one in self.absorbed_factors for name in one.inputs}

    @property
    def effect_inputs(self) -> list[list[str]]:
        """The columns that each of `row_effects` reads."""
        absorbed = [[name for it in one.factors for name in it.inputs] for one in self.absorbed]
        return absorbed + [one.inputs for one in self.groupings]

    @property
    def strata_inputs(self) -> list[str]:
        return [name for one in self.strata for name in one.inputs]

    @property
    def absorbed_labels(self) -> list[KeyedLevels]:
        """The levels of each absorbed category."""
        return [self.levels.absorbed[one.key] for one in self.absorbed]

    @property
    def later_parts(self) -> str:
        """In words, what the formula has after a '|'; empty if nothing."""
        parts = {"absorbed effects": self.absorbed, "instruments": self.endogenous}
        return " and ".join(name for name, part in parts.items() if part)

    @property
    def has_smooths(self) -> bool:
        return any(one.smooth for one in self.factors)

    @property
    def penalised_parts(self) -> str:
        """In words, the terms whose penalties the rows choose; empty if there are none."""
        parts = {"random effects": self.groupings, "smooths": self.has_smooths}
        return " and ".join(name for name, part in parts.items() if part)

    @property
    def names(self) -> Sequence[str]:
        return Names(self.width, "x{}".format)

    @property
    def keys(self) -> Sequence[Hashable]:
        """What each column is, whatever other levels exist and whichever is the baseline."""
        return range(self.width)

    @property
    def terms(self) -> list[Term]:
        return [Term(one, range(j, j + 1), (one,), (one,)) for j, one in enumerate(self.names)]

    @property
    def inputs(self) -> Sequence[str]:
        return [] if self.is_wide else self.names

    @property
    def numeric_inputs(self) -> Sequence[str]:
        """The columns whose range a census records."""
        return self.inputs

    @property
    def is_number(self) -> Mask:
        """The columns that are not of categories, words or hashes."""
        return np.ones(self.width, dtype=np.bool_)

    @property
    def has_hashes(self) -> bool:
        return any(one.role is Role.HASHED for one in self.factors)

    @property
    def is_hashed(self) -> Mask:
        """The columns of words and hashes."""
        return np.zeros(self.width, dtype=np.bool_)

    @property
    def is_smooth(self) -> Mask:
        """The columns of smooths."""
        return np.zeros(self.width, dtype=np.bool_)

    def numbers(self, column: pl.Series) -> Floats:
        """An input as the model sees it."""
        return column.to_numpy().astype(np.float64, copy=False)

    def type_of(self, name: str) -> ColumnType:
        return ColumnType(Kind.NUMBER)

    def kind(self, name: str) -> Kind:
        return self.type_of(name).kind

    def matrix(self, chunk: Chunk) -> Matrix:
        return Matrix.of(chunk.frame.select(self.names).to_numpy())

    def labels(self, chunk: Chunk) -> GivenLevels:
        return {}

    def matrix_at_levels(self, chunk: Chunk, given: GivenLevels) -> Matrix:
        """With some categories at these levels, whatever the cells say."""
        return self.matrix(chunk)

    def offset(self, chunk: Chunk) -> Floats | None:
        return None

    def row_effects(self, chunk: Chunk) -> list[Floats]:
        """What each category that has fitted effects, and no columns, adds to the `offset`."""
        return []

    def with_class_weights(self, weights: tuple[float, ...] | None) -> Self:
        assert is_dataclass(self)
        return self if weights == self.class_weights else replace(self, class_weights=weights)

    def for_refit(self) -> Design:
        return self

    def dummies(self) -> list[Term]:
        """The terms that are one category, with a baseline that has no column."""
        return []

    def categories(self) -> list[tuple[Factor, Levels, int]]:
        """Each class, term and absorbed column that has levels; those levels; its part in them."""
        return []


@dataclass(frozen=True)
class ArrayDesign(Design):
    width: int
    intercept: bool
    classes: list[Level] | None = None
    is_wide: bool = False
    column_names: list[str] | None = field(default=None, compare=False)
    class_weights: tuple[float, ...] | None = None
    is_named: bool = False  # whether the terms take those names, instead of x0, x1, ...

    @property
    def names(self) -> Sequence[str]:
        return self.column_names if self.is_named and self.column_names else super().names
