"""The solvers. They see a stream of batches and know nothing of formulas or files."""

from leastwise.solvers.options import GD, SGD, Solver
from leastwise.solvers.problem import Estimate, History, Problem
from leastwise.solvers.schedules import Constant, Halving, Harmonic

__all__ = [
    "GD",
    "SGD",
    "Constant",
    "Estimate",
    "Halving",
    "Harmonic",
    "History",
    "Problem",
    "Solver",
]
