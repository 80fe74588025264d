"""Absorbed categories: they have no columns, and once fitted they add their effects to a score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, listed, quoted
from leastwise.formula.language.parts import Combined
from leastwise.formula.language.syntax import Call, Name, show
from leastwise.formula.values.assembly import UnseenLevel
from leastwise.formula.values.evaluation import Evaluation
from leastwise.formula.values.factors import Factor, factor, with_infinite_levels
from leastwise.formula.values.labels import cell_level, keys_of, spell_level
from leastwise.formula.values.levels import KeyedLevels, Levels
from leastwise.matrix.effects import Effects
from leastwise.sources.table import Chunk, ColumnType
from leastwise.transforms.categories import MISSING, Category, Level


@dataclass(frozen=True, eq=False)
class Absorbed:
    factors: tuple[Factor, ...]  # several for a^b
    joiner: str = "^"

    @classmethod
    def of(cls, formula: str, combined: Combined, types: Mapping[str, ColumnType]) -> Absorbed:
        return cls(tuple(with_infinite_levels(factor(formula, one, types)) for one in combined))

    @classmethod
    def of_columns(cls, names: Sequence[str], types: Mapping[str, ColumnType]) -> Absorbed:
        """To tell groups of rows apart in the same way."""
        calls = (Call(0, Category(), (Name(0, name),), show(Name(0, name))) for name in names)
        return cls(tuple(factor("", call, types) for call in calls))

    def cells(self, chunk: Chunk) -> list[pl.Series]:
        """Of one that was made `of_columns`."""
        evaluation = Evaluation(chunk, {})
        return [evaluation.cells(one) for one in self.factors]

    @property
    def key(self) -> str:
        return self.joiner.join(one.key for one in self.factors)

    @property
    def name(self) -> str:
        only, *others = self.factors
        return only.node.name if isinstance(only.node, Name) and not others else self.key

    def labels(self, evaluation: Evaluation) -> KeyedLevels:
        return self.labels_of([evaluation.cells(one) for one in self.factors])

    def labels_of(self, cells: Sequence[pl.Series]) -> KeyedLevels:
        return KeyedLevels.of(cells, [one.type.order for one in self.factors])

    def parts(self, levels: KeyedLevels) -> list[tuple[Factor, Levels, int]]:
        return [(one, levels, part) for part, one in enumerate(self.factors)]

    def codes(self, labels: KeyedLevels, evaluation: Evaluation, is_strict: bool = True) -> Ints:
        """A level that the fit never saw is an error, or else −1."""
        cells = [evaluation.cells(one) for one in self.factors]
        codes = labels.codes(keys_of(cells))
        if is_strict and codes.min(initial=0) < 0:
            row = int(codes.argmin())
            [level] = self.spell_levels([column.slice(row, 1) for column in cells])
            raise UnseenLevel(
                f"{quoted(self.name)} has {quoted(level)} at {evaluation.chunk.locate(row)}, a "
                "level that the fit never saw, so its absorbed effect is unknown.\n"
                "Correct the cell, or fit again with rows that have it."
            )
        return codes

    def frame(self, labels: KeyedLevels, is_fitted: Mask, effects: Floats) -> pl.DataFrame:
        """Of the fitted levels, in order."""
        codes = labels.order[is_fitted[labels.order]]
        levels = self.spell_levels([column.gather(codes) for column in labels.cells])
        return pl.DataFrame({"category": self.name, "level": levels, "effect": effects[codes]})

    def levels(self, cells: Sequence[pl.Series]) -> list[tuple[Level, ...]]:
        parts = (
            [MISSING if it != it else cell_level(it, one.kind) for it in column.to_list()]
            for one, column in zip(self.factors, cells, strict=True)
        )
        return list(zip(*parts, strict=True))

    def spell_levels(self, cells: Sequence[pl.Series]) -> list[str]:
        kinds = [one.kind for one in self.factors]
        return [self.joiner.join(map(spell_level, level, kinds)) for level in self.levels(cells)]


def effects_table(
    categories: Sequence[Absorbed], labels: Mapping[str, KeyedLevels], effects: Effects
) -> tuple[pl.DataFrame, list[Caveat]]:
    """With warnings of the comparisons that the rows do not settle."""
    links, settled, warnings = effects.connections, effects.settled_values(), []
    frames = [
        one.frame(labels[one.key], is_fitted, values)
        for one, is_fitted, values in zip(categories, links.is_fitted, settled, strict=True)
    ]
    if free := [frame["category"][0] for frame in frames if frame["effect"].is_nan().any()]:
        warnings.append(
            Caveat(
                "tied_effects",
                f"some effects of {listed(free)} are NaN, since other values fit the rows as well: "
                "the levels are tied, as age is to the year and the year of birth.",
                "To read the effects, absorb one category fewer, or make one coarser.",
            )
        )
    for first, second in effects.islands:
        warnings.append(
            Caveat(
                "unconnected_levels",
                f"the levels of {listed([categories[first].name, categories[second].name])} fall "
                f"into {links.count(first, second):,} sets that share no row, so their effects can "
                "be compared only within a set.",
                "Fit to rows that link the sets, or absorb only one of them.",
            )
        )
    return pl.concat(frames), warnings
