"""What `select` was asked for, checked; and the rule that picks one candidate."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from leastwise.arrays import Floats
from leastwise.errors import (
    UsageError,
    as_whole_number,
    check_choice,
    counted,
    option,
    quoted,
)
from leastwise.results import Settings
from leastwise.results.selection import Candidate
from leastwise.selection.searches import SEARCHES

L1_RATIOS = {"ridge": 0.0, "lasso": 1.0, "enet": 0.5}
_COMPONENTS = ("pcr", "pls")
_CHOICES = {
    "method": [*SEARCHES, *L1_RATIOS, *_COMPONENTS],
    "criterion": ["cv", "aic", "bic"],
    "rule": ["min", "1se"],
}
# With a size given, an exact search of more terms than this stops at that size.
_FULL_PATH_TERMS = 20
_TIE = 1e-9
_EXACT_FIT = 1e-24  # of the largest error


@dataclass(frozen=True, eq=False)
class Strategy:
    method: str
    criterion: str
    rule: str
    size: int | None
    alphas: Floats | None  # falling multiples of the settings' penalty
    is_quick: bool = False  # whether a path may be coarse, and end once it is past its best
    is_by_loss: bool = False  # whether the loss chooses, and the metric is only shown

    @classmethod
    def of(
        cls, method: str, criterion: str, rule: str, size: int | None, alphas: ArrayLike | None
    ) -> Strategy:
        for (name, known), value in zip(_CHOICES.items(), (method, criterion, rule), strict=True):
            check_choice(name, value, known)
        if rule == "1se" and (criterion != "cv" or size is not None):
            raise UsageError(
                "the rule '1se' chooses by the standard error of cross-validation.\n"
                "Leave out either the rule, or size and criterion."
            )
        size = None if size is None else as_whole_number("size", size, 0)
        if size is not None and method == "ridge":
            raise UsageError(
                "ridge keeps every term, so size does not apply.\n"
                f"Leave it out, or pass {option('method', 'lasso')}."
            )
        if method == "pls" and criterion != "cv":
            raise UsageError(
                f"{criterion.upper()} counts coefficients, and a component of 'pls' is worth more "
                f"than one, since the response chose it.\nPass {option('criterion', 'cv')}."
            )
        if alphas is not None and method not in L1_RATIOS:
            raise UsageError(
                f"the method {quoted(method)} has no penalty.\nLeave out {option('alphas')}."
            )
        return cls(method, criterion, rule, size, None if alphas is None else _penalties(alphas))

    @property
    def is_subset(self) -> bool:
        return self.method in SEARCHES

    @property
    def is_penalty(self) -> bool:
        return self.method in L1_RATIOS

    @property
    def has_components(self) -> bool:
        return self.method in _COMPONENTS

    def fit_settings(self, settings: Settings, l1_ratio: float | None) -> Settings:
        """With the method's l1_ratio and, in place of the alpha still to be chosen, 1."""
        if settings.penalty and self.is_subset:
            raise UsageError(
                f"the method {quoted(self.method)} compares fits without a penalty.\n"
                f"Leave alpha out; or for a penalty, pass {option('method', 'lasso')} in its place."
            )
        if settings.penalty:
            raise UsageError(
                "select chooses alpha itself.\nName the candidates with "
                f"{option('alphas')}, or give one alpha to `fit`."
            )
        own = L1_RATIOS.get(self.method, 0.0)
        if self.method == "enet" and l1_ratio is not None:
            own = l1_ratio
        if l1_ratio not in (None, own):
            raise UsageError(
                f"l1_ratio {l1_ratio!r} does not go with the method {quoted(self.method)}.\n"
                f"Leave it out, or pass {option('method', 'enet')}."
            )
        if settings.is_robust and not self.is_subset:
            given = "cov and cluster" if settings.strata is None else "strata"
            raise UsageError(
                f"a fit by {quoted(self.method)} has no standard errors, so {given} do not "
                "apply.\nLeave them out."
            )
        if not self.is_penalty and settings.shapes_penalty:
            raise UsageError(
                f"coding and scale say how a penalty applies, and {quoted(self.method)} has none.\n"
                f"Leave them out, or pass {option('method', 'lasso')}."
            )
        if settings.constraints is not None and not self.is_penalty:
            raise UsageError(
                f"the method {quoted(self.method)} cannot keep to constraints, since it decides by "
                f"itself what is left out.\nPass {option('method', 'lasso')} or 'ridge'."
            )
        if settings.constraints is not None and self.criterion != "cv":
            raise UsageError(
                f"{self.criterion.upper()} counts coefficients as if they were free of constraints."
                f"\nPass {option('criterion', 'cv')}."
            )
        return replace(settings, alpha=1.0 if self.is_penalty else 0.0, l1_ratio=own)

    def penalty_per_df(self, rows: int) -> float:
        """What the criterion charges for a coefficient."""
        return {"cv": 0.0, "aic": 2.0, "bic": math.log(rows)}[self.criterion]

    def check_size(self, least: int, most: int, noun: str) -> None:
        if self.size is not None and self.size > most:
            raise UsageError(
                f"size is {self.size:,}, but there can be no more than {counted(most, noun)}.\n"
                "Give a smaller size, or none to have it chosen."
            )
        if self.size is not None and self.size < least:
            raise UsageError(
                "size is 0, and the formula has no intercept.\nGive a size of 1 or more."
            )

    def largest(self, terms: int, rows: int, is_quick: bool) -> int:
        """The size at which a search stops. More terms than rows would say nothing."""
        room = max(rows - 2, 1)
        if self.size is None:
            return min(terms, room)
        is_short = is_quick and (self.method != "best" or terms <= _FULL_PATH_TERMS)
        return max(min(terms, room), self.size) if is_short else self.size

    def choose(self, candidates: Sequence[Candidate], sign: int = 1) -> int:
        """Candidates come from the simplest. A tie goes to the least loss, then to the first.

        `sign` is −1 if a greater cross-validated score is better.
        """
        if self.size is not None:
            too_large = (j for j, one in enumerate(candidates) if one.size > self.size)
            return max(next(too_large, len(candidates)) - 1, 0)
        scores = np.array(
            [math.inf if one.score is None else sign * one.score for one in candidates]
        )
        losses = np.array([math.inf if one.loss is None else one.loss for one in candidates])
        if self.is_by_loss and np.isfinite(losses).any():
            scores = losses.copy()
        least = int(scores.argmin())
        margin = _TIE * abs(scores[least])
        if self.criterion == "cv":
            margin += _EXACT_FIT * (candidates[0].train_error or 0.0)
        losses[scores > scores[least] + margin] = np.inf
        if self.rule == "1se":
            return int(
                np.argmax(scores <= scores[least] + margin + (candidates[least].std_error or 0.0))
            )
        if np.isfinite(losses).any():
            return int(np.argmax(losses <= losses.min() + _TIE * abs(losses.min())))
        return int(np.argmax(scores <= scores[least] + margin))


def _penalties(alphas: ArrayLike) -> Floats:
    try:
        values = np.unique(np.array(alphas, dtype=np.float64))[::-1]
    except (TypeError, ValueError):
        values = np.zeros(0)
    if not (len(values) and np.all((values > 0) & np.isfinite(values))):
        raise UsageError(f"alphas must be a list of positive numbers, not {quoted(alphas)}.")
    return values
