"""Data dealt into folds: the rows to train on without each fold, and the rows to test on."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from leastwise.dataset import Dataset
from leastwise.dataset.dataset import admit_with_census, require_rows
from leastwise.dataset.tables import TableCoder, coder_of, design_of, train_design
from leastwise.errors import Caveat, DataError, UsageError, counted, option
from leastwise.fitting.plan import Plan, Request, refuse_early, sums_suffice
from leastwise.fitting.route import about_identifiers
from leastwise.formula import Design, SeenLevels
from leastwise.formula.language.hypotheses import UnknownTerm
from leastwise.inference.mean_error import MeanError
from leastwise.running.stream import Stream
from leastwise.selection.datasets import (
    coder_without_terms,
    usable_rows,
    with_cached_chunks,
)
from leastwise.selection.folds import Folds, Undivided
from leastwise.selection.scheme import Scheme
from leastwise.selection.summaries import FoldSummaries, summarise
from leastwise.selection.unseen import UnseenLevels
from leastwise.sources import Chunk
from leastwise.summaries.census import Census

_MOST_FOLD_WARNINGS = 3
# By metric of ranking: why no fold may have it, and a metric that needs no pairs of rows.
_NO_PAIRS = {
    "auc": ("rows of both classes, so none has an AUC", "log_loss"),
    "gini": ("two rows and a response above 0, so none has a Gini index", "deviance"),
    "concordance": ("a row that outlasts another's event, so none has a concordance", "loss"),
}
_NO_PAIRS_HELD_OUT = Caveat(
    "no_pairs_held_out",
    "the held-out rows are all of one class, or have no events, so they have no AUC or "
    "concordance, nor a Gini index.",
)


@dataclass(frozen=True, eq=False)
class Study:
    """One or more formulas on the same rows and folds."""

    datasets: list[Dataset]  # each has learned from all the rows
    plans: list[Plan]
    are_summed: list[bool]  # whether each one's cross-products can stand in for its rows
    summaries: Sequence[FoldSummaries]
    folds: Folds
    unseen: UnseenLevels
    notes: list[Caveat]
    fold_warnings: dict[Caveat, set[int]] = field(default_factory=dict)  # the folds that gave each
    only: tuple[int, ...] | None = None  # the folds to test, if not all

    @classmethod
    def of(
        cls, planned: Sequence[Dataset], scheme: Scheme | None, request: Request, is_search: bool
    ) -> Study:
        """Without a scheme, no row is held out.

        A search costs more than a fit for each fold, and ends in a model, which needs the extent
        of its inputs.
        """
        refuse_early(request, planned[0])
        first = design_of(planned[0])
        if scheme and request.compares_rows(first):
            scheme = scheme.for_compared_rows(first)
        planned = scheme.split_frequencies(planned) if scheme else planned
        # The solver that a user names is for the model in which a search ends.
        trying = replace(request, solver="auto") if is_search else request
        designs = [design_of(data) for data in planned]
        _require_same_strata(designs)
        # A hold-out is one fit, and its standard error needs the rows' own errors.
        are_pooled = [
            sums_suffice(trying, design) and not (design.frozen or (scheme and scheme.holdout))
            for design in designs
        ]
        if not all(are_pooled) or sum(bool(design.learners) for design in designs) > 1:
            planned = with_cached_chunks(planned)
        chunks = planned[0].pieces.with_positions()
        datasets = [train_design(data) for data in planned]
        coders = [coder_of(data) for data in datasets]
        is_cheap = all(are_pooled) and not is_search
        folds, notes = scheme.make_folds(chunks, coders, is_cheap) if scheme else (Undivided(), [])
        admitting = coders[0] if is_search else coder_without_terms(coders[0])
        depths = [0 if summed else None for summed in are_pooled]
        census, summaries = chunks.sum(partial(_summarise, admitting, coders, depths, folds))
        if all(are_pooled) and not all(one.has_products for one in summaries):
            datasets = with_cached_chunks(datasets)
        require_rows(census)
        if scheme is not None:
            scheme.require_enough(census.rows, len(summaries[0].by_fold))
        coders = [
            coder.with_levels(one.whole.levels)
            for coder, one in zip(coders, summaries, strict=True)
        ]
        datasets = [
            replace(data, coder=coder, known_census=census)
            for data, coder in zip(datasets, coders, strict=True)
        ]
        unseen = UnseenLevels.of_summaries(coders, summaries, folds, request.metric)
        for coder in coders:
            notes += about_identifiers(coder.design, census.rows, request.settings)
        plans = [Plan.of(request, coder.design) for coder in coders]
        are_summed = [sums_suffice(trying, coder.design) for coder in coders]
        return cls(datasets, plans, are_summed, summaries, folds, unseen, notes)

    def with_folds(self, folds: Folds) -> Study:
        """The same rows, dealt otherwise, for refits."""
        coders = [coder_of(data) for data in self.datasets]
        work = partial(summarise, coders, [None] * len(coders), folds)
        summaries = usable_rows(self.datasets[0]).sum(work)
        unseen = UnseenLevels.of_summaries(coders, summaries, folds)
        return replace(self, folds=folds, summaries=summaries, unseen=unseen, only=None)

    @property
    def tested(self) -> list[int]:
        if self.only is not None:
            return list(self.only)
        return [fold for fold in sorted(self.summaries[0].by_fold) if self.folds.is_tested(fold)]

    def holding_out(self, rows: float) -> Study:
        """Testing only enough folds for about so many rows: the last, or those of the most usual
        size, since a fold of one huge group leaves little to train on."""
        sizes = {fold: self.summaries[0].by_fold[fold].rows for fold in self.tested}
        folds, usual = self.tested[::-1], sum(sizes.values()) / len(sizes)
        if not self.folds.is_forward:
            folds = sorted(folds, key=lambda fold: abs(sizes[fold] - usual))
        count = math.ceil(rows / usual)
        return self if count >= len(folds) else replace(self, only=tuple(sorted(folds[:count])))

    @property
    def description(self) -> str:
        count = len(replace(self, only=None).tested)
        whole = self.folds.description(count)
        if self.only is None:
            return whole
        return f"{whole}, stopped after {counted(len(self.only), 'fold')}"

    @property
    def fewest_rows(self) -> int:
        """That any fit is trained on."""
        by_fold = self.summaries[0].by_fold
        if self.folds.is_forward:
            return by_fold[0].rows
        held = (by_fold[fold].rows for fold in self.tested)
        return self.datasets[0].census.rows - max(held, default=0)

    @property
    def warnings(self) -> list[Caveat]:
        fold_warnings = []
        for warning, folds in list(self.fold_warnings.items())[:_MOST_FOLD_WARNINGS]:
            where = f"without {self.folds.name(min(folds))}"
            if len(folds) > 1:
                where += f", and likewise {counted(len(folds) - 1, 'other')}"
            fold_warnings.append(warning.prefixed(where))
        return [*self.notes, *self.unseen.warnings, *fold_warnings]

    def note_warnings(
        self, fold: int, warnings: Iterable[Caveat], known: Sequence[Caveat] = ()
    ) -> None:
        """Note what a fit without this fold warned of, unless the fit to all rows did too."""
        for warning in warnings:
            if warning not in known:
                self.fold_warnings.setdefault(warning, set()).add(fold)

    def as_fold(self, fold: int, errors: MeanError) -> MeanError:
        """From the errors of a fold's rows to the fold as one unit."""
        if not errors.units and not self.unseen.folds_of_levels:
            self.note_warnings(fold, [_NO_PAIRS_HELD_OUT])
        return MeanError.of_fold(errors.weight, errors.total)

    def require_tested(self, errors: MeanError, metric: str) -> None:
        if errors.units:
            return
        if metric not in _NO_PAIRS:
            raise self.unseen.refusal()
        lack, other = _NO_PAIRS[metric]
        raise DataError(f"no fold has {lack}.\nUse fewer folds, or pass {option('metric', other)}.")

    def training(self, data: Dataset, fold: int) -> Dataset:
        """The rows that predict a fold, with all that the design learns taken from them alone."""
        coder = coder_of(data)
        blank = _LenientCoder(**vars(coder)).with_levels(SeenLevels())
        rows = usable_rows(data).map(partial(_training_rows, self.folds, fold))
        return train_design(Dataset(rows, blank, False))

    def scorable_rows(self, data: Dataset) -> Stream[Chunk]:
        return usable_rows(data).map(partial(_predictable_rows, self.unseen, self.folds))

    def held_out(self, data: Dataset, fold: int) -> Stream[Chunk]:
        return self.scorable_rows(data).map(partial(_held_out_rows, self.folds, fold))

    @contextlib.contextmanager
    def naming_fold(self, fold: int) -> Iterator[None]:
        """Says which fold an error is owed to."""
        try:
            yield
        except DataError as fault:
            raise DataError(f"without {self.folds.name(fold)}: {fault}") from None
        except UnknownTerm as fault:
            raise DataError(
                f"without {self.folds.name(fold)}, {str(fault).splitlines()[0]} So the constraints "
                "cannot hold there.\nMerge rare levels, or use folds that leave some of each."
            ) from None


class _LenientCoder(TableCoder):
    """Where a fold takes every row of the base that the formula names, the first level is base."""

    def with_levels(self, levels: SeenLevels) -> TableCoder:
        return replace(self, design=replace(self.design, levels=levels))


def _require_same_strata(designs: Sequence[Design]) -> None:
    if len({frozenset(one.key for one in design.strata) for design in designs}) > 1:
        raise UsageError(
            "the formulas have different strata, so their likelihoods are of different "
            "comparisons.\nGive them all the same strata()."
        )


def _summarise(
    admitting: TableCoder,
    coders: Sequence[TableCoder],
    depths: Sequence[int | None],
    folds: Folds,
    chunk: Chunk,
) -> tuple[Census, tuple[FoldSummaries, ...]]:
    chunk, census = admit_with_census(admitting, chunk)
    return census, summarise(coders, depths, folds, chunk)


def _held_out_rows(folds: Folds, fold: int, chunk: Chunk) -> Chunk:
    return chunk.filter(folds.of(chunk) == fold)


def _training_rows(folds: Folds, fold: int, chunk: Chunk) -> Chunk:
    return chunk.filter(folds.trains(folds.of(chunk), fold))


def _predictable_rows(unseen: UnseenLevels, folds: Folds, chunk: Chunk) -> Chunk:
    return chunk.filter(unseen.can_predict(chunk, folds))
