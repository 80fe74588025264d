"""The random effects of some rows, which stay theirs while an input is varied."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.formula import FormulaDesign
from leastwise.formula.assembly import assemble
from leastwise.formula.evaluation import Evaluation, GivenLevels
from leastwise.sources import Chunk


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """So a plot of (1 | block:variety) keeps its own effect under every variety."""

    design: FormulaDesign
    values: Sequence[Floats]  # for each grouping, rows × [1, z]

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

    def scores(self, chunk: Chunk, held: GivenLevels) -> Floats:
        """What they add to each row's score, at these inputs."""
        design, total = self.design, np.zeros(len(chunk))
        evaluation = Evaluation(chunk, design.types, design.states, given=held)
        for one, own in zip(design.coded_groupings, self.values, strict=True):
            total += own[:, 0]
            if one.layout.width:
                z = assemble(one.layout, evaluation, 0).to_numpy()
                total += np.einsum("ij,ij->i", own[:, 1:], z)
        return total
