"""The choices that define a fit, checked against each other."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from leastwise.arrays import Mask
from leastwise.errors import (
    UsageError,
    as_flag,
    as_whole_number,
    check_choice,
    not_a_column_name,
    option,
    quoted,
)
from leastwise.formula import Design
from leastwise.inference.sandwich import SANDWICHES
from leastwise.links import Log
from leastwise.losses import Loss
from leastwise.losses.scores import Score
from leastwise.penalty import NO_PENALTY, Penalty

ROLES = ("weights", "frequency", "cluster", "strata", "time", "where")  # they name columns


@dataclass(frozen=True)
class Settings:
    """The choices that define a fit, as against those that only steer the work."""

    weights: str | None = None  # the column's name; for arrays, "weights"
    cov: str = "auto"  # a fit records what that came to
    cluster: str | Sequence[str] | None = None  # a tuple if there are several ways
    alpha: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True
    seed: int = 0
    frequency: str | None = None
    time: str | None = None
    lags: int | None = None
    where: str | None = None  # the condition on the rows that are fitted
    fill: bool = False
    coding: str = "auto"
    scale: str = "auto"
    original_scale: bool = False
    class_weight: str | Mapping[Any, float] | None = None
    constraints: str | None = None  # a list of texts is joined
    strata: str | None = None  # of a sample
    reml: bool | None = None  # by default, but for random effects under other losses than squared

    def __post_init__(self) -> None:
        self._check_roles()
        self._check_cov()
        self._check_penalty()
        self._check_class_weight()
        self._check_constraints()
        self._set(
            seed=as_whole_number("seed", self.seed, 0),
            fill=as_flag("fill", self.fill),
            original_scale=as_flag("original_scale", self.original_scale),
            reml=None if self.reml is None else as_flag("reml", self.reml),
        )

    def _set(self, **values: object) -> None:
        """Each field is kept in one plain form, which can be compared and saved."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _check_roles(self) -> None:
        ways = self.cluster
        if isinstance(ways, list | tuple) and all(isinstance(one, str) for one in ways):
            ways = tuple(dict.fromkeys(ways))
            self._set(cluster=ways if len(ways) > 1 else next(iter(ways), None))
        elif not isinstance(ways, str | None):
            raise not_a_column_name("cluster", ways, may_be_several=True)
        for role in ("weights", "frequency", "time", "strata"):
            if not isinstance(getattr(self, role), str | None):
                raise not_a_column_name(role, getattr(self, role))

    def _check_cov(self) -> None:
        is_panel = False
        if not (isinstance(self.cov, str) and self.cov in ("auto", *SANDWICHES)):
            from leastwise.inference import spellings

            spellings.check_cov(self.cov, has_clusters=self.cluster is not None)
            is_panel = spellings.is_over_a_panel(self.cov)
            self._set(cov=spellings.cov_named(self.cov))
        if self.strata is not None and self.cov not in ("auto", "classical"):
            raise UsageError(
                f"cov {self.cov!r} does not combine with strata.\nLeave cov out: the errors of a "
                "stratified sample already allow for unequal spread."
            )
        if self.cluster is not None and self.cov not in ("auto", "classical", "hc1", "jackknife"):
            raise UsageError(
                f"cov {self.cov!r} does not combine with cluster.\nLeave cov out: clustered errors "
                "already allow for unequal spread, and for any dependence within a cluster."
            )
        if self.cov == "jackknife" and self.cluster is None:
            raise UsageError(
                "the jackknife leaves out one cluster at a time, and there are none.\nName them "
                f"with {option('cluster')}; to leave out single rows, use {option('cov', 'hc3')}."
            )

        self._check_time(is_panel)

    def _check_time(self, is_panel: bool) -> None:
        if self.cov != "newey-west" and (self.time is not None or self.lags is not None):
            raise UsageError(
                "time and lags are for Newey–West errors.\n"
                f"Pass {option('cov', 'newey-west')}, or leave them out."
            )
        if self.cov == "newey-west" and self.time is None and (is_panel or self.frequency):
            reason = "Driscoll–Kraay errors" if is_panel else "with frequencies, Newey–West errors"
            raise UsageError(
                f"{reason} need the time of each row.\nName its column with {option('time')}."
            )
        if self.lags is not None:
            self._set(lags=as_whole_number("lags", self.lags, 0))

    def _check_penalty(self) -> None:
        if not (isinstance(self.alpha, Real) and 0 <= self.alpha < math.inf):
            raise UsageError(f"alpha must be a number, 0 or more, not {self.alpha!r}.")
        if not (isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1):
            raise UsageError(
                f"l1_ratio must be from 0 (ridge) to 1 (lasso), not {self.l1_ratio!r}."
            )
        check_choice("coding", self.coding, ["auto", "baseline", "full"])
        check_choice("scale", self.scale, ["auto", "all", "numbers"])
        if self.scale == "numbers" and not self.standardize:
            raise UsageError(
                "scale says which columns to standardise, and standardize is off.\n"
                "Leave out one of the two."
            )
        if self.is_robust and not self.penalty.allows_inference:
            given = "cov and cluster" if self.strata is None else "strata"
            raise UsageError(
                f"a penalised fit has no standard errors, so {given} do not apply.\n"
                f"Leave out either those or {option('alpha')}."
            )
        self._set(alpha=float(self.alpha), l1_ratio=float(self.l1_ratio))
        self._set(standardize=bool(self.standardize))

    def _check_class_weight(self) -> None:
        weights = self.class_weight
        if isinstance(weights, Mapping) and all(
            isinstance(one, Real) and 0 < one < math.inf for one in weights.values()
        ):
            self._set(class_weight={str(label): float(one) for label, one in weights.items()})
        elif weights not in (None, "balanced"):
            raise UsageError(
                f"class_weight cannot be {quoted(weights)}.\n"
                "Pass 'balanced', or a dict from classes to weights above 0."
            )

    def _check_constraints(self) -> None:
        texts: object = (
            [self.constraints] if isinstance(self.constraints, str) else self.constraints
        )
        if texts is None:
            return
        if not (isinstance(texts, list | tuple) and all(isinstance(one, str) for one in texts)):
            raise UsageError(
                "constraints are text, or a list of texts.\n"
                "Write them as in 'a <= 0, b + c = 1', or '. >= 0' for every slope."
            )
        self._set(constraints=", ".join(texts).strip() or None)

    def penalty_for(self, design: Design, loss: Loss | None = None) -> Penalty:
        """With the constraints, read against the model's terms. No `loss` means least squares."""
        if self.constraints is None:
            return self.penalty
        from leastwise.formula.language.hypotheses import read_constraints

        scores = (Score(),) if loss is None else loss.named_scores(design.response.labels)
        is_term, terms = design.term_mask(scores), design.coefficient_names(scores)
        is_slope = np.r_[False, ~design.is_smooth]
        slopes = np.flatnonzero(is_slope[np.nonzero(is_term)[1]]).tolist()
        found = read_constraints(self.constraints, terms, slopes)
        return replace(
            self.penalty, constraints=found.placed(np.flatnonzero(is_term), is_term.size)
        )

    def log_to_undo(self, design: Design) -> Log | None:
        """The logarithm that predictions undo."""
        return design.response_log if self.original_scale else None

    def scaled_columns(self, design: Design) -> bool | Mask:
        """The columns that are standardised: all, none or some."""
        if not self.standardize or self.scale == "all":
            return self.standardize
        if self.scale == "numbers":
            return design.is_number
        # Over its sd, a word or an ID that is seen once would hardly be penalised at all.
        return ~design.is_hashed if design.has_hashes else True

    def coded_loss(self, loss: Loss) -> Loss:
        """Under a penalty every class gets slopes: a baseline would favour its own class."""
        penalty = self.penalty
        if not (penalty or self.coding == "full") or self.coding == "baseline":
            return loss
        # A ridge is linear in the targets, so their differences from a baseline's favour no class.
        return loss if loss.is_quadratic and not penalty.has_l1 else loss.for_every_class()

    @property
    def shapes_penalty(self) -> bool:
        """Whether an option was given that only a penalty has a use for."""
        return self.coding == "full" or self.scale == "numbers"

    @property
    def classical(self) -> Settings:
        """The same fit, with the covariance that needs no pass over the rows."""
        return replace(self, cov="classical", cluster=None, strata=None, time=None, lags=None)

    @property
    def comparable(self) -> dict[str, object]:
        """The choices, in one spelling whatever the spaces in an expression or the order of the
        ways of clustering."""
        from leastwise.formula.values.computed import usual_spelling

        texts = {role: getattr(self, role) for role in ("weights", "frequency", "time")}
        spelled = {role: text and usual_spelling(text) for role, text in texts.items()}
        return vars(self) | spelled | {"cluster": sorted(self.ways)}

    @property
    def ways(self) -> Sequence[str]:
        """Of clustering."""
        return [self.cluster] if isinstance(self.cluster, str) else self.cluster or []

    @property
    def roles(self) -> dict[str, Any]:
        return {role: name for role in ROLES if (name := getattr(self, role)) is not None}

    @property
    def penalty(self) -> Penalty:
        """Without the constraints, which need the terms: see `penalty_for`."""
        return Penalty.elastic_net(self.alpha, self.l1_ratio) if self.alpha else NO_PENALTY

    @property
    def needs_lasso_solver(self) -> bool:
        """Under constraints, the steps that keep to them serve an L1 penalty too."""
        return self.penalty.has_l1 and self.constraints is None

    @property
    def has_sampling_weights(self) -> bool:
        return self.weights is not None and self.strata is not None

    @property
    def is_robust(self) -> bool:
        has_groups = self.cluster is not None or self.strata is not None
        return has_groups or self.cov not in ("auto", "classical")
