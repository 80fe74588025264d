"""The error in the score of a new row, from what a fit with random effects has kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints, Mask
from leastwise.matrix import Matrix
from leastwise.matrix.groups import GroupRows
from leastwise.penalty import Penalty, RandomBlock
from leastwise.solvers.reml.coordinates import Coordinates, GroupCoordinates
from leastwise.solvers.reml.sparse_factor import Pair, SparseFactor, SparseStructure
from leastwise.summaries.mixed import MixedSums, pair_levels


@dataclass(frozen=True, eq=False)
class PredictionErrors:
    """With effects of covariance φ Λ Λᵀ, C = Λᵀ Zᵀ W Z Λ + I, and R = Λ C⁻¹ Λᵀ Zᵀ W X.

    Were the coefficients known, a row's effects would be off by a variance φ zᵀ Λ C⁻¹ Λᵀ z. The
    effects make up for some of an error in the coefficients, which leaves that of x − Rᵀ z.
    A level that the fit never saw has no part in either.
    """

    groups: Sequence[GroupCoordinates]  # whose `in_data` is Λ
    sums: MixedSums
    factor: SparseFactor
    following: Floats  # C⁻¹ Λᵀ Zᵀ W [1, X]

    @classmethod
    def of(
        cls, blocks: Sequence[RandomBlock], roots: Sequence[Floats], sums: MixedSums
    ) -> PredictionErrors | None:
        """`roots` are each grouping's Λ. None if C has no affordable factor."""
        layout = Coordinates.of(Penalty(groupings=tuple(blocks)), sums.select(()), True).groups
        groups = [replace(one, in_data=root) for one, root in zip(layout, roots, strict=True)]
        if (structure := SparseStructure.of(groups, sums)) is None:
            return None
        factor = structure.factorise(sums, [one.basis for one in groups])
        origin = sums.products.design_origin
        table = np.empty((sum(one.size for one in groups), len(origin)))
        for group, level in zip(groups, sums.levels, strict=True):
            group.part(table)[:] = np.tensordot(group.basis.T, level.cross[..., :-1], 1)
        following = factor.solve(table)
        return cls(groups, sums, factor, following + following[:, :1] * origin)

    def loaded(self, rows: Sequence[GroupRows]) -> list[Floats]:
        """Λᵀ z for each grouping, as columns × rows."""
        both = zip(self.groups, rows, strict=True)
        return [group.basis.T @ own.about(group.origin).values for group, own in both]

    def contrasts(self, x: Matrix, codes: Sequence[Ints], loaded: Sequence[Floats]) -> Floats:
        """[1, x] − Rᵀ z, for each row."""
        table = np.column_stack([np.ones(len(x)), x.to_numpy()])
        for group, levels, columns in zip(self.groups, codes, loaded, strict=True):
            for following, column in zip(group.part(self.following), columns, strict=True):
                table -= following[levels] * np.where(levels < 0, 0.0, column)[:, None]
        return table

    def of_effects(self, codes: Sequence[Ints], loaded: Sequence[Floats]) -> Floats:
        """zᵀ Λ C⁻¹ Λᵀ z, for each row."""
        variances = np.zeros(len(codes[0]))
        for levels, columns, blocks in zip(codes, loaded, self._level_blocks, strict=True):
            own = np.einsum("in,nij,jn->n", columns, blocks[levels], columns)
            variances += np.where(levels < 0, 0.0, own)
        for j, k in self.sums.pairs:
            at: Mask = (codes[j] >= 0) & (codes[k] >= 0)
            blocks = self._blocks_between((j, k), codes[j][at], codes[k][at])
            variances[at] += 2 * np.einsum(
                "in,nij,jn->n", loaded[j][:, at], blocks, loaded[k][:, at]
            )
        return variances.clip(0)

    @cached_property
    def _level_blocks(self) -> list[Floats]:
        return self.factor.level_blocks()

    @cached_property
    def _pair_blocks(self) -> dict[Pair, tuple[Ints, Floats]]:
        """A sorted key for each two levels that shared a row, and their block of C⁻¹."""
        found = {}
        for pair, blocks in self.factor.pair_blocks().items():
            keys = self._keys(pair, *pair_levels(self.sums.pairs[pair]))
            order = np.argsort(keys)
            found[pair] = keys[order], blocks[order]
        return found

    def _keys(self, pair: Pair, firsts: Ints, seconds: Ints) -> Ints:
        return firsts.astype(np.int64) * self.groups[pair[1]].levels + seconds

    def _blocks_between(self, pair: Pair, firsts: Ints, seconds: Ints) -> Floats:
        (keys, known), wanted = self._pair_blocks[pair], self._keys(pair, firsts, seconds)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        blocks, is_new = known[places], keys[places] != wanted
        if is_new.any():
            ours, theirs = (self.groups[place] for place in pair)
            firsts, seconds = firsts[is_new], seconds[is_new]
            if len(np.unique(seconds)) <= len(np.unique(firsts)):
                blocks[is_new] = self._solved_blocks(ours, firsts, theirs, seconds)
            else:
                blocks[is_new] = self._solved_blocks(theirs, seconds, ours, firsts).swapaxes(1, 2)
        return np.asarray(blocks)

    def _solved_blocks(
        self, ours: GroupCoordinates, firsts: Ints, theirs: GroupCoordinates, seconds: Ints
    ) -> Floats:
        """From the whole columns of C⁻¹ for each distinct one of the second levels."""
        size, blocks = len(self.following), np.empty((len(firsts), ours.width, theirs.width))
        distinct, places = np.unique(seconds, return_inverse=True)
        for run in tuning.runs(len(distinct), tuning.block_rows(size, 16)):
            levels, at = distinct[run], np.flatnonzero((places >= run.start) & (places < run.stop))
            for column in range(theirs.width):
                units = np.zeros((size, len(levels)))
                theirs.part(units)[column, levels, np.arange(len(levels))] = 1.0
                solved = ours.part(self.factor.solve(units))
                blocks[at, :, column] = solved[:, firsts[at], places[at] - run.start].T
        return blocks
