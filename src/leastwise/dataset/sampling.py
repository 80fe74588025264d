"""The strata of a sample, and how many units were drawn in each.

Units count whether or not their rows are fitted: a condition or a gap leaves a part of the sample,
whose size in each stratum is itself random.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.dataset.roles import cluster_keys, role_wants
from leastwise.errors import DataError, quoted
from leastwise.formula.values.condition import Condition
from leastwise.matrix.keys import Index, combine_keys, tally
from leastwise.running.stream import Stream
from leastwise.sources import Chunk

Named = Mapping[str, str | Sequence[str]]  # the columns, by role


@dataclass(frozen=True, eq=False)
class SampleStrata:
    index: Index
    units: Ints  # by stratum: its clusters or, where there are none, its rows

    @classmethod
    def of(cls, chunks: Stream[Chunk], roles: Named) -> SampleStrata:
        found = chunks.sum(partial(_Units.of, roles))
        keys, units = tally(found.strata, None if "cluster" in roles else found.rows)
        return cls(Index(keys), units)

    def of_rows(self, chunk: Chunk, roles: Named) -> dict[str, Ints]:
        """As `Roles`. The labels of clusters may start again in each stratum."""
        strata, units = _keys(chunk.frame, roles)
        codes = self.index.codes(strata)
        found = {"sampling": np.column_stack([codes, self.units[codes]])}
        return found | ({"cluster": units[:, None]} if "cluster" in roles else {})

    def require_two_units(
        self, chunks: Stream[Chunk], roles: Named, condition: Condition | None, used: list[str]
    ) -> None:
        """In each stratum that has a row to fit: one that has all the `used` columns."""
        if self.units.min(initial=2) > 1:
            return
        if places := chunks.sum(partial(self._first_with_one_unit, roles, condition, used)):
            raise DataError(
                f"the stratum of {places[0]} has only one "
                f"{'cluster' if 'cluster' in roles else 'row'}, which shows nothing of its "
                f"variance.\nJoin it with a similar stratum in {quoted(roles['strata'])}."
            )

    def _first_with_one_unit(
        self, roles: Named, condition: Condition | None, used: list[str], chunk: Chunk
    ) -> list[str]:
        chunk = chunk.filter(condition.holds(chunk)) if condition else chunk
        for name in used:
            chunk = chunk.filter(chunk.frame[name].is_not_null().to_numpy())
        has_one_unit = self.of_rows(chunk, roles)["sampling"][:, 1] < 2
        return [chunk.locate(int(has_one_unit.argmax()))] if has_one_unit.any() else []


@dataclass(frozen=True, eq=False)
class _Units:
    """Each cluster once or, where there are none, each stratum."""

    keys: Ints
    strata: Ints
    rows: Ints

    @classmethod
    def of(cls, roles: Named, chunk: Chunk) -> _Units:
        named = {role: roles[role] for role in ("strata", "cluster") if role in roles}
        frame = chunk.frame.drop_nulls(list(role_wants(named, chunk.frame.columns)))
        rows = np.ones(len(frame))
        if isinstance(frequency := roles.get("frequency"), str):
            rows = np.nan_to_num(frame[frequency].cast(pl.Float64).to_numpy(), nan=1, posinf=1)
        strata, units = _keys(frame, roles)
        return cls._distinct(units, strata, np.maximum(rows, 0).astype(np.int64))

    @classmethod
    def _distinct(cls, keys: Ints, strata: Ints, rows: Ints) -> _Units:
        distinct, counts = tally(keys[rows > 0], rows[rows > 0])
        own = np.empty(len(distinct), dtype=np.int64)
        own[Index(distinct).codes(keys[rows > 0])] = strata[rows > 0]
        return cls(distinct, own, counts)

    def __add__(self, other: _Units) -> _Units:
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return self._distinct(*map(np.concatenate, both))


def _keys(frame: pl.DataFrame, roles: Named) -> tuple[Ints, Ints]:
    """Of each row's stratum, and of its cluster within that."""
    strata = cluster_keys(frame, roles["strata"])[:, 0]
    if "cluster" not in roles:
        return strata, strata
    return strata, combine_keys([strata, cluster_keys(frame, roles["cluster"])[:, 0]])
