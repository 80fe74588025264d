"""Sums within groups of rows, such as clusters or times, kept in the order of their keys."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from leastwise import tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows
from leastwise.inference.sandwich.meat import for_every_score, is_moved, squared_moves
from leastwise.matrix import Batch, join_batches
from leastwise.matrix.doubledouble import as_float64
from leastwise.matrix.keys import Index, tally, union
from leastwise.running.stream import Stream, merge, merge_all
from leastwise.solvers.problem import Bread

if TYPE_CHECKING:
    from scipy.sparse import csc_array

GroupKeys: TypeAlias = NDArray[Any]  # integers for clusters, and floats for times

Keys = Callable[[Batch], Ints]  # the group of each row
T = TypeVar("T")

_ALL_BUT_ONE = 1 - 1e-7


@dataclass(frozen=True, eq=False)
class GroupSums:
    keys: GroupKeys  # sorted
    sums: dict[str, Floats]  # each with a row for every key

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: GroupSums) -> GroupSums:
        keys, ours, theirs = union(self.keys, other.keys)
        sums = {name: np.zeros((len(keys), *one.shape[1:])) for name, one in self.sums.items()}
        for name, total in sums.items():
            total[ours] = self.sums[name]
            total[theirs] += other.sums[name]
        return GroupSums(keys, sums)

    def scores(self, bread: Bread) -> Floats:
        """Wᵀ Σ gᵢ for each group."""
        return as_float64(self.sums["gradients"] @ bread.whitener)

    def meat(self, bread: Bread) -> Floats:
        scores = self.scores(bread)
        return scores.T @ scores

    def unknown(self, bread: Bread, hat: Bread) -> Mask:
        """The coefficients whose error cannot show in the gradients."""
        return self.exact_fits(bread, hat, self.scores(bread)).unknown(bread, hat)

    def exact_fits(self, bread: Bread, hat: Bread, scores: Floats) -> ExactFits:
        """Needs `curvature_sums`."""
        weights, means = self.sums["columns"][:, 0], as_float64(self.sums["columns"] @ hat.whitener)
        squares = np.einsum("ij,ij->i", means, means)
        is_fitted = squares > _ALL_BUT_ONE * weights
        return ExactFits(
            squared_moves(hat, means[is_fitted] / np.sqrt(squares[is_fitted, None])),
            squared_moves(bread, scores),
            float(self.sums["squares"].sum()),
            float(weights.sum()),
        )


@dataclass(frozen=True, eq=False)
class ExactFits:
    """Sums over whole groups, which tell what the model fits exactly.

    If the columns span the indicator of a group, its residuals sum to 0 whatever its errors are.
    Then its mean row has leverage 1: ‖Wᵀ Σ w c x‖² = Σ w c, for curvatures c. Other terms of a
    single group, such as its own slope, show by a variance of next to nothing. W is that of `hat`:
    see `of_one_score`.
    """

    moves: Floats  # of each column, along the mean rows of leverage 1
    variances: Floats
    squares: float
    weight: float

    def __add__(self, other: ExactFits) -> ExactFits:
        return ExactFits(*merge((*vars(self).values(),), (*vars(other).values(),)))

    def unknown(self, bread: Bread, hat: Bread) -> Mask:
        least = 1e-14 * self.squares / self.weight if bread.outputs == 1 and self.weight else 1e-10
        is_nothing: Mask = self.variances < least * np.sum(bread.factor**2, axis=1)
        return for_every_score(bread, is_moved(hat, self.moves, 1e-10)) | is_nothing


class RowGroups:
    """The rows of one batch, by their keys."""

    def __init__(self, bread: Bread, batch: Batch, keys: GroupKeys) -> None:
        self.bread, self.batch = bread, batch
        if (keys := np.asarray(keys)).dtype == np.int64:
            self.keys = tally(keys)[0]
            self._members = Index(self.keys).codes(keys)
        else:
            self.keys, self._members = np.unique(keys, return_inverse=True)
        self._starts = np.arange(len(batch) + 1, dtype=self._members.dtype)
        slopes, curvatures = bread.derivatives(batch)
        self.slopes = np.asarray(batch.weighted(slopes))  # rows × outputs
        self.curvatures = np.asarray(batch.row_weights * (curvatures if bread.outputs == 1 else 1))

    def gradient_sums(self, **more: Floats) -> GroupSums:
        """The gradients, and any `more` sums."""
        count, width = self.bread.outputs - self.bread.constants, self.batch.x.width
        parts = [self.columns(slopes) for slopes in self.slopes.T[:count]]
        for slopes in self.slopes.T[count:]:
            parts += [self.totals(slopes)[:, None], np.zeros((len(self.keys), width))]
        return GroupSums(self.keys, {"gradients": np.hstack(parts), **more})

    def curvature_sums(self) -> dict[str, Floats]:
        """The sums that tell whether the model fits a group's mean exactly."""
        squares = self.totals(self.slopes[:, 0] ** 2)
        return {"columns": self.columns(self.curvatures), "squares": squares}

    def membership(self, values: Floats) -> csc_array:
        """Groups × rows, with each row's value in its group's place."""
        from scipy.sparse import csc_array

        return csc_array((values, self._members, self._starts), (len(self.keys), len(values)))

    def totals(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._members, values, len(self.keys)), np.float64)

    def columns(self, values: Floats) -> Floats:
        """Σ v ([1, x] − origin) in each group."""
        x, origin = self.batch.x, self.bread.origin[1:]
        dense = np.zeros((len(self.keys), 1 + len(x.dense_at)))
        rows = Rows(np.asarray(x.dense), None, values)
        calls.sums_by_code(rows, origin[x.dense_at], self._members, dense)
        if not x.block:
            return dense
        sums = np.empty((len(self.keys), 1 + x.width))
        sums[:, 1:] = (self.membership(values) @ x.sparse).toarray() - np.outer(dense[:, 0], origin)
        sums[:, np.r_[0, 1 + x.dense_at]] = dense
        return sums


def sum_in_blocks(summarise: Callable[[Batch], T], bread: Bread, batch: Batch) -> T:
    """Each row may be a group, whose sums are as wide as the coefficients are many."""
    return merge_all(map(summarise, batch.cut(tuning.BATCH_CELLS // len(bread.whitener) + 1)))


def whole_groups(batches: Stream[Batch], keys: Keys, count: int) -> Stream[Batch]:
    """The rows in `count` buckets, with each group whole in one."""
    return batches.regroup(partial(_deal, keys, count), join_batches, count)


def _deal(keys: Keys, count: int, batch: Batch) -> list[Batch]:
    return batch.deal(keys(batch), count)
