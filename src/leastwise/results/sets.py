"""Rows whose predictions are shares of their matched sets, which may lie all over the data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.dataset import Rows
from leastwise.matrix.keys import Index
from leastwise.results.fit import Fit
from leastwise.running.stream import Stream


def ready_to_predict(fit: Fit, rows: Stream[Rows]) -> Stream[Rows]:
    """For matched sets, a first pass finds log Σ exp(s) of each, and that joins the offset."""
    if not fit.response.predicts_within_sets:
        return rows
    return rows.map(partial(_less_totals, rows.sum(partial(_log_totals, fit))))


@dataclass(frozen=True, eq=False)
class _LogTotals:
    keys: Ints
    logs: Floats

    @classmethod
    def of(cls, keys: Ints, logs: Floats) -> _LogTotals:
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        return cls(distinct, np.logaddexp.reduceat(logs[order], starts))

    def __add__(self, other: _LogTotals) -> _LogTotals:
        return self.of(np.append(self.keys, other.keys), np.append(self.logs, other.logs))

    @cached_property
    def index(self) -> Index:
        return Index(self.keys)


def _log_totals(fit: Fit, rows: Rows) -> _LogTotals:
    roles, scores = rows.batch.roles, fit.scores(rows.batch)
    assert roles.stratum is not None
    copies = 1.0 if roles.frequency is None else roles.frequency
    return _LogTotals.of(roles.stratum, scores + np.log(copies))


def _less_totals(totals: _LogTotals, rows: Rows) -> Rows:
    batch = rows.batch
    assert batch.roles.stratum is not None
    logs = totals.logs[totals.index.codes(batch.roles.stratum)]
    return replace(rows, batch=batch.with_roles(offset=batch.with_offset(-logs)))
