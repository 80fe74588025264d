"""Cox's proportional hazards, and its baseline. Its sums are in `objective/cox.py`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import DataError
from leastwise.losses.base import Form, Plain
from leastwise.losses.partial import PartialLikelihood
from leastwise.losses.survival import SurvivalLoss, tie_share, without_ties
from leastwise.matrix import Batch
from leastwise.matrix.keys import Index
from leastwise.saved import decode, encode, typed


@dataclass(frozen=True, eq=False)
class Timeline:
    """A slot for each stratum's start, and then one for each of its times of events, in order."""

    strata: Index
    times: Floats  # of the events of all strata
    keys: Ints  # of the slots: see `keys_at`

    @classmethod
    def without_events(cls, strata: Ints, times: Floats) -> Timeline:
        times = without_ties(times)
        return cls(Index(strata), times, np.arange(len(strata)) * (len(times) + 1))

    def __len__(self) -> int:
        return len(self.keys)

    def keys_at(self, batch: Batch, times: Floats) -> Ints:
        """The stratum's code and the count of `self.times` up to each time, as two digits.

        The last axis of `times` is that of the rows.
        """
        ranks = np.searchsorted(self._earliest, times, side="right")
        if batch.roles.stratum is None:
            return ranks
        codes = self.strata.codes(batch.roles.stratum)
        if codes.min(initial=0) < 0:
            raise DataError(
                f"row {batch.positions[codes.argmin()] + 1:,} is in a stratum that the fit never "
                "saw, so its baseline hazard is unknown.\n"
                "Correct the cell, or fit again with rows of that stratum."
            )
        return codes * (len(self.times) + 1) + ranks

    def slots_at(self, batch: Batch, times: Floats) -> Ints:
        """The last slot of each row's stratum that is not after its time."""
        keys = self.keys_at(batch, times)
        if len(self.strata.keys) == 1:
            return keys
        return np.searchsorted(self.keys, keys, side="right") - 1

    def slots_of_spans(self, batch: Batch) -> list[Ints]:
        """Of the rows' ends and, if they have any, of their entries."""
        ends, entries = self.slots_at(batch, batch.y), batch.roles.entry
        if entries is None:
            return [ends]
        # However short its span, a row is at risk for its own event.
        latest = np.where(self.has_own_event(batch, ends), ends - 1, ends)
        return [ends, np.minimum(self.slots_at(batch, entries), latest)]

    def has_own_event(self, batch: Batch, ends: Ints) -> Mask:
        """Whether each row has an event at the time of its slot. A new row's may come later."""
        gaps = batch.y - self._slot_times[ends]
        is_tied = gaps <= tie_share(self.times) * np.abs(batch.y)
        is_own: Mask = is_tied & (batch.roles.censoring == 0)
        return is_own

    @cached_property
    def _slot_times(self) -> Floats:
        return np.append(np.nan, self.times)[self.ranks]

    @cached_property
    def _earliest(self) -> Floats:
        return self.times - tie_share(self.times) * np.abs(self.times)

    @cached_property
    def ranks(self) -> Ints:
        """Of each slot's time among `times`, from 1; 0 for a start."""
        return self.keys % (len(self.times) + 1)

    @cached_property
    def bounds(self) -> Ints:
        """Of the strata's runs of slots."""
        return np.append(np.flatnonzero(self.ranks == 0), len(self))


@dataclass(frozen=True, eq=False)
class Baseline:
    """The cumulative hazard of a row whose score is `score`."""

    timeline: Timeline
    # Slots × 2: for a row that outlasts the slot, and for one whose event is there. Under Efron's
    # rule that one is at risk for only some of the events that are tied with it.
    hazards: Floats
    score: float

    def expected_events(self, batch: Batch, scores: Floats) -> Floats:
        """In the time for which each row was at risk."""
        ends, *entries = self.timeline.slots_of_spans(batch)
        hazards = self.hazards[ends, self.timeline.has_own_event(batch, ends).astype(np.intp)]
        if entries:
            hazards = hazards - self.hazards[entries[0], 0]
        return np.asarray(hazards * np.exp(scores - self.score))

    def to_dict(self) -> dict[str, object]:
        keys = self.timeline.strata.keys
        return {
            "strata": encode(np.column_stack(np.divmod(keys, 2**32)).astype(np.float64)),
            "times": encode(self.timeline.times),
            "ranks": encode(self.timeline.ranks.astype(np.float64), compress=True),
            "hazards": encode(self.hazards),
            "score": self.score,
        }

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Baseline:
        high, low = decode(saved["strata"], None, 2).astype(np.int64).T
        times, ranks = decode(saved["times"], None), decode(saved["ranks"], None).astype(np.int64)
        strata, keys = high * 2**32 + low, (np.cumsum(ranks == 0) - 1) * (len(times) + 1) + ranks
        is_in_order = all((one[1:] > one[:-1]).all() for one in (strata, times, keys))
        is_in_range = len(ranks) and ranks[0] == ranks.min() == 0 and ranks.max() == len(times)
        if not (is_in_order and is_in_range and np.count_nonzero(ranks == 0) == len(strata)):
            raise ValueError("the baseline hazard's times are out of order")
        hazards = decode(saved["hazards"], len(keys), 2)
        return cls(Timeline(Index(strata), times, keys), hazards, typed(saved["score"], float))


@dataclass(frozen=True, eq=False)
class EventCounts:
    """By the slots of a timeline."""

    timeline: Timeline
    ties: Floats  # how many events
    weights: Floats  # their mean weight


class Cox(PartialLikelihood, SurvivalLoss):
    """The hazard is h₀(t) exp(s), with any h₀ in each stratum. Ties are by Efron's rule."""

    name = "cox"
    forms = (Form.LIFETIMES, Form.SPANS, Form.STRATIFIED)
    model_title = "Cox regression"
    exponentiated_title = "hazard ratio"
    objective = "leastwise.objective.cox:CoxObjective"
    compared_rows = "the others at risk in its stratum"
    monotone_example = "a level has no events, or has all of its events before any others"

    def __init__(self, events: EventCounts | None = None, baseline: Baseline | None = None) -> None:
        """It has the `events` of the rows while it is being fitted, and a `baseline` after."""
        self.events, self.baseline = events, baseline

    def survival(self, batch: Batch, scores: Floats, times: Floats) -> Floats:
        """exp(−H₀(t) exp(s)). It steps down at the stratum's events, and is flat after the last."""
        baseline = self.baseline
        assert baseline is not None
        hazards = baseline.hazards[baseline.timeline.slots_at(batch, times[:, None]), 0]
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(np.exp(-np.exp(np.log(hazards) + (scores - baseline.score))).T)

    def has_curve(self, batch: Batch) -> Mask:
        assert self.baseline is not None
        if batch.roles.stratum is None:
            return super().has_curve(batch)
        return self.baseline.timeline.strata.codes(batch.roles.stratum) >= 0

    def residuals(self, batch: Batch, scores: Floats) -> Floats:
        """Martingale residuals: the event less its expectation."""
        assert self.baseline is not None
        return np.asarray(
            (batch.roles.censoring == 0) - self.baseline.expected_events(batch, scores)
        )

    def saved_parameters(self) -> dict[str, Plain]:
        return {}

    def saved_state(self) -> dict[str, object] | None:
        return None if self.baseline is None else self.baseline.to_dict()

    def with_state(self, saved: object) -> Cox:
        return Cox(baseline=Baseline.from_dict(typed(saved, dict)))
