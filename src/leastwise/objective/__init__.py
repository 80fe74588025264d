"""A loss and a penalty over a stream of rows, as a smooth function of well-scaled weights."""

from leastwise.objective.coordinates import Coordinates
from leastwise.objective.objective import Objective, Point
from leastwise.objective.survey import Moments, Survey

__all__ = ["Coordinates", "Moments", "Objective", "Point", "Survey"]
