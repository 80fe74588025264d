"""Fitting a model again to its training rows, less some terms or some rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.dataset import Dataset, Given, Needs, reopen
from leastwise.dataset.tables import train_design
from leastwise.errors import DataError, counted
from leastwise.fitting.plan import Request
from leastwise.fitting.route import fit_with_estimate
from leastwise.formula import Design, FormulaDesign
from leastwise.matrix import Batch
from leastwise.results import Fit, Settings
from leastwise.running.cluster import runner_for
from leastwise.solvers import Estimate
from leastwise.sources import Chunk

if TYPE_CHECKING:
    from distributed import Client

Piece = Chunk | Batch  # of a table, or of arrays


@dataclass(frozen=True, eq=False)
class Refits:
    fit: Fit
    data: Dataset

    @classmethod
    def of(
        cls,
        fit: Fit,
        given: Given,
        roles: Mapping[str, str | Sequence[str]] | None = None,
        batch_rows: int | None = None,
        client: Client | None = None,
    ) -> Refits:
        needs = Needs(fit.settings.roles if roles is None else roles, optional_roles=())
        data = reopen(
            fit.design.for_refit(),
            given,
            needs,
            loss=fit.loss,
            batch_rows=batch_rows,
            runner=runner_for(client),
        )
        if isinstance(data.design, FormulaDesign):
            data = (
                train_design(data)
                if data.design.learners.keys() - data.design.states.calls
                else data
            )
            data = replace(data, pieces=data.pieces.with_positions().cached())
        return cls(fit, data)

    def refit_and_verify(self, settings: Settings) -> tuple[Fit, Estimate]:
        """The same fit again, which shows that these are its rows."""
        fit, (again, estimate) = self.fit, self.refit(settings)
        same = again.terms == fit.terms and again.census.rows == fit.census.rows
        slack = 1e-4 * np.nan_to_num(fit.std_errors) + 1e-7 * np.abs(fit.estimates)
        if not same or (np.abs(again.estimates - fit.estimates) > slack).any():
            raise DataError(
                "these are not the rows that the model was fitted to: it had "
                f"{counted(fit.census.rows, 'row')}, and these {again.census.rows:,} give other "
                "coefficients.\nPass the training data."
            )
        return again, estimate

    def refit(self, settings: Settings) -> tuple[Fit, Estimate]:
        return fit_with_estimate(self.with_levels(), Request(settings, self.fit.loss))

    def with_levels(self) -> Dataset:
        """Categories keep their levels, so that a coefficient keeps its meaning."""
        data, design = self.data.find_levels(), self.data.design
        if isinstance(design, FormulaDesign):
            levels = data.design.levels.with_listed(self.fit.design.levels.listed)
            data = replace(data, coder=data.coder.with_levels(levels))
        return data

    def with_design(self, design: Design) -> Refits:
        return replace(self, data=self.data.with_design(design))

    def without_terms(self, names: Collection[str]) -> Refits:
        design = self.data.design
        kept = [term for term in design.terms if term.name not in names]
        if isinstance(design, FormulaDesign):
            return self.with_design(design.with_terms([term.name for term in kept]))
        # An array's columns are named by their places, so those that go are only emptied.
        gone = np.array([j for term in design.terms if term.name in names for j in term.columns])
        return self._map_pieces(partial(_zero_columns, gone))

    def without_rows(self, is_gone: Callable[[Piece], Mask]) -> Refits:
        return self._map_pieces(partial(_without, is_gone))

    def _map_pieces(self, change: Callable[[Batch], Batch] | Callable[[Piece], Piece]) -> Refits:
        return replace(self, data=replace(self.data, pieces=self.data.pieces.map(change)))


def is_settled(fit: Fit) -> Mask:
    """Which of its terms do not depend on which repeated column was dropped."""
    if fit.null_direction is None:
        return np.ones(len(fit.places), dtype=np.bool_)
    scales = np.ones(fit.coef.shape[1]) if fit.design_spreads is None else fit.design_spreads
    sizes = np.abs(fit.null_direction) * np.where(scales, scales, 1.0)
    return np.asarray(sizes[fit.places % len(sizes)] <= 1e-8 * sizes.max())


def step_without(factor: Floats, coef: Floats) -> Floats:
    """The whitened step c that takes the coefficients bₛ to 0, given their rows of the factor F.

    Where V = F Fᵀ is classical, the refit without them moves the others by F c = −Vⱼₛ Vₛₛ⁻¹ bₛ.
    """
    basis, root = np.linalg.qr(factor.T)
    return np.asarray(-basis @ np.linalg.solve(root.T, coef), dtype=np.float64)


def _zero_columns(columns: Ints, batch: Batch) -> Batch:
    gaps = 0.0 * batch.x.take(columns).to_numpy()  # a NaN stays, and keeps its row out
    return replace(batch, x=batch.x.with_columns_replaced(columns, gaps))


def _without(is_gone: Callable[[Piece], Mask], piece: Piece) -> Piece:
    return piece.filter(~is_gone(piece)) if isinstance(piece, Chunk) else piece[~is_gone(piece)]
