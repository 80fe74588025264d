"""The candidates that a method offers on all the rows, and how they fared on held-out ones."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, option
from leastwise.formula import Design
from leastwise.inference.mean_error import MeanError
from leastwise.results.selection import Candidate
from leastwise.saved import finite_or_none
from leastwise.selection.metrics import ERROR_RATE, LOSS, METRIC
from leastwise.selection.searches import Subset
from leastwise.selection.strategy import Strategy

_MOST_TRACED = 50


@dataclass(frozen=True, eq=False)
class Step:
    """One candidate. Its slopes are kept sparse, since a design may have millions of columns."""

    at: Ints  # places in outputs × columns, flattened
    slopes: Floats
    train_error: float
    deviance: float  # −2 log L
    parameters: float  # as AIC counts them
    size: int
    alpha: float | None = None
    subset: Subset | None = None
    mean_square: float = math.nan  # of the residuals, where it was found from sums


@dataclass(frozen=True, eq=False)
class Trial:
    steps: list[Step]
    spreads: Floats  # of the columns
    errors: MeanError | None  # of each step, as from a `Scorer`
    # Of a quick path from sums: steps × [1, x] for each tested fold and, under None, all the rows.
    coefs: dict[int | None, Floats] = field(default_factory=dict)

    def candidates(
        self, strategy: Strategy, names: list[str], rows: int, shows_loss: bool, shows_rate: bool
    ) -> list[Candidate]:
        errors = scores = losses = rates = np.full(len(self.steps), np.nan)
        if strategy.criterion != "cv":
            penalty_per_df = strategy.penalty_per_df(rows)
            scores = np.array(
                [step.deviance + penalty_per_df * step.parameters for step in self.steps]
            )
        elif self.errors is not None:
            scores, errors = self.errors.mean[:, METRIC], self.errors.std_error[:, METRIC]
            losses = self.errors.mean[:, LOSS] if shows_loss else losses
            rates = self.errors.mean[:, ERROR_RATE] if shows_rate else rates
        return [
            Candidate(
                step.size,
                step.alpha,
                None if step.subset is None else [names[term] for term in sorted(step.subset)],
                *map(finite_or_none, (step.train_error, *figures)),
            )
            for step, *figures in zip(self.steps, scores, errors, losses, rates, strict=True)
        ]

    def largest_paths(self) -> tuple[Ints, Floats]:
        """The slopes that grow largest, and their paths, on standardised columns."""
        paths = [step.slopes * self.spreads[step.at % len(self.spreads)] for step in self.steps]
        peaks = np.zeros(max(step.at.max(initial=0) for step in self.steps) + 1)
        for step, path in zip(self.steps, paths, strict=True):
            peaks[step.at] = np.maximum(peaks[step.at], np.abs(path))
        places = np.sort(np.argsort(-peaks, kind="stable")[: min(_MOST_TRACED, np.sum(peaks > 0))])
        largest = np.zeros((len(paths), len(places)))
        for row, step, path in zip(largest, self.steps, paths, strict=True):
            _, ours, theirs = np.intersect1d(places, step.at, return_indices=True)
            row[ours] = path[theirs]
        return places, largest


def falling_strengths(top: float, share: float, count: int) -> Floats:
    """Penalties from `top` down to that share of it, evenly in their logarithm."""
    return (top or 1.0) * np.geomspace(1.0, share, count)


def require_rows_to_start(strategy: Strategy, design: Design, rows: int) -> None:
    """Some choices lean on the fit with every column."""
    columns = design.width + 1 if design.intercept else design.width
    if columns < rows:
        return
    facts = f"there are {columns:,} columns and a fit has only {rows:,} rows"
    if strategy.method == "backward":
        raise UsageError(
            f"a backward search starts from all the terms, but {facts}.\n"
            f"Pass {option('method', 'forward')} or {option('method', 'lasso')}."
        )
    if strategy.criterion != "cv" and strategy.size is None:
        raise UsageError(
            f"{facts}, so {strategy.criterion.upper()} would favour a fit through every row.\n"
            f"Pass {option('criterion', 'cv')}."
        )


def too_long_error(strategy: Strategy, terms: int, reason: str) -> UsageError:
    methods = ["forward", "lasso"] if strategy.method == "best" else ["lasso"]
    cures = [option("method", name) for name in methods]
    return UsageError(
        f"the search {strategy.method!r} over {terms:,} terms could not finish: {reason}.\n"
        f"Pass {' or '.join(cures)}{'' if strategy.method == 'backward' else ', or a small size'}."
    )
