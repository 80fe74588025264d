"""Crossed groupings too large to factorise: conjugate gradients, and traces by random probes.

The largest grouping is still eliminated exactly, which leaves S = C₂₂ − C₂₁ C₁₁⁻¹ C₁₂. For signs z,
the mean of (S⁻¹ z) zᵀ is S⁻¹. The probes are fixed, so the search sees a smooth function.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.compiled import calls
from leastwise.compiled.arguments import Entries, aligned_empty, aligned_zeros
from leastwise.errors import DataError
from leastwise.running.stream import merge_all
from leastwise.running.threads import in_order, thread_count
from leastwise.solvers.conjugate import conjugate_steps, dots
from leastwise.solvers.reml.coordinates import GroupCoordinates
from leastwise.solvers.reml.sparse_factor import Pair, transform_blocks
from leastwise.summaries.mixed import MixedSums, pair_levels

if TYPE_CHECKING:
    from scipy.sparse import bsr_array

PROBES = calls.TABLE_COLUMNS
_FEW_LEVELS = 2 * PROBES  # for which unit vectors serve as probes, and are exact
_TOLERANCE, _PROBE_TOLERANCE = 1e-8, 1e-5  # of the residual, beside the first
_MOST_STEPS = 20_000
_THREADED_PAIRS = 2**18


@dataclass(frozen=True, eq=False)
class ProbedStructure:
    groups: Sequence[GroupCoordinates]
    seed: int
    # Each of the last sums' pairs of groupings, as a sparse matrix for each two columns.
    _tables: dict[int, tuple[MixedSums, dict[Pair, list[list[Entries]]]]] = field(
        default_factory=dict
    )

    def factorise(self, sums: MixedSums, loadings: Sequence[Floats]) -> ProbedFactor:
        if id(sums) not in self._tables:
            self._tables.clear()
            self._tables[id(sums)] = (
                sums,
                {pair: _as_entries(one) for pair, one in sums.pairs.items()},
            )
        blocks = [
            transform_blocks(level.blocks, own, own) + np.eye(own.shape[1])
            for level, own in zip(sums.levels, loadings, strict=True)
        ]
        return ProbedFactor(self, sums, self._tables[id(sums)][1], loadings, blocks)

    @cached_property
    def largest(self) -> int:
        return next(place for place, group in enumerate(self.groups) if not group.start)

    @cached_property
    def probes(self) -> tuple[Floats, Floats]:
        """Coefficients × probes, and probes × the `PROBES` independent sets that they make.

        Each column of each grouping has its own, or the noise from a large variance would drown
        the slope of a small one.
        """
        rng, size = np.random.default_rng(self.seed), sum(one.size for one in self.groups)
        tables, sets = [], []
        for group in (one for one in self.groups if one.start):
            for column in range(group.width):
                is_exact = group.levels <= _FEW_LEVELS
                signs = rng.choice([-1.0, 1.0], (group.levels, PROBES)) / math.sqrt(PROBES)
                own = np.eye(group.levels) if is_exact else signs
                tables.append(table := np.zeros((size, own.shape[1])))
                group.part(table)[column] = own
                sets.append(np.zeros((group.levels, PROBES)) if is_exact else np.eye(PROBES))
        return np.hstack(tables), np.vstack(sets)


@dataclass(frozen=True, eq=False)
class ProbedFactor:
    structure: ProbedStructure
    sums: MixedSums
    tables: dict[Pair, list[list[Entries]]]
    loadings: Sequence[Floats]
    blocks: Sequence[Floats]  # of C, for each level
    log_determinant: None = None

    def solve(self, table: Floats, tolerance: float = _TOLERANCE) -> Floats:
        solution = np.empty(table.shape)
        for run in tuning.runs(table.shape[1], PROBES):
            count, right = table[:, run].shape[1], aligned_zeros(len(table), PROBES)
            right[:, :count] = table[:, run]
            solution[:, run] = self._solve(right, tolerance)[:, :count]
        return solution

    def level_blocks(self) -> list[Floats]:
        found = []
        for place, group in enumerate(self.structure.groups):
            blocks = np.einsum("ilp,jlp->lij", *map(group.part, self._probed))
            found.append((blocks + blocks.mT) / 2 + (0.0 if group.start else self._inverses[place]))
        return found

    def pair_blocks(self) -> dict[Pair, Floats]:
        found = {}
        for pair, sums in self.sums.pairs.items():
            first, second = (self.structure.groups[j] for j in pair)
            # The probes go on a side that is not the largest grouping's.
            ours, theirs = self._probed if second.start else self._probed[::-1]
            rows, columns = pair_levels(sums)
            parts = (
                np.einsum(
                    "inp,jnp->nij",
                    first.part(ours)[:, rows[run]],
                    second.part(theirs)[:, columns[run]],
                )
                for run in tuning.runs(len(rows), tuning.SAMPLE_ROWS)
            )
            found[pair] = np.concatenate(list(parts))
        return found

    def trace_errors(self) -> list[Floats]:
        """For each grouping, sets × columns × columns. The sum of squares of any linear function
        of these is the variance that the probes add to it, as a function of the summed blocks."""
        sets, found = self.structure.probes[1], []
        for group in self.structure.groups:
            each = np.einsum("ilp,jlp->ijp", *map(group.part, self._probed)) @ sets
            each = np.moveaxis(each + each.transpose(1, 0, 2), 2, 0) / 2
            found.append((each - each.mean(axis=0)) * math.sqrt(PROBES / (PROBES - 1)))
        return found

    @cached_property
    def _inverses(self) -> list[Floats]:
        return [
            1 / one if one.shape[1] == 1 else np.asarray(np.linalg.inv(one)) for one in self.blocks
        ]

    @cached_property
    def _probed(self) -> tuple[Floats, Floats]:
        """X and Z, with C⁻¹ ≈ X Zᵀ + the largest grouping's own inverse."""
        probes = self.structure.probes[0]
        solved, extended = self.solve(probes, _PROBE_TOLERANCE), probes.copy()
        for run in tuning.runs(probes.shape[1], PROBES):
            count, own = probes[:, run].shape[1], aligned_zeros(len(probes) - self._head, PROBES)
            own[:, :count] = probes[self._head :, run]
            extended[: self._head, run] = -self._to_largest(own)[:, :count]
        return solved, extended

    @property
    def _head(self) -> int:
        return self.structure.groups[self.structure.largest].size

    def _solve(self, right: Floats, tolerance: float) -> Floats:
        head, solution = self._head, np.zeros_like(right)
        residuals = right[head:]
        if right[:head].any():
            solution[:head] = self._times(self._inverses, right[:head], is_largest=True)
            residuals -= self._from_largest(solution[:head])
        precondition = partial(self._times, self._inverses, is_largest=False)
        least = tolerance**2 * dots(precondition(residuals), residuals)
        steps = conjugate_steps(self._schur, precondition, residuals, solution[head:], least)
        if sum(1 for _ in islice(steps, _MOST_STEPS)) == _MOST_STEPS:
            raise DataError(
                "the levels of the groupings share too few rows for their effects to be told "
                "apart.\nLeave out a grouping, or absorb them all: y ~ x | a + b."
            )
        solution[:head] -= self._to_largest(solution[head:])
        return solution

    def _schur(self, table: Floats) -> Floats:
        found = self._times(self.blocks, table, is_largest=False)
        found -= self._from_largest(self._to_largest(table))
        others = self._parts(table)
        for place, own in self._parts(found).items():
            for other in others.keys() - {place}:
                own += self._coupling(place, other, others[other])
        return found

    def _to_largest(self, table: Floats) -> Floats:
        """C₁₁⁻¹ C₁₂ table."""
        parts = self._parts(table).items()
        total = merge_all(self._coupling(self.structure.largest, *part) for part in parts)
        return self._times(self._inverses, total.reshape(-1, PROBES), is_largest=True)

    def _from_largest(self, table: Floats) -> Floats:
        """C₂₁ table."""
        groups, largest = self.structure.groups, self.structure.largest
        found = np.empty((sum(one.size for one in groups) - self._head, PROBES))
        for place, own in self._parts(found).items():
            own[:] = self._coupling(place, largest, groups[largest].part(table))
        return found

    def _parts(self, table: Floats) -> dict[int, Floats]:
        """Of a table that lacks the largest grouping's rows."""
        return {
            place: table[one.start - self._head :][: one.size].reshape(one.width, one.levels, -1)
            for place, one in enumerate(self.structure.groups)
            if one.start
        }

    def _times(self, blocks: Sequence[Floats], table: Floats, is_largest: bool) -> Floats:
        found, largest = np.empty_like(table), self.structure.largest
        whole = self.structure.groups[largest].part
        targets = {largest: whole(found)} if is_largest else self._parts(found)
        sources = {largest: whole(table)} if is_largest else self._parts(table)
        for place, own in targets.items():
            np.einsum("lij,jlp->ilp", blocks[place], sources[place], out=own)
        return found

    def _coupling(self, place: int, other: int, table: Floats) -> Floats:
        """The block of C between two groupings, times a table of the other's."""
        is_transposed = place > other
        entries = self.tables[(other, place) if is_transposed else (place, other)]
        entries = [list(row) for row in zip(*entries, strict=True)] if is_transposed else entries
        moved = aligned_empty(len(self.loadings[other]), *table.shape[1:])
        np.einsum("ij,jlp->ilp", self.loadings[other], table, out=moved)
        multiply = _transposed_product if is_transposed else _product
        sums = [merge_all(map(multiply, row, moved)) for row in entries]
        return np.asarray(
            merge_all(
                own[:, None, None] * one
                for own, one in zip(self.loadings[place], sums, strict=True)
            )
        )


def _as_entries(pairs: bsr_array) -> list[list[Entries]]:
    count, (rows, columns) = pairs.shape[1] // pairs.blocksize[1], pairs.blocksize
    return [
        [
            Entries.of_csr(pairs.indptr, pairs.indices, pairs.data[:, i, j], count)
            for j in range(columns)
        ]
        for i in range(rows)
    ]


def _runs(entries: Entries) -> list[slice]:
    """One for each thread, with about as many entries in each."""
    assert entries.starts is not None
    count = thread_count() if len(entries.indices) > _THREADED_PAIRS else 1
    cuts = np.searchsorted(entries.starts, np.arange(count) * (len(entries.indices) / count))
    return list(map(slice, cuts.tolist(), [*cuts[1:].tolist(), entries.rows]))


def _product(entries: Entries, table: Floats) -> Floats:
    found = aligned_empty(entries.rows, PROBES)
    list(in_order(lambda run: calls.entries_matmul(entries, run, table, found), _runs(entries)))
    return found


def _transposed_product(entries: Entries, table: Floats) -> Floats:
    return merge_all(
        in_order(lambda run: calls.entries_rmatmul(entries, run, table), _runs(entries))
    )
