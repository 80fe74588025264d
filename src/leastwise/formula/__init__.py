"""From the text of a formula to the columns of a matrix, in stages.

text ─tokens, parser─▶ syntax tree ─terms─▶ `Formula` ─factors, coding─▶ `Design`
`Design` + levels ─layout─▶ columns;  columns + a chunk ─evaluation, assembly─▶ `Matrix`
"""

from leastwise.formula.base import ArrayDesign, Design
from leastwise.formula.design import FormulaDesign
from leastwise.formula.language.formula import Formula, parse
from leastwise.formula.values.layout import Term
from leastwise.formula.values.levels import SeenLevels

__all__ = ["ArrayDesign", "Design", "Formula", "FormulaDesign", "SeenLevels", "Term", "parse"]
