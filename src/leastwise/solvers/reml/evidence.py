"""How much each block of a fit adds to its marginal likelihood, with no fit that lacks it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.matrix.inverses import inverse_cholesky


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of the dense u over the root of the dispersion. Their prior is standard normal."""

    mean: Floats
    root: Floats  # F, where their covariance is F Fᵀ
    spans: Mapping[str, slice]

    def evidence(self, name: str) -> float:
        """By Savage and Dickey's ratio, the prior's density at 0 over the posterior's:
        (uᵀ Σ⁻¹ u + log |Σ|) / 2 for this block."""
        whitener = self._whitener(name)
        z = whitener @ self.mean[self.spans[name]]
        return float(z @ z / 2 - np.log(whitener.diagonal()).sum())

    def without(self, name: str) -> Posterior:
        """Given that the block is 0."""
        at, whitener = self.spans[name], self._whitener(name)
        axes = whitener @ self.root[at]
        moves = self.root @ axes.T
        mean = self.mean - moves @ (whitener @ self.mean[at])
        return replace(self, mean=mean, root=self.root - moves @ axes)

    def _whitener(self, name: str) -> Floats:
        own = self.root[self.spans[name]]
        return inverse_cholesky(own @ own.T + 1e-14 * np.eye(len(own)))
