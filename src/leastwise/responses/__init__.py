"""The kinds of response. Each says how it is fitted, predicted, scored and drawn.

    Response        Is written               Batch.y                   Roles besides
    Numbers         y                        the number
    Trials          cbind(s, f)              the share of successes    trials
    Classes         a category               the class's place
    OrderedClasses  ordinal(y, [...])        the class's place
    Censored        censored(y, low, high)   the number as recorded    censoring
    Lifetimes       Surv(..., event)         the time, or the stop     censoring, entry
    MatchedSets     y ~ x + strata(set)      1 for a case              stratum

`Batch.y` is always one vector, so sums and samples need not know the kind. A loss is given
`Batch.observed`: that vector or, with censoring, rows × [y, censoring] and any entry. Censoring is
0 where y is exact, 1 where the truth is above it, and −1 where it is below. A loss for `Censored`
is given its `limits`. An event of 1 means opposite things beside 0 and beside 2, so the codes of
events are counted with the levels, and the model keeps them.
"""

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
