"""What the rows show to be wrong, or worth a word, in a fit with random effects or smooths."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import Caveat, DataError, UsageError, counted, listed, quoted
from leastwise.formula import FormulaDesign
from leastwise.formula.groupings import CodedGrouping
from leastwise.formula.language.random_terms import RandomTerm
from leastwise.formula.rewriting import rewrite
from leastwise.formula.smooths import smooths_of
from leastwise.losses.parametric import Parametric
from leastwise.results import Fit
from leastwise.results.mixed import GroupVariance
from leastwise.solvers.reml.coordinates import plain_columns
from leastwise.solvers.reml.problem import MixedOptimum, MixedProblem
from leastwise.solvers.reml.search import is_singular
from leastwise.summaries import factorise
from leastwise.summaries.redundancy import null_direction

# At 6 levels, a logistic model's 95% intervals hold the truth as seldom as 85 times in 100.
_FEW_LEVELS = 10


def check_groupings(design: FormulaDesign, rows: int, is_least_squares: bool) -> None:
    for one in design.coded_groupings:
        name, levels = quoted(one.name), len(one.labels)
        if levels == 1:
            raise DataError(
                f"{name} has one level in the rows used, so nothing varies between its levels.\n"
                "Leave its random effects out."
            )
        most = max(map(len, one.block.sets), default=0)
        if not most:
            raise DataError(
                f"nothing is left to vary between the levels of {name}: its terms have one level.\n"
                "Leave its random effects out."
            )
        if is_least_squares and levels == rows:
            raise DataError(
                f"{name} has a level for every row, so its effects cannot be told from the "
                "residuals.\nLeave it out: the residual sd already stands for it."
            )
        if is_least_squares and most * levels >= rows:
            raise DataError(
                f"{name} has {most * levels:,} correlated random effects for "
                f"{counted(rows, 'row')}, so they cannot be told from the residuals.\nLet fewer "
                f"terms vary, as in (1 | {one.grouping.key})."
            )


def check_smooths(design: FormulaDesign) -> None:
    """A monotone smooth must be all that the score does with its input."""
    for one in smooths_of(design):
        if one.factor.smooth is None or not any(one.factor.smooth.signs):
            continue
        others = (
            it for it in design.factors if it is not one.factor and it.key not in design.gap_terms
        )
        uses = sum(one.factor in term.factors for term in design.coded)
        if uses > 1 or any({*it.inputs} & {*one.factor.inputs} for it in others):
            raise DataError(
                f"{quoted(one.factor.name)} is monotone, but another term reads "
                f"{listed(one.factor.inputs)} too, and could turn it back.\nLeave that term out; "
                "for a monotone curve in each group, give the smooth by=group."
            )


def check_constraints(design: FormulaDesign, problem: MixedProblem) -> None:
    """They must be on coefficients that mean something one by one."""
    if (constraints := problem.penalty.constraints) is None:
        return
    is_named = np.asarray(constraints.rows.any(axis=0))
    for block in problem.penalty.smooths:
        if is_named[1 + block.columns].any():
            raise UsageError(
                f"the coefficients of {quoted(block.name)} mean nothing one by one, so they take "
                "no constraints.\nFor a curve that never falls, write s(x, monotone='increasing')."
            )
    plain = plain_columns(problem.penalty, design.width)
    factor = factorise(problem.sums.products.take(plain), intercept=design.intercept)
    if not factor.kept_columns.all():
        is_repeated = null_direction(factor) != 0
        if is_named[np.r_[0, plain + 1]][is_repeated].any():
            names = listed(design.names[j] for j in plain[~factor.kept_columns])
            raise DataError(
                f"the constraints are on terms that repeat others, so {names} can be neither "
                "estimated nor dropped.\nLeave out the terms that repeat."
            )


def about_optimum(found: MixedOptimum, fit: Fit) -> Iterator[Caveat]:
    design, mixed, optimum = fit.design, fit.mixed, found.optimum
    assert mixed is not None
    assert isinstance(design, FormulaDesign)
    if isinstance(found.loss, Parametric) and found.loss.is_estimated:
        yield from found.loss.parameter_warnings()
    if found.separated is not None:
        names = np.array(["Intercept", *design.names], dtype=object)
        for one in smooths_of(design):
            names[1 + one.columns] = one.name
        terms = dict.fromkeys(names[found.separated])
        yield Caveat(
            "separation",
            f"there is no finite estimate for {listed(terms)}: they single out rows whose response "
            "the model can fit exactly. Their values are only where the search stopped.",
            "Merge rare levels, leave those terms out, or make a category a random effect.",
        )
    elif design.classes and fit.means and found.loss_sum < math.log(2) * fit.means.row_weight:
        yield Caveat(
            "separation",
            f"the {design.penalised_parts} put every row in its own class. Only their penalty "
            "keeps the estimates finite, so the errors and tests mean nothing.",
            "Look for an input or a grouping that gives the response away.",
        )
    elif not optimum.converged:
        yield Caveat(
            "not_converged",
            "the search for the variances did not converge, so the estimates may be off.",
            "Let fewer terms vary at random, or give the smooths fewer knots.",
        )
    is_at_boundary, sets = False, iter(optimum.roots)
    for coded, variance in mixed.by_grouping(design):
        roots = [next(sets) for _ in coded.block.sets]
        if any(map(is_singular, roots)):
            is_at_boundary = True
            yield _about_boundary(design, coded, variance, roots)
        elif len(coded.labels) < _FEW_LEVELS and not fit.is_least_squares:
            yield Caveat(
                "few_groups",
                f"{quoted(coded.name)} has only {len(coded.labels)} levels, so the intervals of "
                "terms that are constant within them are too narrow, and their p-values too small.",
                "To test such a term, take one figure for each level, such as its log odds or its "
                "log rate, and fit those by least squares.",
            )
    count = sum(place < len(found.solution.coordinates.sets) for place, _ in optimum.directions)
    if count and optimum.converged and not is_at_boundary and optimum.is_flat(count):
        yield Caveat(
            "flat_variances",
            "the rows do not settle every variance: others would fit just as well. That happens "
            "when two groupings have the same levels, when a grouping is also a term, or when a "
            "term that varies at random is constant within each level.",
            "Leave out the random effect that repeats another part of the model.",
        )


def _about_boundary(
    design: FormulaDesign, coded: CodedGrouping, variance: GroupVariance, roots: list[Floats]
) -> Caveat:
    """With the formula that lacks what the rows do not support."""
    name, terms = quoted(coded.name), coded.grouping.terms
    zeros = [column for column in coded.columns if not variance.sds[column]]
    owners = coded.owners
    if len(zeros) == len(coded.columns):
        what, simpler = f"the variance between the levels of {name} is 0", []
    elif zeros:
        names = listed(coded.names[j] for j in zeros)
        what = f"the variance of {names} between the levels of {name} is 0"
        kept = {owners[j] for j in coded.columns if j not in zeros}
        simpler = [_with_only(term, kept) for term in terms]
    else:
        columns = next(compress(coded.block.sets, map(is_singular, roots)))
        names = listed(coded.names[j] for j in columns)
        what = f"between the levels of {name}, one of {names} follows exactly from the others"
        if len(columns) == 2:
            correlation = variance.correlation(*columns)
            what = f"between the levels of {name}, {names} have a correlation of {correlation:.0f}"
        simpler = [replace(term, is_correlated=False) for term in terms]
    added = [term.spelling for term in simpler if term.intercept or term.products]
    formula = rewrite(design, [term.spelling for term in terms], added, None)
    return Caveat(
        "boundary",
        f"{what}. That is a result and no failure: the rows show no more variation than that.",
        f"A simpler model is {formula}.",
        subject=coded.name,
    )


def _with_only(term: RandomTerm, kept: set[frozenset[str]]) -> RandomTerm:
    products = tuple(one for one in term.products if frozenset(one) in kept)
    intercept = term.intercept and frozenset() in kept
    return replace(
        term,
        intercept=intercept,
        products=products,
        is_correlated=term.is_correlated or not products,
    )
