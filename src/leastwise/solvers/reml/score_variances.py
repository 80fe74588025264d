"""The variance of each row's score, from the inverse Hessian at the entries that rows can reach."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.matrix.groups import GroupedBatch, GroupRows
from leastwise.objective.passes import shifted
from leastwise.solvers.reml.equations import Solution
from leastwise.solvers.reml.sparse_factor import Pair, transform_blocks
from leastwise.summaries.mixed import pair_levels
from leastwise.summaries.variances import RowVariances


@dataclass(frozen=True, eq=False)
class ScoreVariances:
    """mᵀ H⁻¹ m for a row's columns m, over the coefficients that are integrated out. That is
    zᵀ C⁻¹ z + ‖mᵀ G‖²: see `Solution.integrated_root`."""

    origin: Floats
    dense: RowVariances  # G, for [1, x] − origin
    following: Sequence[Floats]  # G, for each grouping: ([1, z] − origin) × levels × columns
    levels: Sequence[Floats]  # the blocks of C⁻¹, for [1, z] − origin
    pairs: Mapping[Pair, tuple[Ints, Floats]]  # a sorted key for each pair of levels, and its block

    @classmethod
    def of(cls, solution: Solution) -> ScoreVariances:
        coordinates, factor, root = solution.coordinates, solution.factor, solution.integrated_root
        back = [one.T for one in solution.scales.loadings]
        dense = coordinates.expand(root[coordinates.group_size :] * solution.scales.dense[:, None])
        pairs = {}
        for (j, k), blocks in factor.pair_blocks().items():
            rows, columns = pair_levels(solution.equations.sums.pairs[j, k])
            keys = rows * coordinates.groups[k].levels + columns
            pairs[j, k] = keys, transform_blocks(blocks, back[j], back[k])
        return cls(
            coordinates.origin,
            RowVariances(dense),
            [
                np.tensordot(own.T, one.part(root), 1)
                for own, one in zip(back, coordinates.groups, strict=True)
            ],
            list(map(transform_blocks, factor.level_blocks(), back, back)),
            pairs,
        )

    def __call__(self, rows: GroupedBatch) -> Floats:
        groups, variances = rows.groups, self._of_dense(rows)
        for group, blocks in zip(groups, self.levels, strict=True):
            variances += _bilinear(group, blocks.take(group.codes, axis=0), group)
        for (j, k), (keys, blocks) in self.pairs.items():
            own = groups[j].codes.astype(np.int64) * len(groups[k].keys) + groups[k].codes
            variances += 2 * _bilinear(groups[j], blocks[np.searchsorted(keys, own)], groups[k])
        return variances

    def _of_dense(self, rows: GroupedBatch) -> Floats:
        factor, variances = self.dense.factor, np.zeros(len(rows))
        if not factor.shape[1]:
            return variances
        x = shifted(rows.batch, self.origin[1:]).x
        if not rows.groups:
            return self.dense(x)
        for run in tuning.runs(len(rows), tuning.block_rows(factor.shape[1], 2048)):
            scores = x[run].matvec(factor)
            for group, following in zip(rows.groups, self.following, strict=True):
                scores += group[run].matvec(following)
            variances[run] = np.einsum("ij,ij->i", scores, scores)
        return variances


def _bilinear(left: GroupRows, blocks: Floats, right: GroupRows) -> Floats:
    return np.asarray(np.einsum("in,nij,jn->n", left.values, blocks, right.values))
