"""Which way a dataset is fitted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

from leastwise.dataset import AnyDesign, Dataset
from leastwise.dataset.tables import plan_tables
from leastwise.errors import DataError, UsageError, listed
from leastwise.fitting.iterative import fit_iteratively
from leastwise.fitting.least_squares import fit_least_squares
from leastwise.formula import Formula, TooWide
from leastwise.losses import Loss, classifies, get_loss
from leastwise.results import Fit, Settings
from leastwise.running.cluster import runner_for
from leastwise.solvers import GD, SGD, choose
from leastwise.sources import Source

# Up to this width, least squares starts summing before it has seen every level.
_UNSURVEYED_COLUMNS = 1500


@dataclass(frozen=True)
class Request:
    settings: Settings
    loss: str | Loss = "auto"
    solver: str | GD | SGD = "auto"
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
        return plan_tables(
            formulas,
            source,
            weights=self.settings.weights,
            cluster=self.settings.cluster,
            fold_column=fold_column,
            classes=self.needs_classes,
            **self.reading,
        )

    @property
    def needs_classes(self) -> bool:
        return classifies(self.loss)

    @property
    def max_rows(self) -> int | None:
        """Where to stop reading, for a stream that may have no end."""
        return self.solver.max_rows if isinstance(self.solver, SGD) else None

    def loss_for(self, design: AnyDesign) -> Loss:
        classes = design.classes
        count = None if classes is None else len(classes)
        return get_loss(self.loss, count, design.response_name, classes or ())

    def solver_for(self, design: AnyDesign, width: int) -> Any:
        penalty = self.settings.alpha, self.settings.l1_ratio
        return choose(self.solver, self.loss_for(design), width, design.is_wide, *penalty)


def fit_dataset(data: Dataset, request: Request) -> Fit:
    products = None
    if is_plain_least_squares(data.design, request):
        try:
            data, products = data.summarised(most_columns=_UNSURVEYED_COLUMNS)
        except TooWide:
            data = data.surveyed()
    if request.max_rows is not None and data.is_stream:
        data = data.once(request.max_rows)
    data = data.surveyed()
    design, settings = data.design, request.settings
    cautions = about_identifiers(design, data.census.rows, settings)
    loss, solver = request.loss_for(design), request.solver_for(design, design.width)
    if solver == "direct":
        fit = fit_least_squares(data, products or data.summarised()[1], loss, settings)
    else:
        fit = fit_iteratively(data, loss, solver, settings)
    return replace(fit, warnings=(*data.warnings, *cautions, *fit.warnings))


def is_plain_least_squares(design: AnyDesign, request: Request) -> bool:
    """Whether the direct solver will be chosen, unless the levels prove very many."""
    if design.is_classifier or design.is_wide:
        return False
    return bool(request.solver_for(design, max(design.width, 1)) == "direct")


def about_identifiers(design: AnyDesign, rows: int, settings: Settings) -> list[str]:
    names = design.identifiers(rows)
    if not names:
        return []
    message = (
        f"{listed(names)} {'have' if names[1:] else 'has'} a different value in nearly every row, "
        "like an ID. As a category that takes a coefficient for each row, and predicts nothing.\n"
        f"Leave it out, as in y ~ . - {names[0] if names[0].isidentifier() else '`column`'}"
        "; for free text, use words()."
    )
    if settings.alpha:
        return [message]
    raise DataError(message)
