"""The random effects of some rows, which stay theirs while an input is varied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Ints
from leastwise.formula import FormulaDesign
from leastwise.formula.language.syntax import Name
from leastwise.formula.values.assembly import assemble
from leastwise.formula.values.evaluation import Evaluation, GivenLevels
from leastwise.sources import Chunk, Kind


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """So a plot of (1 | block:variety) keeps its own effect under every variety."""

    design: FormulaDesign
    values: Sequence[Floats]  # for each grouping, rows × [1, z]
    # Under `learn` they only shrink a category or a pair, and so change with the inputs.
    follow_inputs: bool = False

    @classmethod
    def of(cls, design: FormulaDesign, chunk: Chunk) -> GroupEffects:
        """Those of a level that the fit never saw are 0."""
        evaluation, values = design.evaluation(chunk), []
        for one, effects in zip(design.coded_groupings, design.random_effects or (), strict=True):
            codes = one.codes(evaluation)
            values.append(np.where(codes[:, None] < 0, 0.0, effects[codes]))
        return cls(design, values)

    def take(self, rows: Ints) -> GroupEffects:
        return replace(self, values=[one[rows] for one in self.values])

    def vary_with(self, inputs: Sequence[str]) -> bool:
        factors = (one for grouping in self.design.groupings for one in grouping.factors)
        return any(name in inputs for one in factors for name in one.inputs)

    def regroup_with(self, inputs: Sequence[str]) -> bool:
        """Whether a change in these moves a row to another level."""
        factors = (one for grouping in self.design.groupings for one in grouping.category.factors)
        return self.follow_inputs and any(name in inputs for one in factors for name in one.inputs)

    def scores(self, chunk: Chunk, held: GivenLevels) -> Floats:
        """What they add to each row's score, at these inputs."""
        design, total = self.design, np.zeros(len(chunk))
        values = (
            self.of(design, _as_held(chunk, held)).values if self.follow_inputs else self.values
        )
        evaluation = Evaluation(chunk, design.types, design.states, given=held)
        for one, own in zip(design.coded_groupings, values, strict=True):
            total += own[:, 0]
            if one.layout.width:
                z = assemble(one.layout, evaluation, 0).to_numpy()
                total += np.einsum("ij,ij->i", own[:, 1:], z)
        return total


def _as_held(chunk: Chunk, held: GivenLevels) -> Chunk:
    """Text that is held at a level has it in its cells."""
    for factor, (labels, codes) in held.items():
        if isinstance(factor.node, Name) and factor.kind is Kind.TEXT:
            cells = pl.Series(factor.node.name, list(labels), dtype=pl.String)
            chunk = chunk.with_column(cells.gather(codes))
    return chunk
