"""What was asked for, and the one place that decides how it is done."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral
from typing import Any

from leastwise import limits, tuning
from leastwise.dataset import Dataset
from leastwise.dataset.tables import plan_tables
from leastwise.errors import UsageError, option, quoted
from leastwise.formula import Design, Formula
from leastwise.formula.filling import Coding
from leastwise.losses import Loss, Squared, named
from leastwise.losses.poisson import Poisson
from leastwise.results import Settings
from leastwise.running.cluster import runner_for
from leastwise.solvers import SGD, Solver
from leastwise.solvers.table import choose, name_of
from leastwise.sources import Source


@dataclass(frozen=True)
class Request:
    settings: Settings
    loss: str | Loss = "auto"
    solver: Solver = "auto"
    batch_rows: int | None = None
    client: Any = None
    metric: str | None = None
    care: Coding = field(default_factory=Coding)  # what `learn` adds to the settings
    is_rough: bool = False  # whether the fit is only to be scored, to a few digits

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **changes: Any) -> Request:
        """From the arguments of a public call, which have the names of these fields."""

        def picked(kind: Any) -> dict[str, Any]:
            return {one.name: given[one.name] for one in fields(kind) if one.name in given}

        given = {**arguments, **changes}
        return cls(Settings(**picked(Settings)), **picked(cls))

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", self.metric and str(self.metric).lower())
        named(self.loss)  # refuses a wrong one before any row is read
        if (rows := self.batch_rows) is not None:
            if not isinstance(rows, Integral) or rows < 1:
                raise UsageError(f"batch_rows must be a whole number, 1 or more, not {rows!r}.")
            object.__setattr__(self, "batch_rows", int(rows))

    @property
    def reading(self) -> dict[str, Any]:
        return {"batch_rows": self.batch_rows, "runner": runner_for(self.client)}

    def tables(
        self, formulas: Sequence[Formula], source: Source, **more_roles: Any
    ) -> list[Dataset]:
        roles = self.settings.roles | {role: name for role, name in more_roles.items() if name}
        return plan_tables(
            formulas,
            source,
            roles,
            loss=named(self.loss),
            coding=replace(
                self.care, fill=self.settings.fill, is_full=self.settings.coding == "full"
            ),
            is_endless=self.max_rows is not None,
            **self.reading,
        )

    @property
    def is_quadratic(self) -> bool:
        return (named(self.loss) or Squared()).is_quadratic

    @property
    def needs_rows(self) -> bool:
        """Whether held-out errors are more than the squares that cross-products hold."""
        return self.metric == "mae" or (
            self.settings.original_scale and self.metric in (None, "mse")
        )

    @property
    def max_rows(self) -> int | None:
        """Where to stop reading, for a stream that may have no end."""
        return self.solver.max_rows if isinstance(self.solver, SGD) else None


@dataclass(frozen=True)
class Plan:
    loss: Loss
    solver: Solver
    # Whether the cross-products are all that it needs, if not for a model then to compare some.
    is_summed: bool


def plan(request: Request, design: Design) -> Plan:
    """Before its levels are known a design is narrower than it will be, and may lack classes."""
    settings, classes = request.settings, design.classes
    loss = design.response.loss(request.loss)
    _check(request, design, loss)
    _check_serving(request, design, loss)
    loss = settings.coded(loss)
    if design.later_parts:
        _check_later_parts(request, design, loss)
        return Plan(loss, "direct" if loss.is_quadratic else "newton", is_summed=False)
    width = max(design.width, 1)
    solver = choose(request.solver, loss, width, design.is_wide, settings.alpha, settings.l1_ratio)
    is_lasso = settings.has_l1 and request.solver == "auto" and width <= tuning.TABLE_COLUMNS
    is_plain = loss.is_quadratic and not (classes or design.is_wide or request.needs_rows)
    return Plan(loss, solver, is_plain and (is_lasso or solver == "direct"))


def _check(request: Request, design: Design, loss: Loss) -> None:
    name, settings = quoted(loss.name), request.settings
    if loss.needs_penalty and not settings.alpha:
        raise UsageError(
            f"the loss {name} needs a penalty, which is what makes its margin wide.\nPass "
            f"{option('alpha', 0.01)}, or select with {option('method', 'ridge')}."
        )
    if settings.cov == "jackknife" and not (loss.is_quadratic and loss.outputs == 1):
        raise UsageError(
            f"the jackknife is for least squares: the loss {name} would need a new fit without "
            f"each cluster.\nLeave out {option('cov')}; the errors are then clustered as usual."
        )
    has_variance = loss.is_likelihood or loss.has_dispersion or loss.is_quadratic
    if settings.cov == "quasi" and (loss.outputs > 1 or not has_variance):
        raise UsageError(
            f"cov 'quasi' rescales the variance that a loss gives to one response, and {name} "
            f"gives none.\nPass {option('cov', 'hc1')}."
        )


def _check_serving(request: Request, design: Design, loss: Loss) -> None:
    settings = request.settings
    if settings.shapes_penalty and not settings.alpha:
        given = "coding 'full'" if settings.coding == "full" else "scale 'numbers'"
        raise UsageError(
            f"{given} says how a penalty applies, and there is none.\n"
            f"Leave it out, or pass {option('alpha', 0.01)}."
        )
    if settings.fill and design.later_parts:
        raise UsageError(
            f"fill is for prediction, and does not combine with {design.later_parts}: filled cells "
            "would bias the estimates.\nLeave it out, or make the categories terms, inside C()."
        )
    if settings.class_weight is not None and design.classes is None:
        raise UsageError(
            f"class_weight is for classes, and {quoted(design.response_name)} is fitted as a "
            f"number.\nPass {option('loss', 'logistic')}, or use {option('weights')}."
        )
    if settings.original_scale and not (design.response_log and loss.in_units_of_y):
        raise UsageError(
            "original_scale undoes a logarithm of y, under least squares or Huber's or the "
            f"quantile loss. This is {quoted(design.response_name)} under {quoted(loss.name)}.\n"
            "Leave it out."
        )


def _check_later_parts(request: Request, design: Design, loss: Loss) -> None:
    settings, parts = request.settings, design.later_parts
    instead = (
        "Leave out the last part of the formula"
        if design.endogenous
        else "Make them terms, inside C()"
    )
    is_poisson = type(loss) is Poisson and not design.endogenous
    if not (type(loss) is Squared or is_poisson) or design.classes is not None:
        losses = "least squares" if design.endogenous else "least squares and the Poisson loss"
        what = f"the loss {quoted(loss.name)}" if design.classes is None else "classes"
        subject = "instruments" if design.endogenous else parts
        # A term for each small group, such as a matched pair, would double a log odds ratio.
        if loss.classifies or design.classes is not None:
            instead = (
                f"Fit the probability by least squares, with {option('loss', 'squared')} and a "
                "response from 0 to 1"
            )
        raise UsageError(f"{subject} are for {losses}, not {what}.\n{instead}.")
    if settings.alpha:
        raise UsageError(
            f"{parts} do not combine with a penalty.\n{instead}, or leave out {option('alpha')}."
        )
    if name_of(request.solver) not in ("auto", "newton" if is_poisson else "direct"):
        raise UsageError(f"{parts} have a solver of their own.\nLeave out {option('solver')}.")
    if design.is_wide or not limits.holds_table(design.width):
        raise UsageError(
            f"with {parts} every column is dense, and these terms have too many.\n"
            "Leave out words and sparse columns, and absorb large categories."
        )
    if settings.cov in ("hc2", "hc3") or (settings.cov == "jackknife" and design.endogenous):
        cure = f"Leave out {option('cov')}" if settings.cluster else f"Pass {option('cov', 'hc1')}"
        raise UsageError(
            f"cov {quoted(settings.cov)} needs leverages, which a fit with {parts} does not have.\n"
            f"{cure}."
        )


def is_summed(request: Request, design: Design) -> bool:
    return design.classes is None and plan(request, design).is_summed
