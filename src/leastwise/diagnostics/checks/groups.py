"""What the random effects show: too few levels, odd ones, and a slope or a bias that is missed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.curvature import Curvature
from leastwise.diagnostics.checks.span import one_score_problem, working_problem
from leastwise.diagnostics.finding import (
    Finding,
    format_figure,
    format_p_value,
    percent,
    refit_advice,
)
from leastwise.diagnostics.inflation import plain_terms
from leastwise.errors import printable, quoted
from leastwise.formula import FormulaDesign, Term
from leastwise.formula.groupings import CodedGrouping
from leastwise.formula.language.syntax import spell_column
from leastwise.inference.distributions import chi2_tail, t_tails
from leastwise.matrix import Batch
from leastwise.results.mixed import GroupVariance
from leastwise.sources import Chunk

_SIGNIFICANCE_LEVEL = 0.004  # of each kind of finding, shared among all its tests
_FEW_LEVELS, _LEVELS_TO_COMPARE = 5, 8
_NOTABLE_FALL = 0.1  # of an sd, without one level
_RELIABLE = 0.7  # the share of an effect's variance that its estimate recovers
_NORMAL_FIT = 0.95  # Shapiro and Francia's W′
_MOST_TESTED = 5_000
_NOTABLE_RATIO = 1.25  # of a standard error
_NOTABLE_CORRELATION = 0.3
_MOST_TERMS = 40


def about_groups(case: Case, bends: Curvature | None) -> list[Finding]:
    """The gravest of each kind. To `learn` random effects are only a way to shrink a category."""
    fit = case.fit
    if not (fit.mixed and fit.design.random_effects and case.is_training) or fit.learning:
        return []
    both = zip(fit.mixed.by_grouping(fit.design), fit.design.random_effects, strict=True)
    rows = _Rows(case, bends.inputs if bends else ())
    groups = [_Groups(case, rows, *one, effects) for one, effects in both]
    found = [next(filter(None, map(_few_levels, groups)), None)]
    groups = [one for one in groups if len(one.effects) >= _LEVELS_TO_COMPARE]
    for search in _group_means, _missed_slopes, _outlying_levels, _distributions:
        if search is _distributions and found[-1]:  # the outlying level explains it
            break
        tests = [test for one in groups for test in search(one)]
        level = _SIGNIFICANCE_LEVEL / max(len(tests), 1)
        passed = [test for test in tests if test.finding and test.p_value < level]
        found.append(min(passed, key=lambda test: test.p_value).finding if passed else None)
    return list(filter(None, found))


@dataclass(frozen=True)
class _Test:
    p_value: float
    finding: Finding | None = None  # if the flaw is large enough to matter


@dataclass(frozen=True, eq=False)
class _Rows:
    """The typical rows, which all the groupings share."""

    case: Case
    curved: tuple[str, ...]  # the inputs whose missed curves would pass for other flaws

    @cached_property
    def working(self) -> Batch:
        """With the working residuals and weights."""
        case = self.case
        place = len(case.fit.classes or "1") - 1
        return working_problem(*one_score_problem(case.fit, case.batch, place))[0]

    @cached_property
    def terms(self) -> list[tuple[Term, Floats]]:
        """Those of one input and one column, with it; and the input of a curve."""
        case, fit = self.case, self.case.fit
        if not case.is_narrow:
            return []
        found = [
            (term, case.batch.x.take(np.array(term.columns)).to_numpy()[:, 0])
            for term in plain_terms(fit)[:_MOST_TERMS]
            if len(term.columns) == len(term.factors) == 1
            and np.isfinite(fit.coef[0, 1 + term.columns[0]])
        ]
        known = {term.spelling for term, _ in found}
        for name, values in case.numbers.items():
            if name in case.smoothed and spell_column(name) not in known:
                found.append((Term(name, range(0), (name,), (spell_column(name),)), values))
        return [one for one in found if not {*one[0].inputs} & {*self.curved}]


@dataclass(frozen=True, eq=False)
class _Groups:
    case: Case
    rows: _Rows
    coded: CodedGrouping
    variance: GroupVariance
    effects: Floats  # levels × [1, z]

    @property
    def name(self) -> str:
        return quoted(self.coded.name)

    @cached_property
    def codes(self) -> Ints:
        design = self.case.fit.design
        assert isinstance(design, FormulaDesign)
        return self.coded.codes(design.evaluation(Chunk(self.case.typical.cells, "the data", 0, 0)))

    def sums(self, values: Floats | float) -> Floats:
        """Weighted, by level."""
        weighted = self.rows.working.row_weights * values
        return np.asarray(np.bincount(self.codes + 1, weighted, len(self.effects) + 1)[1:], float)

    @cached_property
    def weights(self) -> Floats:
        return self.sums(1.0)

    def means(self, values: Floats) -> Floats:
        return self.sums(values) / np.where(self.weights > 0, self.weights, 1.0)

    def within(self, values: Floats) -> Floats:
        return np.asarray(values - self.means(values)[self.codes])

    def reliabilities(self, column: int) -> Floats:
        """The variance of each estimated effect, over that of a true one: 1 − (se / sd)²."""
        errors, sd = self.variance.std_errors, self.variance.sds[column]
        if errors is None or not sd:
            return np.zeros(len(self.effects))
        return np.asarray((1 - (errors[:, column] / sd) ** 2).clip(0))

    def standardized(self, column: int, levels: Ints) -> Floats:
        sds = self.variance.sds[column] * np.sqrt(self.reliabilities(column)[levels])
        return np.asarray(self.effects[levels, column] / sds)

    def effects_name(self, column: int) -> str:
        return "intercept" if column == 0 else f"slope of {quoted(self.coded.names[column])}"

    def spell(self, level: int) -> str:
        cells = [one.slice(level, 1) for one in self.coded.labels.cells]
        return self.coded.grouping.category.spell_levels(cells)[0]


def _few_levels(groups: _Groups) -> Finding | None:
    grouping, count = groups.coded.grouping, len(groups.effects)
    if count >= _FEW_LEVELS or not groups.variance.sds.any():  # the fit has warned of an sd of 0
        return None
    category, added = [f"C({one.key})" for one in grouping.category.factors], []
    for term in grouping.terms:
        products = [*([()] if term.intercept else []), *term.products]
        added += [":".join([*product, *category]) for product in products]
    return Finding(
        "few_levels",
        f"{groups.name} has too few levels for random effects",
        f"A variance from {count} levels is very uncertain, and so are the shrinkage of their "
        "effects and the errors of any term that is constant within them.",
        "Unless you must predict for new levels, make it an ordinary term."
        + refit_advice(groups.case.fit.design, [term.spelling for term in grouping.terms], added),
    )


def _outlying_levels(groups: _Groups) -> Iterator[_Test]:
    """Grubbs's test of the standardised effects: the furthest, against the others' mean and sd."""
    for column in groups.coded.columns:
        levels = np.flatnonzero(groups.reliabilities(column) > 0.05)
        if (count := len(levels)) < _LEVELS_TO_COMPARE:
            continue
        z = groups.standardized(column, levels)
        worst = int(np.abs(z - z.mean()).argmax())
        others, level = np.delete(z, worst), int(levels[worst])
        distance = abs(z[worst] - others.mean()) / max(others.std(ddof=1), 1e-6)
        p_value = min(count * float(t_tails(distance * math.sqrt(1 - 1 / count), count - 2)), 1.0)
        fall = 1 - others.std(ddof=1) / z.std(ddof=1)
        if fall < _NOTABLE_FALL or groups.reliabilities(column)[level] < 0.5:
            yield _Test(p_value)
            continue
        finding = Finding(
            "outlying_group",
            f"Level {quoted(groups.spell(level))} of {groups.name} is far from the others",
            f"Its effect on the {groups.effects_name(column)} is "
            f"{format_figure(groups.effects[level, column])}, which is {format_figure(distance)} "
            f"standard deviations from theirs ({format_p_value(p_value)}). Without it their "
            f"estimates would spread {percent(fall)} less.",
            "Look for a mistake in its rows, such as a wrong unit. If there is none, add a term "
            "for whatever sets it apart, or compare with a fit that leaves it out.",
        )
        yield _Test(p_value, finding)


def _distributions(groups: _Groups) -> Iterator[_Test]:
    """Normality, of the levels whose effects are known well enough to show a shape.

    Under a likelihood those are the levels with middling effects, so nearly all must be.
    """
    case = groups.case
    for column in groups.coded.columns:
        is_reliable, order = groups.reliabilities(column) > _RELIABLE, groups.coded.labels.order
        levels = order[is_reliable[order]]
        if len(levels) < 20 or not (case.fit.is_least_squares or is_reliable.mean() > 0.95):
            continue
        z = groups.standardized(column, levels)[:: math.ceil(len(levels) / _MOST_TESTED)]
        fit, p_value = shapiro_francia(z)
        if fit > _NORMAL_FIT:
            yield _Test(p_value)
            continue
        skewness = float(np.mean((z - z.mean()) ** 3) / z.std() ** 3)
        shape = "They have long tails, or fall into clumps"
        if abs(skewness) > 0.8:
            shape = f"They have a long tail {'above' if skewness > 0 else 'below'}"
        advice = "Add a term for whatever sets the levels apart; plot.random_effects shows them."
        if skewness > 0.8 and (response := case.loggable_response):
            advice += f" Or fit log({printable(response)}), if the effects multiply."
        finding = Finding(
            "effect_distribution",
            f"The effects of {groups.name} on the {groups.effects_name(column)} are not normal",
            f"{shape} (Shapiro and Francia's W is {fit:.2f}, {format_p_value(p_value)}). That does "
            "little harm to the coefficients, but the effects of small levels, and intervals for "
            "new ones, assume a normal distribution.",
            advice,
        )
        yield _Test(p_value, finding)


def shapiro_francia(values: Floats) -> tuple[float, float]:
    """W′, the squared correlation of the sorted values with normal scores; and its p-value, from
    Royston's (1993) normal approximation to log(1 − W′), for 5 to 5,000 values."""
    from scipy.special import ndtr, ndtri

    count = len(values)
    scores = ndtri((np.arange(count) + 0.625) / (count + 0.25))
    fit = float(np.corrcoef(np.sort(values), scores)[0, 1] ** 2)
    u = math.log(count)
    mean, sd = 1.0521 * (math.log(u) - u) - 1.2725, 1.0308 - 0.26758 * (math.log(u) + 2 / u)
    return fit, float(ndtr((mean - math.log(max(1 - fit, 1e-300))) / sd))


def _missed_slopes(groups: _Groups) -> Iterator[_Test]:
    """With x and e centred in each level, S = Σ w x e and I = Σ w x² there. If the m levels share
    one slope, Q = Σ S² / (φ I) is a χ² on m, and φ (Q − m) / Σ I estimates the slopes' variance.

    φ is the residuals' variance as x² weights them, so that unequal spread does not pass for it.
    """
    case, grouping, working = groups.case, groups.coded.grouping, groups.rows.working
    varying = {name for one in grouping.factors for name in one.inputs}
    errors, weights = groups.within(working.y), working.row_weights
    rest = 1 - weights / groups.weights[groups.codes]
    for term, values in groups.rows.terms:
        x = groups.within(values)
        information = groups.sums(x**2)
        levels = np.flatnonzero(information > 1e-9 * np.var(values) * groups.weights)
        if varying & {*term.inputs} or (count := len(levels)) < _LEVELS_TO_COMPARE:
            continue
        sums, information = groups.sums(x * errors)[levels], information[levels]
        shares = x**2 / np.maximum(groups.sums(x**2), np.finfo(float).tiny)[groups.codes]
        shares *= np.isin(groups.codes, levels) * weights
        if not (dispersion := float(shares @ (weights * errors**2) / (shares @ rest))):
            continue
        sums = sums - information * sums.sum() / information.sum()
        statistic = float(np.sum(sums**2 / information)) / dispersion
        p_value = float(chi2_tail(statistic, count - 1))
        variance = max(statistic - count + 1, 0.0) * dispersion / information.sum()
        size = information @ information / information.sum() * case.totals.rows / len(x)
        if (ratio := math.sqrt(1 + variance * size / dispersion)) < _NOTABLE_RATIO:
            yield _Test(p_value)
            continue
        old = grouping.terms[0]
        new = replace(old, products=(*old.products, term.factors)).spelling
        finding = Finding(
            "random_slope",
            f"The effect of {quoted(term.name)} differs between the levels of {groups.name}",
            f"Their own slopes have an sd of about {format_figure(math.sqrt(variance))} "
            f"({format_p_value(p_value)}). The model gives them one, so its standard error is "
            f"about {ratio:.1f} times too small.",
            f"Let it vary: use {printable(new)} in place of {printable(old.spelling)}."
            + refit_advice(case.fit.design, [old.spelling], [new]),
        )
        yield _Test(p_value, finding)


def _group_means(groups: _Groups) -> Iterator[_Test]:
    """The correlation of the standardised intercepts with a term's mean in each level.

    It matters if the slope within the levels is a standard error or more from the fitted one.
    """
    fit, working = groups.case.fit, groups.rows.working
    reliabilities = groups.reliabilities(0)
    levels = np.flatnonzero((reliabilities > 0.01) & (groups.weights > 0))
    terms = [(term, values) for term, values in groups.rows.terms if term.columns]
    if groups.coded.columns != [0] or len(levels) < _LEVELS_TO_COMPARE or not terms:
        return
    z, scales = groups.standardized(0, levels), np.sqrt(reliabilities[levels])
    roots = np.sqrt(working.row_weights)
    within = np.column_stack([groups.within(it) / (it.std() or 1.0) * roots for _, it in terms])
    is_varying = np.linalg.norm(within, axis=0) > 1e-6 * np.linalg.norm(roots)
    steps = np.linalg.lstsq(within * is_varying, working.y * roots)[0]
    for (term, values), step, varies in zip(terms, steps, is_varying, strict=True):
        means = groups.means(values)[levels]
        means = (means - np.average(means, weights=scales**2)) * scales
        if not varies or np.linalg.norm(means) < 1e-6 * values.std():
            continue
        correlation = float(means @ z / np.linalg.norm(means) / np.linalg.norm(z))
        df = len(levels) - 2
        p_value = float(t_tails(correlation * math.sqrt(df / max(1 - correlation**2, 1e-12)), df))
        [place], shift = fit.term_places(term.columns), step / values.std()
        if abs(correlation) < _NOTABLE_CORRELATION or not abs(shift) > fit.std_errors[place]:
            yield _Test(p_value)
            continue
        now = fit.estimates[place]
        finding = Finding(
            "group_means",
            f"The effects of {groups.name} go with the level's mean of {quoted(term.name)}",
            f"Their correlation is {correlation:.2f} ({format_p_value(p_value)}), and random "
            "effects are taken to have none. So the coefficient is biased: it is "
            f"{format_figure(now)}, and within the levels about {format_figure(now + shift)}.",
            _absorbing_advice(groups, term),
        )
        yield _Test(p_value, finding)


def _absorbing_advice(groups: _Groups, term: Term) -> str:
    fit, grouping = groups.case.fit, groups.coded.grouping
    advice = f"Add each level's mean of {quoted(term.name)} as a column, and make it a term."
    is_unbiased = fit.is_least_squares or fit.loss.name == "poisson"
    is_plain = len(fit.design.groupings) == 1 and not (fit.design.has_smooths or fit.settings.fill)
    if not (is_unbiased and is_plain):
        return advice
    advice += " Or absorb the levels, which assumes nothing of their effects."
    formula = refit_advice(fit.design, [one.spelling for one in grouping.terms])
    absorbed = printable("^".join(one.key for one in grouping.category.factors))
    return advice + (formula and f"{formula} | {absorbed}")
