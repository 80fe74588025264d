"""The solvers by name, what each can serve, and which one "auto" means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from leastwise import limits, tuning
from leastwise.errors import UsageError, nearest, option, quoted
from leastwise.losses import Loss
from leastwise.losses.kinked import Kinked
from leastwise.objective import Objective
from leastwise.solvers.kinked.reduction import interior_point
from leastwise.solvers.lasso.proximal import proximal_newton
from leastwise.solvers.options import GD, SGD, Solver
from leastwise.solvers.problem import Descent, Problem
from leastwise.solvers.sgd.descent import stochastic_descent
from leastwise.solvers.smooth.cg import conjugate_gradients, newton_cg
from leastwise.solvers.smooth.gd import gradient_descent
from leastwise.solvers.smooth.lbfgs import lbfgs
from leastwise.solvers.smooth.newton import newton


@dataclass(frozen=True)
class Method:
    title: str
    run: Callable[[Objective, Problem], Descent] | None  # "direct" works from sums instead
    needs_quadratic: bool = False
    needs_second_derivative: bool = False
    needs_table: bool = False  # of weights × weights
    serves_l1: bool = False
    needs_kink: bool = False


SOLVERS = {
    "direct": Method("the direct solver", None, needs_quadratic=True, needs_table=True),
    "interior-point": Method(
        "the interior-point method",
        interior_point,
        needs_table=True,
        serves_l1=True,
        needs_kink=True,
    ),
    "newton": Method("Newton's method", newton, needs_second_derivative=True, needs_table=True),
    "cg": Method("conjugate gradients", conjugate_gradients, needs_quadratic=True),
    "newton-cg": Method("Newton-CG", newton_cg, needs_second_derivative=True),
    "lbfgs": Method("L-BFGS", lbfgs),
    "proximal-newton": Method(
        "proximal Newton", proximal_newton, needs_second_derivative=True, serves_l1=True
    ),
    "gd": Method("gradient descent", gradient_descent),
    "sgd": Method("SGD", stochastic_descent, serves_l1=True),
}


def choose(
    solver: Solver,
    loss: Loss,
    width: int,
    is_sparse: bool,
    alpha: float = 0.0,
    l1_ratio: float = 0.0,
) -> Solver:
    """Resolve "auto" to the first solver that serves, and refuse any other that does not."""
    name = name_of(solver)
    has_l1 = alpha > 0 and l1_ratio > 0
    obstacles = {key: _obstacle(key, loss, width, has_l1) for key in SOLVERS}
    able = [key for key, obstacle in obstacles.items() if not obstacle]
    if alpha > 0:
        too_slow = {
            # With a penalty there are no standard errors to pay for, so tables stop sooner.
            "direct": is_sparse and width > tuning.TABLE_COLUMNS,
            "interior-point": width > tuning.SMALL_TABLE_COLUMNS,
            "newton": loss.outputs * width > tuning.SMALL_TABLE_COLUMNS,
        }
        able = [key for key in able if not too_slow.get(key)]
    cure = f"Pass {option('solver', able[0])}."
    if name == "auto":
        if able == ["sgd"]:  # which is rough, so it is not chosen unasked
            raise UsageError(
                f"an L1 penalty needs a loss with a second derivative, but for SGD.\n{cure}"
            )
        return able[0]
    if obstacles[name]:
        raise UsageError(f"the solver {quoted(name)} {obstacles[name]}.\n{cure}")
    return GD() if solver == "gd" else SGD() if solver == "sgd" else solver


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


def _obstacle(name: str, loss: Loss, width: int, has_l1: bool) -> str | None:
    method, weights = SOLVERS[name], loss.outputs * width
    if has_l1 and not method.serves_l1:
        return "cannot serve an L1 penalty"
    if method.needs_quadratic and not loss.is_quadratic:
        return f"serves only the squared loss, not {quoted(loss.name)}"
    if method.run is None and loss.outputs > 1:
        return "serves only numbers or two classes"
    if method.needs_kink and not isinstance(loss, Kinked):
        return f"serves only the quantile and hinge losses, not {quoted(loss.name)}"
    if method.needs_second_derivative and not (
        loss.has_second_derivative or isinstance(loss, Kinked)
    ):
        return f"needs a second derivative, which the loss {quoted(loss.name)} does not give"
    if method.needs_table and not limits.holds_table(weights):
        return (
            f"needs tables of {weights:,} × {weights:,}, and this machine's memory allows "
            f"{limits.dense_width():,} columns at most"
        )
    return None
