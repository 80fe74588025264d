"""The direct solver: least squares from cross-products."""

from leastwise.arrays import Mask
from leastwise.penalty import Penalty
from leastwise.solvers.direct.squares import WANTED_DIGITS, LeastSquares, is_small, solve_precisely
from leastwise.summaries import CrossProducts

__all__ = ["WANTED_DIGITS", "LeastSquares", "is_small", "solve_penalised", "solve_precisely"]


def solve_penalised(
    products: CrossProducts, intercept: bool, penalty: Penalty, scaled: bool | Mask
) -> LeastSquares:
    """Minimise RSS / (2 Σw) + the penalty. Only constraints allow an L1 part."""
    ridge = products.weight * penalty.on(products.scales(scaled)).ridge if penalty else None
    free = LeastSquares.solve(products, intercept, ridge)
    if penalty.constraints is None:
        return free
    from leastwise.solvers.direct.constrained import ConstrainedSquares

    return ConstrainedSquares.of(free, intercept, penalty, scaled)
