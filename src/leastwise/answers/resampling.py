"""The bootstrap: the coefficients of fits to rows, or clusters, that are drawn with replacement."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from leastwise import tuning
from leastwise.answers.refits import Piece, Refits, is_settled
from leastwise.arrays import Floats, Ints
from leastwise.dataset.dataset import Coder, admit_rows
from leastwise.dataset.groups import take_chunk_rows
from leastwise.dataset.tables import TableCoder
from leastwise.errors import DataError, UsageError, option
from leastwise.inference.sandwich.clustered import keys_by_way
from leastwise.inference.sandwich.groups import GroupSums
from leastwise.matrix import Batch
from leastwise.matrix.batch import repetitions
from leastwise.matrix.keys import combine_keys, random_keys
from leastwise.results import Fit
from leastwise.running.progress import progress
from leastwise.running.stream import Stream
from leastwise.solvers import Estimate
from leastwise.solvers.problem import Bread
from leastwise.sources import Chunk
from leastwise.sources.table import ColumnType, Kind

# Bundling adds a relative error of 1 / √(2 × this) to a width, less than 1,999 draws do.
MOST_BUNDLES = 4_096
_MOST_CELLS = 2**24  # of the cross-products that are held at once
_DRAWN = "(frequency in a draw)"  # a column apart, since the model's own may be a term as well
_SINGULAR = 1e-10  # an eigenvalue of a draw's cross-products, where the fit's own are all 1


def check_resampling(fit: Fit) -> None:
    if fit.design.groupings:
        raise UsageError(
            "the bootstrap draws rows one by one, and the rows of a group share a random effect.\n"
            "Use the profile likelihood, or the intervals of `tidy`."
        )
    if fit.settings.cov == "newey-west":
        raise UsageError(
            "the bootstrap draws rows one by one, which loses their dependence in time.\n"
            f"Use the intervals of `tidy`; or fit with {option('cluster')}, by long spans of time."
        )
    if fit.settings.strata is not None:
        raise UsageError(
            "the bootstrap draws without regard to strata, and so would overstate the errors.\n"
            "Use the intervals of `tidy`, which allow for them."
        )
    if len(fit.settings.ways) > 1:
        raise UsageError(
            "the bootstrap draws whole clusters, and this model has several ways of clustering.\n"
            "Use the intervals of `tidy`, or fit with one way."
        )
    if fit.response.predicts_within_sets:
        raise UsageError(
            "the bootstrap would break up the matched sets, or merge their copies.\n"
            "Use the profile likelihood, or the intervals of `tidy`."
        )


def bootstrap(refits: Refits, draws: int, seed: int) -> Floats:
    """Draws × terms, with NaN for a coefficient that a draw does not settle."""
    fit = refits.fit
    estimate = refits.refit_and_verify(fit.settings.classical)[1]
    if _sums_suffice(fit, estimate):
        assert estimate.rows is not None
        return _by_sums(fit, estimate, Bundles.of(estimate.rows, seed), draws)
    return _by_refits(refits, Bundles.of(refits.with_levels().batches(), seed), draws)


@dataclass(frozen=True, eq=False)
class Bundles:
    """What is drawn: each row or cluster where they are few, and else random bundles of them.

    Bundles are independent and alike, so drawing them estimates the same variance. A row's
    bundle follows from its position or its cluster, whichever batch it comes in.
    """

    seed: int
    keys: Ints | None = None  # of all the rows or clusters, sorted, if they are few

    @classmethod
    def of(cls, rows: Stream[Batch], seed: int) -> Bundles:
        bundles = cls(seed, rows.sum(_FewKeys.of).keys)
        if len(bundles) < 2:
            raise DataError("the bootstrap needs two rows or clusters at least.\nUse more.")
        return bundles

    def __len__(self) -> int:
        return MOST_BUNDLES if self.keys is None else len(self.keys)

    def counts(self, draws: int) -> Iterator[Ints]:
        """For each draw, how often it has each bundle."""
        rng, size = np.random.default_rng(self.seed), len(self)
        return (np.bincount(rng.integers(size, size=size), minlength=size) for _ in range(draws))

    def deal(self, batch: Batch) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Some rows, a bundle for each, and the share of the row's frequency that goes to it."""
        frequency = batch.roles.frequency
        if frequency is None or batch.roles.cluster is not None:
            yield np.arange(len(batch)), self._bundles(_keys(batch)), np.ones(len(batch))
            return
        is_many, positions = frequency > MOST_BUNDLES, batch.positions
        for rows, copies in repetitions(np.where(is_many, 0.0, frequency)):
            bundles = self._bundles(combine_keys([positions[rows], copies]))
            yield rows, bundles, 1 / frequency[rows]
        for row in np.flatnonzero(is_many).tolist():
            rng = np.random.default_rng([self.seed, 1 + int(positions[row])])
            copies = rng.multinomial(int(frequency[row]), np.full(len(self), 1 / len(self)))
            bundles = np.flatnonzero(copies)
            yield np.full(len(bundles), row), bundles, copies[bundles] / frequency[row]

    def _bundles(self, keys: Ints) -> Ints:
        if self.keys is None:
            return random_keys(keys, self.seed) % MOST_BUNDLES
        return np.searchsorted(self.keys, keys)


def _keys(batch: Batch) -> Ints:
    """Of each row's cluster; or of the row, as of its first copy."""
    if batch.roles.cluster is not None:
        return np.asarray(keys_by_way(batch)[0], dtype=np.int64)
    return combine_keys([batch.positions, np.zeros(len(batch), dtype=np.int64)])


@dataclass(frozen=True, eq=False)
class _FewKeys:
    keys: Ints | None  # None once they are too many

    @classmethod
    def of(cls, batch: Batch) -> _FewKeys:
        if batch.roles.cluster is None and batch.count > MOST_BUNDLES:
            return cls(None)
        if batch.roles.cluster is not None or batch.roles.frequency is None:
            return cls._of_keys(_keys(batch))
        runs = repetitions(batch.roles.frequency)
        keys = [combine_keys([batch.positions[rows], copies]) for rows, copies in runs]
        return cls._of_keys(np.concatenate(keys))

    @classmethod
    def _of_keys(cls, keys: Ints) -> _FewKeys:
        distinct = np.unique(keys)
        return cls(distinct if len(distinct) <= MOST_BUNDLES else None)

    def __add__(self, other: _FewKeys) -> _FewKeys:
        if self.keys is None or other.keys is None:
            return _FewKeys(None)
        return self._of_keys(np.concatenate([self.keys, other.keys]))


def _sums_suffice(fit: Fit, estimate: Estimate) -> bool:
    """Absorbed effects must lie within the clusters, so that no draw changes them. A very wide
    model would need more passes than there are draws."""
    if not fit.is_from_sums or fit.design.endogenous or len(fit.coef) > 1:
        return False
    if fit.design.absorbed and (not fit.settings.cluster or estimate.absorbed.crossed):
        return False
    return _run_length(fit.coef.size) ** 2 > min(fit.census.rows, MOST_BUNDLES)


def _run_length(width: int) -> int:
    return max(_MOST_CELLS // (width * (width + 1)), 1)


def _by_sums(fit: Fit, estimate: Estimate, bundles: Bundles, draws: int) -> Floats:
    """For whitened columns z and residuals e, a draw that has bundle g c times moves the fit by
    (Σ c Σ w z zᵀ)⁻¹ Σ c Σ w z e. The inner sums take one pass, if memory holds them all."""
    bread, rows = estimate.bread, estimate.rows
    assert bread is not None
    assert rows is not None
    factor, all_counts, found = bread.factor[fit.places], bundles.counts(draws), []
    width, held = factor.shape[1], dict[int, GroupSums]()
    length = _run_length(width)
    for run in tuning.runs(draws, min(length, _MOST_CELLS // len(bundles))):
        counts = np.array([next(all_counts) for _ in range(draws)[run]], dtype=np.float64)
        totals = np.zeros((len(counts), width * (width + 1)))
        for own in tuning.runs(len(bundles), length):
            if own.start not in held:
                held = {own.start: rows.sum(partial(_products, bread, bundles, own))}
            totals += counts[:, held[own.start].keys] @ held[own.start].sums["products"]
        found.append(fit.estimates + _moves(factor, totals.reshape(-1, width, width + 1)))
    return np.vstack(found)


def _products(bread: Bread, bundles: Bundles, wanted: slice, batch: Batch) -> GroupSums:
    """Σ w z [z, e] of each of the wanted bundles."""
    factor = bread.variances.factor
    width = factor.shape[1]
    total = GroupSums(np.arange(0), {"products": np.zeros((0, width * (width + 1)))})
    for block in batch.cut(tuning.BATCH_CELLS // (width + 1)):
        for rows, members, shares in bundles.deal(block):
            at = np.flatnonzero((members >= wanted.start) & (members < wanted.stop))
            if not len(at := at[np.argsort(members[at], kind="stable")]):
                continue
            own, (keys, starts) = block[rows[at]], np.unique(members[at], return_index=True)
            z = np.column_stack([own.x.matvec(factor), -bread.derivatives(own)[0]])
            z *= np.sqrt(own.weighted(shares[at]))[:, None]
            products = [(one[:, :-1].T @ one).ravel() for one in np.split(z, starts[1:])]
            total += GroupSums(keys, {"products": np.array(products)})
    return total


def _moves(factor: Floats, totals: Floats) -> Floats:
    """Draws × terms. A coefficient that moves in a direction with no rows is not settled."""
    values, vectors = np.linalg.eigh(totals[..., :-1])
    is_flat = values < _SINGULAR
    steps = np.einsum("dij,di->dj", vectors, totals[..., -1]) / np.where(is_flat, np.inf, values)
    moves: Floats = np.einsum("dij,dj->di", vectors, steps) @ factor.T
    sizes = np.linalg.norm(factor, axis=1)
    for draw in np.flatnonzero(is_flat.any(axis=1)):
        along = np.linalg.norm(factor @ vectors[draw][:, is_flat[draw]], axis=1)
        moves[draw, along > 1e-6 * sizes] = np.nan
    return moves


def _by_refits(refits: Refits, bundles: Bundles, draws: int) -> Floats:
    fit, coder = refits.fit, refits.with_levels().coder
    found = np.full((draws, len(fit.terms)), np.nan)
    dealt = refits.data.pieces.map(partial(_Dealt.of, coder, bundles)).cached()
    data = refits.data
    if isinstance(data.coder, TableCoder) and "frequency" in data.coder.roles:
        columns = {**data.coder.columns, _DRAWN: ColumnType(Kind.NUMBER)}
        roles = {**data.coder.roles, "frequency": _DRAWN}
        data = replace(data, coder=replace(data.coder, columns=columns, roles=roles))
    with progress("bootstrap") as show:
        for draw, counts in enumerate(bundles.counts(draws)):
            show(draw / draws, f"draw {draw:,} of {draws:,}")
            pieces = dealt.map(partial(_Dealt.resampled, counts=counts))
            resampled = replace(refits, data=replace(data, pieces=pieces))
            try:
                again = resampled.refit(fit.settings.classical)[0]
            except DataError:  # such as a class that no row of the draw has
                continue
            found[draw] = _comparable_estimates(again, fit)
    return found


def _comparable_estimates(again: Fit, fit: Fit) -> Floats | float:
    """A separated coefficient keeps its large value, since it belongs in the tail."""
    if again.terms != fit.terms or any(one.kind == "not_converged" for one in again.warnings):
        return np.nan
    if (np.isnan(again.estimates) == np.isnan(fit.estimates)).all():
        return again.estimates
    return np.where(is_settled(again), again.estimates, np.nan)


@dataclass(frozen=True, eq=False)
class _Dealt:
    """The usable rows of a piece, and their shares in the bundles."""

    piece: Piece
    frequency: Floats | None
    rows: Ints
    bundles: Ints
    shares: Floats

    @classmethod
    def of(cls, coder: Coder[Any, Any], bundles: Bundles, piece: Piece) -> _Dealt:
        batch = coder.batch(piece := admit_rows(coder, piece))
        rows, members, shares = map(np.concatenate, zip(*bundles.deal(batch), strict=True))
        return cls(piece, batch.roles.frequency, rows, members, shares)

    def __len__(self) -> int:
        return len(self.piece)

    @property
    def nbytes(self) -> int:
        return self.piece.nbytes + 3 * self.rows.nbytes

    def resampled(self, counts: Ints) -> Piece:
        piece = self.piece
        times = np.bincount(self.rows, self.shares * counts[self.bundles], len(piece))
        if self.frequency is None:
            rows = np.repeat(np.arange(len(piece)), times.astype(np.intp))
            return take_chunk_rows(piece, rows) if isinstance(piece, Chunk) else piece[rows]
        frequency = np.rint(times * self.frequency)
        if isinstance(piece, Chunk):
            return piece.with_column(pl.Series(_DRAWN, frequency))
        weights = piece.per_copy(piece.row_weights) * frequency
        return piece.with_roles(weights=weights, frequency=frequency)[frequency > 0]
