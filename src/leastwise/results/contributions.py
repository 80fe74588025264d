"""A score as a base and what each input, and each combination of inputs, adds to it.

With columns x, coefficients b and training means m, the input that owns the columns J adds
Σ_J b (x − m), and the base is b₀ + Σ b m. Offsets and fitted effects are centred in the same way.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.dataset import Rows
from leastwise.errors import UsageError
from leastwise.formula import Design, FormulaDesign
from leastwise.formula.language.syntax import source_of
from leastwise.matrix import Matrix
from leastwise.matrix.blocks import BasisProduct, Codes, Sparse
from leastwise.results.fit import Fit
from leastwise.sources import Chunk

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BASE = "base"


@dataclass(frozen=True, eq=False)
class Parts:
    """The sets of inputs that the terms of a design read. Each term belongs to one."""

    inputs: list[tuple[str, ...]]
    of_terms: list[int]
    of_columns: Ints  # the part of each column
    of_offset: int | None  # a formula's offsets are one term
    of_effects: list[int]  # in the order of `Design.row_effects`

    @classmethod
    def of(cls, design: Design) -> Parts:
        if design.formula is None and design.is_wide and design.width > tuning.GRAM_COLUMNS:
            return cls([("X",)], [], np.zeros(design.width, np.intp), None, [])
        of_terms = [map(source_of, one.inputs) for one in design.terms]
        of_offset = [source_of(name) for one in design.offsets for name in one.inputs]
        of_effects = [map(source_of, own) for own in design.effect_inputs]
        return cls.by_inputs(design, of_terms, of_offset, of_effects)

    @classmethod
    def by_inputs(
        cls,
        design: Design,
        term_inputs: Iterable[Iterable[str]],
        offset_inputs: Iterable[str],
        effect_inputs: Iterable[Iterable[str]],
    ) -> Parts:
        parts: dict[frozenset[str], tuple[int, tuple[str, ...]]] = {}

        def place(inputs: Iterable[str]) -> int:
            names = tuple(dict.fromkeys(inputs))
            return parts.setdefault(frozenset(names), (len(parts), names))[0]

        of_terms, widths = list(map(place, term_inputs)), [len(it.columns) for it in design.terms]
        of_columns = np.repeat(np.array(of_terms, np.intp), np.array(widths, np.intp))
        of_offset = place(offset_inputs) if design.offsets else None
        of_effects = list(map(place, effect_inputs))
        inputs = [names for _, names in parts.values()]
        return cls(inputs, of_terms, of_columns, of_offset, of_effects)

    def __len__(self) -> int:
        return len(self.inputs)

    @cached_property
    def names(self) -> list[str]:
        """`a`, or `a:b`. One that is taken, even in another letter case, ends in `_`."""
        taken, names = {BASE}, [":".join(one) for one in self.inputs]
        for place in sorted(range(len(names)), key=lambda place: len(self.inputs[place])):
            while names[place].lower() in taken:
                names[place] += "_"
            taken.add(names[place].lower())
        return names

    def sums(self, x: Matrix, slopes: Floats) -> Floats:
        """Rows × parts: Σ slope × column, over the columns of each."""
        sums = np.zeros((len(x), len(self)), order="F")
        dense, owners = np.asarray(x.dense), self.of_columns[x.dense_at]
        for part in np.unique(owners).tolist():
            own = np.flatnonzero(owners == part)
            sums[:, part] = dense[:, own] @ slopes[x.dense_at[own]]
        if x.block is not None:
            from scipy.sparse import csr_array

            entries = slopes, self.of_columns, np.arange(len(slopes) + 1)
            sums += _product(x.block, csr_array(entries, shape=(len(slopes), len(self))))
        return sums


def _product(block: Codes | Sparse | BasisProduct, table: csr_array) -> Floats:
    if isinstance(block, BasisProduct):
        return _product(block.block, block.basis @ table)
    return np.asarray((block.csr @ table).toarray())


@dataclass(frozen=True, eq=False)
class Contributions:
    """Those of a fit, to each of its scores that has terms. Tables are scores × rows × parts."""

    fit: Fit

    @cached_property
    def parts(self) -> Parts:
        return Parts.of(self.fit.design)

    @cached_property
    def centres(self) -> Floats:
        """Scores × parts: the training means of the `uncentred` values."""
        means, parts = self.fit.means, self.parts
        if means is None or math.isnan(means.offset):
            raise UsageError(
                "contributions are measured from the means of the training rows, and this model "
                "comes from a file of an earlier release, which did not keep them.\n"
                "Fit it again."
            )
        centres = np.zeros((self.count, len(parts)))
        for own, slopes in zip(centres, self.fit.slopes[1:].T, strict=False):
            own += np.bincount(parts.of_columns, slopes * means.columns, len(parts))
        if parts.of_offset is not None:
            centres[: self.count_with_offset, parts.of_offset] += means.offset
        for part, mean in zip(parts.of_effects, means.effects, strict=True):
            centres[: self.count_with_offset, part] += mean
        return centres

    @property
    def bases(self) -> Floats:
        """Each score's mean in the training rows."""
        return np.asarray(self.fit.slopes[0, : self.count] + self.centres.sum(axis=1))

    @property
    def count(self) -> int:
        """Of the scores. A cut-point or a scale has no terms, and is left out."""
        return self.fit.loss.outputs_with_columns

    @property
    def count_with_offset(self) -> int:
        """As in `Loss.scores`."""
        return 1 if self.fit.loss.has_named_scores else self.count

    def name(self, score: int, part: str) -> str:
        """As terms are named: `part`, or `Gentoo|part`."""
        return self.fit.named_scores[score].term(part)

    def parts_of(self, score: int) -> list[int]:
        """Those with a term in this score: the model of the zeros has its own."""
        parts = self.parts
        if self.fit.design.sides is None and score < self.count_with_offset:
            return list(range(len(parts)))
        own = set(parts.of_columns[self.fit.is_term[score, 1:]].tolist())
        if score < self.count_with_offset:
            own |= {parts.of_offset, *parts.of_effects}
        return [part for part in range(len(parts)) if part in own]

    def uncentred(self, rows: Rows) -> Floats:
        return self.uncentred_at(rows.batch.x, rows.used)

    def uncentred_at(self, x: Matrix, chunk: Chunk) -> Floats:
        fit, parts, design = self.fit, self.parts, self.fit.design
        table = np.array([parts.sums(x, fit.slopes[1:, k]) for k in range(self.count)])
        added = table[: self.count_with_offset]
        if parts.of_offset is not None:
            assert isinstance(design, FormulaDesign)
            offset = design.written_offset(chunk, takes_zero_exposure=True)
            added[:, :, parts.of_offset] += np.asarray(offset)
        for part, values in zip(parts.of_effects, design.row_effects(chunk), strict=True):
            added[:, :, part] += values
        return table

    def centred(self, rows: Rows) -> Floats:
        return self.uncentred(rows) - self.centres[:, None]

    def frame(self, rows: Rows) -> pl.DataFrame:
        """For each score, `base` and its parts."""
        table, columns = self.centred(rows), {}
        for score, base in enumerate(self.bases):
            columns[self.name(score, BASE)] = np.full(len(rows.batch), base)
            for part in self.parts_of(score):
                columns[self.name(score, self.parts.names[part])] = table[score, :, part]
        return rows.with_gaps(pl.DataFrame(columns))

    # Comparing inputs

    @property
    def are_of_classes(self) -> bool:
        """Whether the scores are those of three classes or more, and count only by differences."""
        return self.count > 1 and not self.fit.loss.has_named_scores

    @cached_property
    def compared_names(self) -> list[str]:
        """Of the last axis of `comparable`."""
        if self.are_of_classes:
            return self.parts.names
        return [self.name(score, self.parts.names[part]) for score, part in self._pairs()]

    def comparable(self, table: Floats) -> Floats:
        """For classes, each one's values less the mean of all, so that none is a baseline.
        Otherwise a table of one layer, with the parts of all scores side by side."""
        if self.are_of_classes:
            absent = len(self.fit.response.labels) - len(table)
            table = np.pad(table, [(absent, 0), (0, 0), (0, 0)])
            with np.errstate(invalid="ignore"):
                return np.asarray(table - table.mean(axis=0))
        scores, parts = np.array(list(self._pairs()), dtype=np.intp).reshape(-1, 2).T
        return table[scores, :, parts].T[None]

    def reasons(self, rows: Rows, count: int) -> pl.DataFrame:
        """The largest contributions, whatever their signs, and their names.
        Among classes, they are those to the predicted one."""
        if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
            raise UsageError(
                f"the number of reasons cannot be {count!r}.\nGive a whole number, such as 3."
            )
        if not self.parts:
            raise UsageError("this model has no inputs, so no reasons.\nGive it some terms.")
        layers = self.comparable(self.centred(rows))
        values = layers[0]
        if self.are_of_classes:
            predicted = self.fit.loss.likeliest(self.fit.scores(rows.batch))
            values = layers[predicted, np.arange(len(predicted))]
        order = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
        names, columns = pl.Series(self.compared_names, dtype=pl.String), list[pl.Series]()
        for rank, places in enumerate(order.T, start=1):
            columns += [
                names.gather(places).alias(f"reason_{rank}"),
                pl.Series(f"contribution_{rank}", values[np.arange(len(values)), places]),
            ]
        return rows.with_gaps(pl.DataFrame(columns))

    def _pairs(self) -> Iterator[tuple[int, int]]:
        return ((score, part) for score in range(self.count) for part in self.parts_of(score))


def contributions_of(fit: Fit, rows: Rows) -> pl.DataFrame:
    return Contributions(fit).frame(rows)


def reasons_of(count: int, fit: Fit, rows: Rows) -> pl.DataFrame:
    return Contributions(fit).reasons(rows, count)
