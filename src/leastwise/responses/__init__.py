"""The kinds of response. Each says how it is fitted, predicted, scored and drawn."""

from leastwise.responses.base import Errors, Response
from leastwise.responses.classes import Classes
from leastwise.responses.numbers import Numbers, Trials

__all__ = ["Classes", "Errors", "Numbers", "Response", "Trials"]
