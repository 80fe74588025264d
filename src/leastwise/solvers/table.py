"""The solvers by name, what each can serve, and which one "auto" means."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastwise import limits, tuning
from leastwise.errors import UsageError, nearest, option, quoted
from leastwise.losses import Loss
from leastwise.losses.base import Form
from leastwise.losses.kinked import Kinked
from leastwise.penalty import NO_PENALTY, Penalty
from leastwise.solvers.options import GD, SGD, Solver

if TYPE_CHECKING:
    from leastwise.objective import LinearObjective
    from leastwise.solvers.descent import Descent
    from leastwise.solvers.problem import Problem


@dataclass(frozen=True)
class Method:
    title: str
    # By name, so that a fit imports its own solver alone. "direct" works from sums instead.
    function: str | None
    needs_quadratic: bool = False
    needs_second_derivative: bool = False
    needs_gram: bool = False  # of parameters × parameters
    serves_l1: bool = False
    needs_kink: bool = False
    serves_named_scores: bool = True

    def run(self, objective: LinearObjective, problem: Problem) -> Descent:
        descent: Descent = pkgutil.resolve_name(f"leastwise.solvers.{self.function}")(
            objective, problem
        )
        return descent


SOLVERS = {
    "direct": Method("the direct solver", None, needs_quadratic=True, needs_gram=True),
    "interior-point": Method(
        "the interior-point method",
        "kinked.reduction:interior_point",
        needs_gram=True,
        serves_l1=True,
        needs_kink=True,
    ),
    "newton": Method(
        "Newton's method", "smooth.newton:newton", needs_second_derivative=True, needs_gram=True
    ),
    "cg": Method("conjugate gradients", "smooth.cg:conjugate_gradients", needs_quadratic=True),
    "newton-cg": Method("Newton-CG", "smooth.cg:newton_cg", needs_second_derivative=True),
    "lbfgs": Method("L-BFGS", "smooth.lbfgs:lbfgs"),
    "proximal-newton": Method(
        "proximal Newton",
        "lasso.proximal:proximal_newton",
        needs_second_derivative=True,
        serves_l1=True,
    ),
    "gd": Method("gradient descent", "smooth.gd:gradient_descent", serves_named_scores=False),
    "sgd": Method(
        "SGD", "sgd.descent:stochastic_descent", serves_l1=True, serves_named_scores=False
    ),
}


def panel_solver(loss: Loss) -> str:
    """The only one that serves absorbed effects or instruments."""
    return "direct" if loss.is_quadratic else "newton"


def choose(solver: Solver, loss: Loss, width: int, is_sparse: bool, penalty: Penalty) -> Solver:
    """Resolve "auto" to the first solver that serves, and refuse any other that does not."""
    if penalty.constraints is not None:
        return choose_constrained(solver, loss, width)
    name = name_of(solver)
    suitable = _suitable_solvers(loss, width, is_sparse, penalty)
    if name == "auto":
        if (first := next(suitable)) == "sgd":  # which is rough, so it is not chosen unasked
            raise UsageError(
                "an L1 penalty needs a loss with a second derivative, but for SGD.\n"
                f"Pass {option('solver', first)}."
            )
        return first
    if obstacle := _obstacle(name, loss, width, penalty):
        raise UsageError(
            f"the solver {quoted(name)} {obstacle}.\nPass {option('solver', next(suitable))}."
        )
    return GD() if solver == "gd" else SGD() if solver == "sgd" else solver


def choose_constrained(solver: Solver, loss: Loss, width: int) -> str:
    """Either solver takes Newton's steps within the constraints, under any penalty."""
    name, size = name_of(solver), loss.outputs_with_columns * width
    if isinstance(loss, Kinked) or not loss.has_second_derivative:
        raise UsageError(
            f"constraints need a loss with a second derivative, and {quoted(loss.name)} has none.\n"
            f"Pass a smooth loss, such as {'logistic' if loss.classifies else 'huber'!r}."
        )
    if size > tuning.GRAM_COLUMNS or not limits.holds_gram(size):
        most = min(tuning.GRAM_COLUMNS, limits.dense_width())
        raise UsageError(
            f"constraints serve up to {most:,} coefficients, and this model has {size:,}.\n"
            "Use fewer terms, or leave the constraints out."
        )
    suitable = [one for one in ("direct", "newton") if not _obstacle(one, loss, width, NO_PENALTY)]
    if name not in ("auto", *suitable):
        raise UsageError(
            f"the solver {quoted(name)} cannot keep to constraints under this loss.\n"
            f"Pass {option('solver', suitable[0])}."
        )
    return suitable[0] if name == "auto" else name


def sgd_serves(loss: Loss) -> bool:
    return _obstacle("sgd", loss, 1, NO_PENALTY) is None


def _suitable_solvers(loss: Loss, width: int, is_sparse: bool, penalty: Penalty) -> Iterator[str]:
    """The solvers that serve, the best first. Some always does."""
    # Where there are no standard errors to pay for, tables stop sooner.
    too_slow = {
        "direct": is_sparse and width > tuning.GRAM_COLUMNS,
        "interior-point": width > tuning.SMALL_GRAM_COLUMNS,
        "newton": loss.outputs_with_columns * width > tuning.SMALL_GRAM_COLUMNS,
    }
    for name in SOLVERS:
        is_worth_it = penalty.allows_inference or not too_slow.get(name)
        if is_worth_it and not _obstacle(name, loss, width, penalty):
            yield name


def method_of(solver: Solver) -> Method:
    """Of one that has been chosen."""
    return SOLVERS[name_of(solver)]


def name_of(solver: Solver) -> str:
    if isinstance(solver, GD | SGD):
        return solver.name
    if not isinstance(solver, str):
        raise UsageError(
            f"{quoted(solver)} is not a solver.\nPass a name, or an instance such as GD() or SGD()."
        )
    if solver != "auto" and solver not in SOLVERS:
        raise UsageError(
            f"there is no solver {quoted(solver)}.\n{nearest(solver, ['auto', *SOLVERS])}"
        )
    return solver


def _obstacle(name: str, loss: Loss, width: int, penalty: Penalty) -> str | None:
    method, size = SOLVERS[name], loss.outputs_with_columns * width
    if penalty.has_l1 and not method.serves_l1:
        return "cannot serve an L1 penalty"
    if method.needs_quadratic and not loss.is_quadratic:
        return f"serves only the squared loss, not {quoted(loss.name)}"
    if method.function is None and loss.outputs > 1:
        return "serves only numbers or two classes"
    if loss.compares_rows and not method.serves_named_scores:
        return f"does not serve the loss {quoted(loss.name)}, which compares rows with each other"
    if loss.has_named_scores and not method.serves_named_scores:
        return f"does not serve the loss {quoted(loss.name)}, whose scores differ in kind"
    if Form.PLAIN not in loss.forms and not method.serves_named_scores:
        return "serves only a response that is known exactly"
    if method.needs_kink and not isinstance(loss, Kinked):
        return f"serves only the quantile and hinge losses, not {quoted(loss.name)}"
    if method.needs_second_derivative and not (
        loss.has_second_derivative or isinstance(loss, Kinked)
    ):
        return f"needs a second derivative, which the loss {quoted(loss.name)} does not give"
    if method.needs_gram and not limits.holds_gram(size):
        return (
            f"needs tables of {size:,} × {size:,}, and this machine's memory allows "
            f"{limits.dense_width():,} columns at most"
        )
    return None
