"""Tests between nested fits, of which some have random effects or smooths."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from leastwise.answers.coefficient_keys import coefficient_keys
from leastwise.answers.comparing.nested import (
    Row,
    by_wald,
    fall_in_deviance,
    has_likelihood,
    not_nested,
    test_of_gain,
)
from leastwise.answers.comparing.nesting import is_nested
from leastwise.answers.likelihoods.mixed import check_mixed_likelihood
from leastwise.answers.wald import covariance_of
from leastwise.errors import UsageError, option
from leastwise.inference.distributions import chi2_tail
from leastwise.results import Fit

_NO_GAIN = 1e-6  # in −2 log L, which is as near as two searches come


def mixed_tests(fits: Sequence[Fit]) -> list[tuple[int, Row]]:
    """Each one's place and its row, from the smallest model."""
    if any(fit.design.groupings for fit in fits):
        return _by_likelihoods(fits)
    order = sorted(range(len(fits)), key=lambda j: (fits[j].design.width, fits[j].design.intercept))
    tests = [Row()]
    for smaller, larger in itertools.pairwise(fits[place] for place in order):
        tests.append(_between_smooths(smaller, larger, fits[order[-1]]))
    return list(zip(order, tests, strict=True))


def _between_smooths(smaller: Fit, larger: Fit, largest: Fit) -> Row:
    """Plain terms that join the same smooths have Wald's test. Else the fall in deviance is
    tested on the rise in the degrees of freedom, taken as 1 at least: a smooth that is nearly
    straight adds next to none, and any gain at all would look significant."""
    if not is_nested(smaller, larger) or is_nested(larger, smaller):
        raise not_nested(smaller, larger)
    if _smooths(smaller) == _smooths(larger) and _keys(smaller) < _keys(larger):
        return by_wald(smaller, larger)
    if not has_likelihood(larger):
        raise UsageError(
            "models with different smooths are compared by their deviances, which needs a "
            "likelihood and classical errors.\nUse `test` on a smooth of the larger model, or "
            "compare them with `cross_validate`."
        )
    df = max(_test_df(larger) - _test_df(smaller), 1.0)
    test = test_of_gain(max(fall_in_deviance(smaller, larger), 0.0), df, largest)
    return test | {"test": f"approximate {test['test']}"} if "test" in test else test


def _test_df(fit: Fit) -> float:
    """tr(2 F − F²), where tr F is the edf: the mean of the χ² that a smoother takes from noise."""
    smooths = fit.mixed.smooths if fit.mixed else ()
    return (fit.statistics.rank or 0) + sum((one.df or one.edf) - one.edf for one in smooths)


def _smooths(fit: Fit) -> set[str]:
    return {one.name for one in fit.mixed.smooths} if fit.mixed else set()


def _keys(fit: Fit) -> set[object]:
    return set(itertools.compress(coefficient_keys(fit), np.isfinite(fit.estimates)))


def _by_likelihoods(fits: Sequence[Fit]) -> list[tuple[int, Row]]:
    is_restricted = any(fit.mixed and fit.mixed.is_reml for fit in fits)
    _check_likelihoods(fits, is_restricted)
    values = [_log_likelihood(fit, is_restricted) for fit in fits]
    counts = list(map(_parameters, fits))
    order = sorted(range(len(fits)), key=counts.__getitem__)
    tests = [Row()]
    for first, second in itertools.pairwise(order):
        smaller, larger = fits[first], fits[second]
        gain, df = 2 * (values[second] - values[first]), counts[second] - counts[first]
        if not (df and gain > -1e-3 and _is_special_case(smaller, larger)):
            raise not_nested(smaller, larger)
        tests.append(_ratio(gain, df, _variances(larger) > _variances(smaller), is_restricted))
    return [
        (j, _figures(values[j], counts[j]) | test) for j, test in zip(order, tests, strict=True)
    ]


def _figures(log_likelihood: float, count: int) -> Row:
    aic = 2 * count - 2 * log_likelihood
    return {"parameters": count, "deviance": None, "aic": aic, "log_likelihood": log_likelihood}


def _ratio(gain: float, df: int, adds_variance: bool, is_restricted: bool) -> Row:
    """A variance of 0 is the edge of its range, so the ratio is an even mixture of χ² on df − 1
    and on df (Self and Liang, 1987). For several variances that p is an upper bound."""
    name = "REML ratio" if is_restricted else "likelihood ratio"
    gain = gain if gain > _NO_GAIN else 0.0
    p_value = float(chi2_tail(gain, df))
    if adds_variance:
        name += ", boundary"
        if gain:
            p_value = (p_value + (float(chi2_tail(gain, df - 1)) if df > 1 else 0.0)) / 2
    return {"df": df, "statistic": gain, "p_value": p_value, "test": name}


def _check_likelihoods(fits: Sequence[Fit], is_restricted: bool) -> None:
    for fit in fits:
        if fit.mixed:
            check_mixed_likelihood(fit, "Use `test` or `anova` on the larger model.")
        if fit.design.later_parts or not has_likelihood(fit):
            has = fit.design.later_parts or "robust errors"
            raise UsageError(
                f"the likelihood of a fit with {has} and no random effects is not of the kind "
                "that a fit with them has.\nCompare their test errors with `cross_validate`."
            )
    if not is_restricted:
        return
    cure = f"Fit those with random effects or smooths again with {option('reml', False)}"
    if any(_keys(fit) != _keys(fits[0]) for fit in fits):
        raise UsageError(
            "REML's likelihood is of the residuals from a model's own terms, so it cannot compare "
            f"models whose terms differ, by a test or by AIC.\n{cure}; or use `test` or `anova` on "
            "the larger model."
        )
    if not all(fit.mixed.is_reml if fit.mixed else fit.is_least_squares for fit in fits):
        raise UsageError(
            "some of the models were fitted by REML and some by maximum likelihood, and those "
            f"likelihoods do not compare.\n{cure}."
        )


def _log_likelihood(fit: Fit, is_restricted: bool) -> float:
    """For ordinary least squares with k coefficients of covariance V, REML's is
    log L + (n log(ν / n) + k + k log 2π + log |V|) / 2, where ν = n − k."""
    value = fit.statistics.log_likelihood
    if fit.mixed and not fit.mixed.groupings:
        value = fit.mixed.marginal_log_likelihood
    if value is None:
        raise UsageError("an exact fit has no likelihood to compare.\nLeave that model out.")
    if fit.mixed is not None or not is_restricted:
        return value
    factor = covariance_of(fit).factor[fit.places[np.isfinite(fit.estimates)]]
    rows, count = fit.census.rows, len(factor)
    log_root = float(np.log(np.abs(np.linalg.qr(factor.T).R.diagonal())).sum())
    constant = rows * math.log1p(-count / rows) + count * (1 + math.log(2 * math.pi))
    return value + constant / 2 + log_root


def _parameters(fit: Fit) -> int:
    return (fit.mixed and fit.mixed.marginal_parameters) or fit.statistics.parameters


def _correlated_sets(fit: Fit) -> list[set[tuple[frozenset[str], str]]]:
    """Each effect that varies, as the factors of its grouping and the name of its term."""
    return [
        {(coded.grouping.terms[0].group_key, coded.names[column]) for column in own}
        for coded, _ in (fit.mixed.by_grouping(fit.design) if fit.mixed else ())
        for own in coded.block.sets
    ]


def _variances(fit: Fit) -> int:
    return sum(map(len, _correlated_sets(fit))) + len(_smooths(fit))


def _is_special_case(smaller: Fit, larger: Fit) -> bool:
    """With its variance at 0, a smooth leaves only a straight line."""
    theirs, kept = _correlated_sets(larger), [{*one.factors} for one in larger.design.terms]
    curved = {name for one in larger.design.factors if one.smooth for name in one.inputs}
    bent = {one.key for one in smaller.design.factors if curved & {*one.inputs} - {one.name}}
    return (
        all(any(map(own.issubset, theirs)) for own in _correlated_sets(smaller))
        and all({*it.factors} in kept for it in smaller.design.terms if bent & {*it.factors})
        and is_nested(smaller, larger)
    )
