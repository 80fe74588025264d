"""A smooth is tested as a whole, since the coefficients of its basis mean nothing one by one."""

from __future__ import annotations

import math
import re

from leastwise.arrays import Ints
from leastwise.errors import UsageError, listed, quoted
from leastwise.formula import FormulaDesign, Term
from leastwise.formula.language.hypotheses import normal_form
from leastwise.inference.smooth_tests import SmoothTest
from leastwise.results import Fit


def curves_of(fit: Fit, term: Term) -> list[SmoothTest]:
    """One for each level of any category that the term has; none if it is no smooth."""
    if fit.mixed is None or not fit.mixed.smooths:
        return []
    from leastwise.formula.smooths import smooths_of

    assert isinstance(fit.design, FormulaDesign)
    both = zip(smooths_of(fit.design), fit.mixed.smooths, strict=True)
    return [test for curve, test in both if int(curve.columns[0]) in term.columns]


def curve_named(fit: Fit, hypothesis: str) -> SmoothTest | None:
    """If the hypothesis is just its name, or `name = 0`."""
    if fit.mixed is None:
        return None
    name = normal_form(re.sub(r"==?\s*0\s*$", "", hypothesis).strip())
    return next((one for one in fit.mixed.smooths if normal_form(one.name) == name), None)


def test_figures(fit: Fit, curve: SmoothTest) -> tuple[float, float, float | None, float] | None:
    """The statistic, both its degrees of freedom, and p. It is χ² where the second is None."""
    assert fit.mixed is not None
    if curve.statistic is None or curve.df is None or curve.p_value is None:
        return None
    if math.isinf(fit.df):
        return curve.statistic * curve.df, curve.df, None, curve.p_value
    return curve.statistic, curve.df, min(fit.df, fit.census.rows - fit.mixed.edf), curve.p_value


def refuse_basis(fit: Fit, places: Ints) -> None:
    """For places in `fit.terms`."""
    if fit.mixed is None or not len(own := places[fit.is_basis[places]]):
        return
    column = int(fit.locate(own[0])[1]) - 1
    term = next(one for one in fit.design.terms if column in one.columns)
    names = listed([one.name for one in curves_of(fit, term)], most=3, joiner="or")
    raise UsageError(
        f"the coefficients of {quoted(term.name)} are those of a penalised basis, and mean nothing "
        f"apart from their curve.\nTest {names} by itself; for its values at some inputs, use "
        "`means` or `contrasts`; or `compare` the fits with and without it."
    )
