"""A loss and a penalty over a stream of rows, as a smooth function of well-scaled parameters."""

from leastwise.objective.coordinates import Coordinates
from leastwise.objective.linear import LinearObjective
from leastwise.objective.objective import Objective, Point, RowScores, Step
from leastwise.objective.survey import Survey

__all__ = [
    "Coordinates",
    "LinearObjective",
    "Objective",
    "Point",
    "RowScores",
    "Step",
    "Survey",
]
