"""Cox's partial likelihood as sums over rows, in memory that follows the times of the events.

One pass sums r = w exp(s) by the slot of the `Timeline` at which each row leaves, and cumulating
those gives the risk sets. A second gives each row its expected events e, and sums over the rows as
a Poisson fit would: the gradient is Σ w (e − event) x, and the Hessian Σ w e x xᵀ less the squares
of the risk sets' means. No row is sorted.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.losses import Loss
from leastwise.losses.cox import Baseline, Cox, EventCounts, Timeline
from leastwise.losses.hessians import RowHessians
from leastwise.matrix import Batch, Matrix
from leastwise.matrix.keys import Distinct
from leastwise.objective import passes
from leastwise.objective.partial import PartialObjective, event_indicators
from leastwise.running.stream import Stream, merge_all
from leastwise.summaries.by_code import SumsByCode

# What a row does at a slot. Its code in `Roles.slots` is this times the slots, plus the slot.
_OUTLASTS, _FAILS, _ENTERS = range(3)
_RUN_ROWS = 2**15


class CoxObjective(PartialObjective):
    loss: Cox

    @staticmethod
    def arrange(batches: Stream[Batch], loss: Loss) -> tuple[Stream[Batch], Cox]:
        strata, times = batches.sum(_strata_and_times)
        timeline = Timeline.without_events(strata.values, times.values)
        keys = np.arange(len(timeline.times) + 1)
        if len(strata.values) > 1:
            keys = np.union1d(timeline.keys, batches.sum(partial(_event_keys, timeline)).values)
        timeline = replace(timeline, keys=keys)
        rows = batches.map(partial(_with_slots, timeline)).cached()
        sums = rows.sum(partial(_event_sums, len(timeline)))
        ties, weights = (one.table()[:, 0] for one in sums)
        return rows, Cox(EventCounts(timeline, ties, weights / np.maximum(ties, 1.0)))

    @staticmethod
    def total_loss(batches: Stream[Batch], loss: Loss, coef: Floats) -> float:
        return RiskSets.of_any_rows(batches, coef).total_loss

    def on(self, batch: Batch) -> CoxObjective:
        """With the batch's own times, which may be far fewer."""
        rows, loss = self.arrange(Stream.of([batch]), self.loss)
        return replace(self, rows=next(iter(rows)), loss=loss, weight=batch.row_weights.sum())

    def loss_sums(
        self, coef: Floats, origin: passes.Origin, hessian_origin: Floats | None
    ) -> tuple[float, Floats, Floats | None]:
        risk_sets = self._risk_sets(coef, origin, hessian_origin)
        gradient, hessian = risk_sets.derivatives()
        # The derivatives overflow before the value does, and a search must not step there.
        is_in_range = np.isfinite(gradient if hessian is None else hessian).all()
        return risk_sets.total_loss if is_in_range else np.inf, gradient, hessian

    def gradient_rows(self, parameters: Floats) -> Stream[Batch]:
        coef = self.coefficients(parameters, self._origin)
        return self.stream.map(RowGradients(self._risk_sets(coef, self._origin, self.dense_centre)))

    def fitted_loss(self, parameters: Floats) -> Cox:
        found = self._risk_sets(self.coefficients(parameters, self._origin), self._origin, None)
        coef = self.coefficients(parameters)[0]
        intercept = coef[0] if self.basis is None else self.basis[0][0] @ coef
        hazards = found.cumulative_hazards()[:_ENTERS].T
        return Cox(baseline=Baseline(found.events.timeline, hazards, self._offset - intercept))

    def count_events(self) -> int:
        assert self.loss.events is not None
        return int(self.loss.events.ties.sum())

    def _risk_sets(self, coef: Floats, origin: passes.Origin, centre: Floats | None) -> RiskSets:
        assert self.loss.events is not None
        centred = np.append(coef[0, 0] - self._offset, coef[0, 1:])
        return RiskSets(self.stream, self.loss.events, centred, origin, centre)

    @cached_property
    def _offset(self) -> float:
        """A typical one. It is taken off the scores, so that their exponentials stay in range."""
        offsets = self.survey.sample.roles.offset
        return 0.0 if offsets is None else float(offsets.mean())


@dataclass(frozen=True, eq=False)
class RiskSets:
    """Of arranged rows at some coefficients, by Efron's rule.

    Of d tied events, the j-th from 0 meets the sum S of r over the rows at risk, less the share
    g = j / d of the sum E over the tied rows. So its hazard is w̄ u / S, where w̄ is the events' mean
    weight and u = 1 / (1 − g E / S). Its mean row is u (a − g b), for a = Σ r z / S over the rows
    at risk, b the same over the tied rows, and z = [1, x − centre].
    """

    rows: Stream[Batch]
    events: EventCounts
    coef: Floats  # of [1, x − origin]
    origin: passes.Origin
    centre: Floats | None  # None where only the value and the gradient are wanted

    @classmethod
    def of_any_rows(cls, batches: Stream[Batch], coef: Floats, has_means: bool = False) -> RiskSets:
        """Of rows that have not been arranged, at coefficients in the data's units."""
        rows, loss = CoxObjective.arrange(batches, Cox())
        assert loss.events is not None
        totals, scores, centres = rows.sum(partial(_totals, coef))
        centred = np.append(coef[0, 0] - scores / max(totals, 1), coef[0, 1:])
        return cls(rows, loss.events, centred, 0.0, centres / max(totals, 1) if has_means else None)

    @property
    def total_loss(self) -> float:
        """Σ w̄ Σⱼ log(S / u) − Σ w s over the events."""
        events, (scores, risks, _, _) = self.events, self._sums
        with np.errstate(all="ignore"):
            return float(events.weights @ (events.ties * np.log(risks) - self._efron[0])) - scores

    def derivatives(self, emphasis: Floats | None = None) -> tuple[Floats, Floats | None]:
        """As `passes.derivatives`. Each slot's part is multiplied by its `emphasis`."""
        emphasis = np.ones(len(self.events.ties)) if emphasis is None else emphasis
        failures = np.append(np.zeros_like(emphasis), emphasis)
        hazards = self.cumulative_hazards(emphasis).ravel()
        gradient, hessian = self.rows.sum(
            partial(_derivative_sums, self.coef, self.origin, self.centre, hazards, failures)
        )
        if hessian is not None:
            with np.errstate(all="ignore"):
                hessian = hessian - self._squared_means(emphasis * self.events.weights)
        return gradient, hessian

    def cumulative_hazards(self, emphasis: Floats | float = 1.0) -> Floats:
        """What a row does × slots."""
        _, u, gu, *_ = self._efron
        with np.errstate(all="ignore"):
            unit = emphasis * self.events.weights / self.risks
            return self._cumulate(unit * u, unit * gu)

    def cumulative_means(self, emphasis: Floats | float = 1.0) -> Floats:
        """Likewise for the hazards times the mean rows."""
        *_, uu, guu, gguu = self._efron
        unit = emphasis * self.events.weights / self.risks
        return self._cumulate(
            self._means(unit * uu, unit * guu), self._means(unit * guu, unit * gguu)
        )

    def event_means(self) -> Floats:
        """The mean row that a slot's events meet, on average."""
        u, gu = self._efron[1:3] / np.maximum(self.events.ties, 1.0)
        return self._means(u, gu)

    @property
    def risks(self) -> Floats:
        """S; 1 where there is no event."""
        return self._sums[1]

    @cached_property
    def _sums(self) -> tuple[float, Floats, Floats, Floats]:
        """Σ w s over the events, S, a and b."""
        timeline = self.events.timeline
        scores, sums = self.rows.sum(
            partial(_risk_sums, self.coef, self.origin, self.centre, len(timeline))
        )
        table = sums.table()
        at_risk, tied, *entering = table.reshape(-1, len(timeline), table.shape[1])
        with np.errstate(all="ignore"):
            at_risk += tied
            if entering:
                at_risk -= entering[0]
            calls.running_sums(at_risk, timeline.bounds, backward=True)
            # Taking off the rows that enter later may leave less than is truly there.
            risks = np.where(self.events.ties > 0, np.maximum(at_risk[:, 0], tied[:, 0]), 1.0)
            at_risk /= risks[:, None]
            tied /= risks[:, None]
        return scores, risks, at_risk, tied

    @cached_property
    def _efron(self) -> Floats:
        return calls.efron_sums(self.events.ties, self._sums[3][:, 0])

    def _means(self, of_a: Floats, of_b: Floats) -> Floats:
        _, _, a, b = self._sums
        return of_a[:, None] * a - of_b[:, None] * b

    def _squared_means(self, weights: Floats) -> Floats:
        """Σ w̄ Σⱼ u² (a − g b)(a − g b)ᵀ."""
        (_, _, a, b), (uu, guu, gguu) = self._sums, self._efron[3:, :, None] * weights[:, None]
        total = np.zeros((a.shape[1],) * 2)
        for run in tuning.runs(len(a), tuning.block_rows(a.shape[1])):
            total += a[run].T @ (uu[run] * a[run])
            at = run.start + np.flatnonzero(guu[run])  # where events are tied
            cross = a[at].T @ (guu[at] * b[at])
            total += b[at].T @ (gguu[at] * b[at]) - cross - cross.T
        return total

    def _cumulate(self, steps: Floats, spared: Floats) -> Floats:
        """`spared` is the part of a slot's step that its own events are not at risk for."""
        calls.running_sums(steps.reshape(len(steps), -1), self.events.timeline.bounds)
        return np.array([steps, steps - spared])


class RowGradients:
    """Each row's share of the gradient: minus its score residual, which is

    event · (x − x̄(t)) − exp(s) Σ h (x − x̄) over the hazards h that it met.
    """

    def __init__(self, risk_sets: RiskSets, emphasis: Floats | None = None) -> None:
        self.risk_sets = risk_sets
        risks = risk_sets.risks  # which takes a pass, and that cannot start within another
        self.emphasis = np.ones(len(risks)) if emphasis is None else emphasis

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Made on first use, since classical errors need none. Each has a row for every code."""
        found, emphasis = self.risk_sets, self.emphasis
        means = found.event_means()[:, 1:] * emphasis[:, None]
        size = 2 * len(means)
        return (
            found.cumulative_hazards(emphasis).ravel(),
            np.append(np.zeros_like(emphasis), emphasis),
            found.cumulative_means(emphasis)[..., 1:].reshape(size, means.shape[1]),
            np.vstack([np.zeros_like(means), means]),
        )

    def __getstate__(self) -> dict[str, object]:
        """A worker gets the tables, and not the rows that they were summed from."""
        return {"_tables": self._tables, "risk_sets": replace(self.risk_sets, rows=Stream([]))}

    def __call__(self, batch: Batch) -> Batch:
        found, (hazards, failures, means, event_means) = self.risk_sets, self._tables
        gradients = np.empty((len(batch), batch.x.width))
        for run in tuning.runs(len(batch), tuning.block_rows(4 * batch.x.width)):
            rows = batch[run]
            risks = np.exp(passes.shifted(rows, found.origin).scores(found.coef[None]))
            slopes = risks * _while_at_risk(hazards, rows) - failures.take(_codes(rows)[0])
            own = np.subtract(rows.x.to_numpy(), np.asarray(found.centre), out=gradients[run])
            own *= slopes[:, None]
            own -= risks[:, None] * _while_at_risk(means, rows)
            own += event_means.take(_codes(rows)[0], axis=0)
        return replace(batch, x=Matrix.of(gradients))


def _codes(batch: Batch) -> Ints:
    """Those of the rows' ends and, if they have any, of their entries."""
    assert batch.roles.slots is not None
    return batch.roles.slots.T


def _while_at_risk(cumulative: Floats, batch: Batch) -> Floats:
    """From a table with a row for the code of every end."""
    ends, *entries = _codes(batch)
    total: Floats = cumulative.take(ends, axis=0)
    if entries:
        total -= cumulative.take(entries[0] - len(cumulative), axis=0)
    return total


def _strata_and_times(batch: Batch) -> tuple[Distinct, Distinct]:
    strata = np.zeros(1, np.int64) if batch.roles.stratum is None else batch.roles.stratum
    return Distinct.of(strata), Distinct.of(batch.y[batch.roles.censoring == 0])


def _event_keys(timeline: Timeline, batch: Batch) -> Distinct:
    return Distinct.of(timeline.keys_at(batch, batch.y)[batch.roles.censoring == 0])


def _with_slots(timeline: Timeline, batch: Batch) -> Batch:
    doings = np.where(batch.roles.censoring == 0, _FAILS, _OUTLASTS)
    ends, *entries = timeline.slots_of_spans(batch)
    codes = [doings * len(timeline) + ends, *(_ENTERS * len(timeline) + one for one in entries)]
    return batch.with_roles(slots=np.array(codes, dtype=np.int32).T)


def _event_sums(slots: int, batch: Batch) -> tuple[SumsByCode, SumsByCode]:
    """The count of the events, and their weight."""
    at, is_event, copies = _codes(batch)[0] % slots, event_indicators(batch), batch.roles.frequency
    counts = is_event if copies is None else is_event * copies
    return SumsByCode.of(slots, at, counts), SumsByCode.of(slots, at, batch.weighted(is_event))


def _totals(coef: Floats, batch: Batch) -> tuple[int, float, Floats]:
    """The rows, and the sums of their scores and of their dense columns."""
    columns = np.zeros(batch.x.width)
    columns[batch.x.dense_at] = batch.x.dense.sum(axis=0, dtype=np.float64)
    return len(batch), float(batch.scores(coef).sum()), columns


def _risk_sums(
    coef: Floats, origin: passes.Origin, centre: Floats | None, slots: int, batch: Batch
) -> tuple[float, SumsByCode]:
    def of(rows: Batch) -> tuple[float, SumsByCode]:
        scores, codes = passes.shifted(rows, origin).scores(coef[None]), _codes(rows)
        risks, x = rows.weighted(np.exp(scores)), None if centre is None else rows.x.to_numpy()
        count = (1 + len(codes)) * slots
        sums = merge_all(SumsByCode.of(count, own, risks, x, centre) for own in codes)
        return rows.total(event_indicators(rows) * scores), sums

    length = _RUN_ROWS if centre is None else min(_RUN_ROWS, tuning.POOL_CELLS // len(coef))
    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(map(of, batch.cut(length)))


def _derivative_sums(
    coef: Floats,
    origin: passes.Origin,
    centre: Floats | None,
    hazards: Floats,
    failures: Floats,
    batch: Batch,
) -> tuple[Floats, Floats | None]:
    def of(block: Batch) -> tuple[Floats, Floats | None]:
        rows = passes.shifted(block, origin)
        expected = np.exp(rows.scores(coef[None])) * _while_at_risk(hazards, rows)
        gradient = rows.x.rmatvec(rows.weighted(expected - failures.take(_codes(rows)[0])))
        if centre is None:
            return gradient, None
        if not np.isfinite(gradient).all():
            return gradient, np.full((len(coef),) * 2, np.nan)
        return gradient, passes.weighted_gram(block, RowHessians(expected), centre)[0, :, 0]

    with np.errstate(over="ignore", invalid="ignore"):
        return merge_all(map(of, batch.cut(_RUN_ROWS)))
