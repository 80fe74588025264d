"""The constraints that hold as equalities at a fit, and what they leave free."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.saved import decode, encode, typed
from leastwise.solvers.constrained.quadratic import (
    InfeasibleError,
    independent_rows,
    minimise_quadratic,
    null_space,
)


@dataclass(frozen=True, eq=False)
class Binding:
    """`rows` b = `values`, for the flattened coefficients b. Some rows may imply others."""

    names: tuple[str, ...]
    rows: Floats
    values: Floats

    def to_dict(self) -> dict[str, object]:
        table = np.column_stack([self.rows, self.values])
        return {"names": list(self.names), "rows": encode(table)}

    @classmethod
    def from_dict(cls, content: dict[str, object], size: int) -> Binding:
        names = tuple(typed(content["names"], list[str]))
        table = decode(content["rows"], len(names), size + 1)
        return cls(names, table[:, :-1], table[:, -1])

    @cached_property
    def free(self) -> Floats:
        """Its columns span the moves of the coefficients that keep every equality."""
        return null_space(self.rows)

    @property
    def rank(self) -> int:
        """The degrees of freedom that they give back."""
        return len(self.free) - int(self.free.shape[1])

    @property
    def is_fixed(self) -> Mask:
        return np.asarray(~self.free.any(axis=1))

    def leaves_free(self, contrasts: Floats) -> Mask:
        """For each row, a combination of the coefficients: whether it can vary while those
        before it are held."""
        return independent_rows(np.vstack([self.rows, contrasts]))[len(self.rows) :]

    def allows_zero(self, contrasts: Floats) -> bool:
        """Whether those combinations can all be 0."""
        size = self.rows.shape[1]
        both = np.vstack([self.rows, contrasts]), np.pad(self.values, (0, len(contrasts)))
        try:
            minimise_quadratic(np.eye(size), np.zeros(size), None, both)
        except InfeasibleError:
            return False
        return True

    def restrict(self, root: Floats) -> Floats:
        """From F with F Fᵀ = H⁻¹, the same along the equalities."""
        return np.asarray(root @ np.linalg.qr(null_space(self.rows @ root)).Q)

    def fixes(self, contrasts: Floats) -> Mask:
        """For each row by itself, whether its value is settled."""
        moves, sizes = contrasts @ self.free, np.abs(contrasts) @ np.abs(self.free)
        return np.asarray((np.abs(moves) <= 1e-9 * sizes).all(axis=1))
