"""The kinds of response. Each says how it is fitted, predicted, scored and drawn."""

from leastwise.responses.base import Errors, Response
from leastwise.responses.censored import Censored, Lifetimes
from leastwise.responses.classes import Classes, OrderedClasses
from leastwise.responses.numbers import Numbers, Trials

__all__ = [
    "Censored",
    "Classes",
    "Errors",
    "Lifetimes",
    "Numbers",
    "OrderedClasses",
    "Response",
    "Trials",
]
