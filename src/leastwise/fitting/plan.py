"""What was asked for, and the one place that decides how it is done."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from leastwise import limits, tuning
from leastwise.dataset import Dataset
from leastwise.dataset.tables import plan_tables
from leastwise.errors import UsageError, as_whole_number
from leastwise.fitting.refusals import check_options
from leastwise.formula import Design, Formula, parse
from leastwise.formula.values.states import Coding
from leastwise.losses import Loss, Squared, loss_class, named_loss
from leastwise.results import Settings
from leastwise.running.cluster import runner_for
from leastwise.solvers import SGD, Solver
from leastwise.solvers.table import choose, choose_constrained, name_of, panel_solver
from leastwise.sources import Source

if TYPE_CHECKING:
    from distributed import Client

_QUICK_PASS_ROWS = 10_000
_LIST = re.compile(r"\s*(c|cbind)\s*\(")


@dataclass(frozen=True)
class Request:
    settings: Settings
    loss: str | Loss = "auto"
    solver: Solver = "auto"
    batch_rows: int | None = None
    client: Client | None = None
    metric: str | None = None
    preprocessing: Coding = field(default_factory=Coding)  # what `learn` adds to the settings
    is_rough: bool = False  # whether the fit is only to be scored, to a few digits
    # On many columns the direct solver costs their cube, and keeps their square in the model.
    avoids_gram: bool = False
    _named_loss: Loss | None = field(init=False, repr=False, compare=False)  # None for "auto"

    @classmethod
    def of(cls, arguments: Mapping[str, object], **changes: object) -> Request:
        """From the arguments of a public call, which have the names of these fields."""

        def arguments_for(kind: type[Settings | Request]) -> dict[str, Any]:
            return {name: given[name] for name in given.keys() & kind.__dataclass_fields__.keys()}

        given = {**arguments, **changes}
        return cls(Settings(**arguments_for(Settings)), **arguments_for(cls))

    def __post_init__(self) -> None:
        object.__setattr__(self, "metric", self.metric and str(self.metric).lower())
        # A wrong name is refused before any row is read.
        object.__setattr__(self, "_named_loss", named_loss(self.loss))
        name_of(self.solver)
        if (rows := self.batch_rows) is not None:
            object.__setattr__(self, "batch_rows", as_whole_number("batch_rows", rows, 1))

    @property
    def reading(self) -> dict[str, Any]:
        return {"batch_rows": self.batch_rows, "runner": runner_for(self.client)}

    def parse(self, formula: str) -> Formula:
        """The loss says what a bar means."""
        if self.formula_for_each_response(formula):
            raise UsageError(
                "only `fit` takes several responses, and not one list inside another.\n"
                "Give one response at a time."
            )
        loss = self._named_loss
        return parse(formula, bar_starts_terms=loss is not None and loss.has_terms_after_bar)

    def formula_for_each_response(self, formula: str) -> list[str] | None:
        """Of c(y1, y2) ~ x. Least squares has no trials, so under it `cbind` means the same."""
        start = _LIST.match(formula) if isinstance(formula, str) else None
        if not start or (start[1] == "cbind" and type(self._named_loss) is not Squared):
            return None
        from leastwise.formula.language.several import formula_for_each

        return formula_for_each(formula)

    def datasets(
        self,
        formulas: Sequence[Formula],
        source: Source,
        more_roles: Mapping[str, str | Sequence[str] | None] | None = None,
        are_apart: bool = False,
    ) -> list[Dataset]:
        roles = self.settings.roles | {role: one for role, one in (more_roles or {}).items() if one}
        return plan_tables(
            formulas,
            source,
            roles,
            loss=self._named_loss,
            coding=replace(
                self.preprocessing, fill=self.settings.fill, is_full=self.settings.coding == "full"
            ),
            is_endless=self.max_rows is not None,
            are_apart=are_apart,
            **self.reading,
        )

    def is_least_squares(self, design: Design) -> bool:
        """This can be told before the levels are known."""
        response = design.response
        if self._named_loss is None:
            return response.default_loss == Squared.name
        return response.is_least_squares(self._named_loss)

    def compares_rows(self, design: Design) -> bool:
        """Likewise, whether the loss is a partial likelihood."""
        return (self._named_loss or loss_class(design.response.default_loss)).compares_rows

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


class Route(Enum):
    SUMS = auto()  # one pass of cross-products, solved directly
    DESCENT = auto()  # an iterative solver, on batches that are kept
    PANEL = auto()  # absorbed effects or instruments
    MIXED = auto()  # random effects or smooths


@dataclass(frozen=True)
class Plan:
    """How a request is served. It is made once, when the levels of the design are known."""

    loss: Loss
    solver: Solver
    route: Route

    @classmethod
    def of(cls, request: Request, design: Design) -> Plan:
        settings, width = request.settings, max(design.width, 1)
        loss = design.response.loss(request.loss)
        check_options(settings, design, loss, request.solver, request._named_loss is not None)
        loss = settings.coded_loss(loss)
        if design.penalised_parts:
            return cls(loss, "auto", Route.MIXED)
        if design.later_parts:
            return cls(loss, panel_solver(loss), Route.PANEL)
        if settings.constraints is None:
            solver = choose(request.solver, loss, width, design.is_wide, settings.penalty)
        else:
            solver = choose_constrained(request.solver, loss, width)
        if solver == "direct" and request.avoids_gram and width > tuning.SMALL_GRAM_COLUMNS:
            solver = "cg"
        return cls(loss, solver, Route.SUMS if solver == "direct" else Route.DESCENT)


def sums_suffice(request: Request, design: Design) -> bool:
    """Whether cross-products hold all that is asked: a fit, a path of penalties, or test errors.

    It may be asked before the levels are known, so that the first pass sums as it surveys. Levels
    only widen a design, so a no is final.
    """
    if not request.is_least_squares(design) or design.is_wide or design.later_parts:
        return False
    if request.needs_rows or design.penalised_parts:
        return False
    if request.settings.needs_lasso_solver:
        return request.solver == "auto" and design.width <= tuning.GRAM_COLUMNS
    return request.solver in ("auto", "direct") and limits.holds_gram(design.width)


def refuse_early(request: Request, data: Dataset) -> None:
    """Spare the user a long pass before a refusal. A loss for classes must wait for their count."""
    rows = data.pieces.expected_rows
    if data.design.classes is None and (rows is None or rows > _QUICK_PASS_ROWS):
        plan = Plan.of(request, data.design)
        if not data.design.category_inputs:  # so all the terms are known
            request.settings.penalty_for(data.design, plan.loss)
