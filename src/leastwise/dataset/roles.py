"""The columns that options name: weights, clusters, times, folds, groups and the condition."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.dataset.label_views import labels_in
from leastwise.formula.condition import Condition
from leastwise.formula.labels import keys_of
from leastwise.formula.syntax import source_of
from leastwise.sources import Source, Want

# How to read the column that has each role.
_WANTS = {
    "fold": Want.LABEL,
    "cluster": Want.LABEL,
    "by": Want.LABEL,
    "time": Want.NUMBER,
    "weights": Want.NUMBER,
    "frequency": Want.NUMBER,
}


def cluster_ways(named: str | Sequence[str], header: Collection[str]) -> list[str]:
    """a + b is two ways of clustering, unless a column has that name."""
    ways = [
        part
        for way in ([named] if isinstance(named, str) else named)
        for part in ([way] if way in header else map(str.strip, way.split("+")))
    ]
    return list(dict.fromkeys(ways))


def role_columns(role: str, named: str | Sequence[str], header: Collection[str]) -> list[list[str]]:
    """The columns of each way of clustering, in which a^b is two unless a column has that name.
    `by` may have several columns too, and any other role has one."""
    return [
        [way] if way in header or role != "cluster" else [one.strip() for one in way.split("^")]
        for way in ([named] if isinstance(named, str) else named)
    ]


def role_wants(roles: Mapping[str, Any], header: Collection[str]) -> dict[str, Want]:
    return {
        name: want
        for role, want in _WANTS.items()
        if role in roles
        for way in role_columns(role, roles[role], header)
        for name in way
    }


def condition_of(
    roles: Mapping[str, Any], source: Source, names: Sequence[str]
) -> Condition | None:
    """`names` are other columns that the header has."""
    if "where" not in roles:
        return None
    mentioned = map(source_of, Condition.of(roles["where"]).wants)
    return Condition.of(roles["where"], source.header([*names, *mentioned]))


def cluster_keys(frame: pl.DataFrame, named: str | Sequence[str]) -> Ints:
    ways = role_columns("cluster", named, frame.columns)
    return np.column_stack([keys_of([labels_in(frame, name) for name in way]) for way in ways])
