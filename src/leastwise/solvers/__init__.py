"""The solvers. They see a stream of batches and know nothing of formulas or files."""

from leastwise.solvers.driver import solve
from leastwise.solvers.options import GD, SGD
from leastwise.solvers.problem import History, Problem, Solution
from leastwise.solvers.schedules import Constant, Halving, Harmonic
from leastwise.solvers.table import SOLVERS, Solver, choose

__all__ = [
    "GD",
    "SGD",
    "SOLVERS",
    "Constant",
    "Halving",
    "Harmonic",
    "History",
    "Problem",
    "Solution",
    "Solver",
    "choose",
    "solve",
]
