"""The arguments of the pictures that compare the paths of several solvers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from leastwise.errors import UsageError, nearest, quoted
from leastwise.report.plots.descent import Run

T = TypeVar("T")


def by_label(others: object, kind: type[T], name: str) -> list[tuple[str | None, T]]:
    if isinstance(others, Mapping):
        pairs: list[tuple[str | None, Any]] = [(str(label), one) for label, one in others.items()]
    else:
        pairs = [(None, one) for one in (others if isinstance(others, Sequence) else [others])]
    if not all(isinstance(one, kind) for _, one in pairs):
        raise UsageError(f"others must be a list or dict, each of whose items is a {name}.")
    return pairs


def named_runs(own: T, others: list[tuple[str | None, T]], run_of: Callable[[T], Run]) -> list[Run]:
    """Runs are named for their solvers, and numbered where that would not tell them apart."""
    results = others if any(one is own for _, one in others) else [(None, own), *others]
    runs, seen = [], Counter[str]()
    for label, result in results:
        run = run_of(result)
        label = label or run.label
        seen[label] += 1
        runs.append(replace(run, label=label if seen[label] == 1 else f"{label} ({seen[label]})"))
    return runs


def places_of(terms: Sequence[str] | None, names: Sequence[str], default: list[int]) -> list[int]:
    if terms is None:
        return default
    terms = [terms] if isinstance(terms, str) else list(terms)
    for term in terms:
        if term not in names:
            raise UsageError(f"there is no term {quoted(term)}.\n{nearest(str(term), names)}")
    if not 1 <= len(set(terms)) == len(terms) <= 2:
        raise UsageError("terms must name one coefficient, or two different ones.")
    return [names.index(term) for term in terms]
