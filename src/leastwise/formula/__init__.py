"""From the text of a formula to the columns of a matrix, in stages.

text ─tokens, parser─▶ syntax tree ─terms─▶ `Formula` ─factors, coding─▶ `Design`
`Design` + levels ─layout─▶ columns;  columns + a chunk ─evaluation, assembly─▶ `Matrix`
"""

from leastwise.formula.design import Design, TooWide
from leastwise.formula.formula import Formula, parse
from leastwise.formula.layout import Term
from leastwise.formula.levels import Levels

__all__ = ["Design", "Formula", "Levels", "Term", "TooWide", "parse"]
