"""Least squares without a fold, and its error on that fold, from cross-products alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.dataset import Dataset
from leastwise.dataset.dataset import as_least_squares
from leastwise.dataset.tables import TableCoder, coder_of, design_of
from leastwise.fitting.ranges import check_range
from leastwise.formula import FormulaDesign
from leastwise.formula.pooling import change_of_basis
from leastwise.inference.mean_error import MeanError
from leastwise.matrix.doubledouble import FULL_DEPTH, Numbers, as_float64, in_precision_of
from leastwise.running.stream import Stream
from leastwise.selection.datasets import usable_rows
from leastwise.selection.study import Study
from leastwise.selection.summaries import FoldSummaries, summarise
from leastwise.solvers.direct import WANTED_DIGITS, LeastSquares
from leastwise.sources import Chunk
from leastwise.summaries import CrossProducts

T = TypeVar("T")


class NeedsPrecision(Exception):
    """The sums must be done again, at the depth `args[0]`."""


@dataclass(frozen=True, eq=False)
class SummedSplit:
    """The rows outside and inside a fold, in the columns that those outside would give."""

    fold: int
    design: FormulaDesign
    training: CrossProducts
    held_out: CrossProducts | None  # None if none of its rows can be predicted


@dataclass(frozen=True, eq=False)
class FoldSums:
    study: Study
    data: Dataset
    summaries: FoldSummaries
    depth: int = 0

    @classmethod
    def run_precisely(cls, study: Study, index: int, work: Callable[[FoldSums], T]) -> T:
        """Do the work on one formula's float64 sums, and on better ones if it asks for them."""
        sums = cls(study, study.datasets[index], study.summaries[index])
        try:
            return work(sums)
        except NeedsPrecision as need:
            deeper = replace(sums, depth=need.args[0])
        if sums.summaries.has_products:
            deeper = replace(deeper, summaries=deeper._summarise(usable_rows(sums.data)))
        return work(deeper)

    def whole(self) -> CrossProducts:
        """Of all the rows, with a column for every level."""
        products = self.summaries.whole.products or self.data.summarise(self.depth)[1]
        check_range(products, self.data.design)
        return products

    def splits(self) -> Iterator[SummedSplit]:
        return (
            self._splits_from_summaries()
            if self.summaries.has_products
            else map(self._split_from_rows, self.study.tested)
        )

    def require_precision(self, solution: LeastSquares) -> None:
        if not self.depth and (depth := solution.depth_needed()):
            raise NeedsPrecision(depth)

    def squared_errors(self, products: CrossProducts, origin: Floats, relations: Numbers) -> Floats:
        """Σ w r² = cᵀ S c, where r = ([1, x, y] − origin) · c, for each column c of `relations`."""
        products = products.with_origin(origin)
        terms = relations * (products.sums @ relations)
        squares = as_float64(np.ones((1, len(origin))) @ terms)[0]
        noise = np.sum((as_float64(relations) * products.noise[:, None]) ** 2, axis=0)
        # With too few rows a training error of 0 is no news, and a small fold's may be chance.
        rows = self.data.census.rows
        matters = min(100 * products.rows / rows, 1.0) if rows >= len(origin) else 0.0
        if not self.depth and np.any(matters * noise > 10.0**-WANTED_DIGITS * squares):
            raise NeedsPrecision(FULL_DEPTH)
        errors: Floats = np.maximum(squares, 0.0)
        return errors

    def errors(self, split: SummedSplit, origin: Floats, relations: Numbers) -> MeanError:
        if split.held_out is None:
            return MeanError.of_fold(0.0, np.zeros(relations.shape[1]))
        squares = self.squared_errors(split.held_out, origin, relations)
        return MeanError.of_fold(split.held_out.weight, squares)

    def _summarise(self, chunks: Stream[Chunk]) -> FoldSummaries:
        work = partial(summarise, [coder_of(self.data)], [self.depth], self.study.folds)
        return chunks.sum(work)[0]

    def _splits_from_summaries(self) -> Iterator[SummedSplit]:
        summed, scorable = design_of(self.data), self.summaries
        if self.study.unseen.folds_of_levels:
            scorable = self._summarise(self.study.scorable_rows(self.data))
        keys = [str(key) for key in self.whole().keys]
        for fold, others in self.summaries.training(self.study.folds):
            states = (others.design or summed).states
            design = replace(summed, states=states, levels=others.levels)
            with self.study.naming_fold(fold):
                basis = change_of_basis(design, summed, keys)
            held = scorable.by_fold[fold].products if fold in scorable.by_fold else None
            assert others.products is not None
            convert = partial(_in_columns, keys, basis, design.keys)
            yield SummedSplit(fold, design, convert(others.products), held and convert(held))

    def _split_from_rows(self, fold: int) -> SummedSplit:
        with self.study.naming_fold(fold):
            training, products = self.study.training(self.data, fold).summarise(self.depth)
        coder = coder_of(training)
        held = self.study.held_out(self.data, fold).sum(partial(_products, coder, self.depth))
        held = replace(held, keys=tuple(coder.design.keys))
        return SummedSplit(
            fold, coder.design, products.select(coder.design.keys), held if held.rows else None
        )


def relations_of(
    products: CrossProducts, intercept: bool, slopes: Floats
) -> tuple[Floats, Numbers]:
    """An origin, and c = [−b₀, −b, 1] about it for each column b of `slopes`, with the best b₀."""
    ones = np.ones((1, slopes.shape[1]))
    relations = in_precision_of(products.sums, np.vstack([np.zeros_like(ones), -slopes, ones]))
    if not intercept:
        return np.zeros_like(products.origin), relations
    relations[:1] = -(products.sums[:1] @ relations) / products.sums[0, 0]
    return products.origin, relations


def with_intercepts(products: CrossProducts, intercept: bool, slopes: Floats) -> Floats:
    """A row [b₀, b] for each column b of `slopes`, with b₀ = ȳ − x̄·b."""
    first = np.zeros(slopes.shape[1])
    if intercept:
        first = products.response_mean - products.column_means @ slopes
    return np.column_stack([first, slopes.T])


def _in_columns(
    summed: list[str], basis: Floats | None, wanted: list[str], products: CrossProducts
) -> CrossProducts:
    if basis is not None:
        products = products.select(summed).in_basis(basis)
    return products.select(wanted)


def _products(coder: TableCoder, depth: int, chunk: Chunk) -> CrossProducts:
    return CrossProducts.of(as_least_squares(coder, coder.batch(chunk, depth > 0)), depth)
