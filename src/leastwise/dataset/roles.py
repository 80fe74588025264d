"""The columns that options name, such as weights, clusters and groups; and the condition."""

from __future__ import annotations

import contextlib
import difflib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise.arrays import Ints
from leastwise.dataset.label_views import labels_in
from leastwise.errors import UsageError
from leastwise.formula.language.syntax import source_of
from leastwise.formula.values.condition import Condition
from leastwise.formula.values.labels import keys_of
from leastwise.sources import Source, Want

if TYPE_CHECKING:
    from leastwise.formula.values.computed import Computed

# How to read the column that has each role.
_WANTS = {
    "fold": Want.LABEL,
    "cluster": Want.LABEL,
    "strata": Want.LABEL,
    "by": Want.LABEL,
    "time": Want.NUMBER,
    "weights": Want.NUMBER,
    "frequency": Want.NUMBER,
}
_COMBINED = ("cluster", "strata")
_OPERATOR = re.compile(r"[-+*/^%<>=(`]")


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
    Strata and `by` may have several columns too, and any other role has one."""
    return [
        [way] if way in header or role not in _COMBINED else [one.strip() for one in way.split("^")]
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


def computed_roles(
    roles: Mapping[str, Any], source: Source, names: Sequence[str], is_strict: bool
) -> dict[str, Computed]:
    """By their text, the roles of numbers that name no column but are an expression of some.

    Any other is taken for a missing column or, if `is_strict` and no column is like it, for a
    faulty expression. `names` are other columns that the header has.
    """
    found: dict[str, Computed] = {}
    numbers = (roles[role] for role in roles if _WANTS.get(role) is Want.NUMBER)
    for text in filter(_OPERATOR.search, numbers):
        from leastwise.formula.values.computed import Computed

        mentioned = [text]
        with contextlib.suppress(UsageError):
            mentioned += map(source_of, Computed.of(text).wants)
        header = source.header([*names, *mentioned])
        if text in header:
            continue
        explains = is_strict and not difflib.get_close_matches(text, header, cutoff=0.8)
        with contextlib.nullcontext() if explains else contextlib.suppress(UsageError):
            computed = Computed.of(text, header)
            if explains or {*map(source_of, computed.wants)} <= {*header}:
                # A stratum's units are counted whether or not their rows are fitted.
                counts_units = "strata" in roles and text == roles.get("frequency")
                found[text] = replace(computed, is_for_all_rows=counts_units)
    return found


def with_inputs(wants: Mapping[str, Want], computed: Mapping[str, Computed]) -> dict[str, Want]:
    """What is read for these wants. An expression takes a column as its other uses do."""
    read = {name: want for name, want in wants.items() if name not in computed}
    for one in computed.values():
        read = {**one.wants, **read, **one.views}
    return read


def cluster_keys(frame: pl.DataFrame, named: str | Sequence[str]) -> Ints:
    ways = role_columns("cluster", named, frame.columns)
    return np.column_stack([keys_of([labels_in(frame, name) for name in way]) for way in ways])
