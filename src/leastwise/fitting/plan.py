"""What was asked for, and the one place that decides how it is done."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from leastwise import tuning
from leastwise.dataset import Dataset
from leastwise.dataset.tables import plan_tables
from leastwise.errors import UsageError
from leastwise.formula import Design, Formula
from leastwise.losses import Loss, classifies, get_loss
from leastwise.results import Settings
from leastwise.running.cluster import runner_for
from leastwise.solvers import SGD, Solver
from leastwise.solvers.table import choose
from leastwise.sources import Source

_PASSES = 4  # of an iterative solver, at the least


@dataclass(frozen=True)
class Request:
    settings: Settings
    loss: str | Loss = "auto"
    solver: Solver = "auto"
    batch_rows: int | None = None
    client: Any = None

    @classmethod
    def of(cls, arguments: Mapping[str, Any], **changes: Any) -> Request:
        """From the arguments of a public call, which have the names of these fields."""

        def picked(kind: Any) -> dict[str, Any]:
            return {one.name: given[one.name] for one in fields(kind) if one.name in given}

        given = {**arguments, **changes}
        return cls(Settings(**picked(Settings)), **picked(cls))

    def __post_init__(self) -> None:
        if (rows := self.batch_rows) is not None:
            if not isinstance(rows, Integral) or rows < 1:
                raise UsageError(f"batch_rows must be a whole number, 1 or more, not {rows!r}.")
            object.__setattr__(self, "batch_rows", int(rows))

    @property
    def reading(self) -> dict[str, Any]:
        return {"batch_rows": self.batch_rows, "runner": runner_for(self.client)}

    def tables(
        self, formulas: Sequence[Formula], source: Source, fold_column: str | None = None
    ) -> list[Dataset]:
        roles = self.settings.roles | ({"fold": fold_column} if fold_column else {})
        return plan_tables(
            formulas,
            source,
            roles,
            classes=self.needs_classes,
            passes=1 if self.loss in ("auto", "squared") else _PASSES,
            **self.reading,
        )

    @property
    def needs_classes(self) -> bool:
        return classifies(self.loss)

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
    count = None if classes is None else len(classes)
    loss = get_loss(request.loss, count, design.response_name, classes or ())
    width = max(design.width, 1)
    solver = choose(request.solver, loss, width, design.is_wide, settings.alpha, settings.l1_ratio)
    is_lasso = settings.has_l1 and request.solver == "auto" and width <= tuning.TABLE_COLUMNS
    is_plain = loss.is_quadratic and not (classes or design.is_wide)
    return Plan(loss, solver, is_plain and (is_lasso or solver == "direct"))


def is_summed(request: Request, design: Design) -> bool:
    return design.classes is None and plan(request, design).is_summed
