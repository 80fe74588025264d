"""Tests between nested fits: by their likelihoods, or by Wald's test of what one adds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable

import numpy as np

from leastwise.answers.coefficient_keys import coefficient_keys
from leastwise.answers.comparing.nesting import is_nested
from leastwise.answers.wald import joint_test
from leastwise.errors import Caveat, UsageError, counted, listed, option
from leastwise.inference.distributions import chi2_tail, f_tail
from leastwise.results import Fit
from leastwise.summaries.census import Extent

_FIGURES = ("df", "df_denominator", "statistic", "p_value")
Row = dict[str, str | float | None]


def has_likelihood(fit: Fit) -> bool:
    is_classical = fit.covariance is not None and fit.covariance.kind in ("classical", "quasi")
    return is_classical and not fit.design.endogenous


def fall_in_deviance(smaller: Fit, larger: Fit) -> float:
    """Where each fit has its own theta, only likelihoods compare."""
    ours, theirs = smaller.statistics, larger.statistics
    if ours.theta != theirs.theta or ours.deviance is None or theirs.deviance is None:
        return 2 * ((theirs.log_likelihood or 0.0) - (ours.log_likelihood or 0.0))
    return ours.deviance - theirs.deviance


def likelihood_ratio(smaller: Fit, larger: Fit, largest: Fit) -> Row:
    df = (larger.statistics.rank or 0) - (smaller.statistics.rank or 0)
    return test_of_gain(max(fall_in_deviance(smaller, larger), 0.0), df, largest)


def test_of_gain(gain: float, df: float, largest: Fit) -> Row:
    """The fall in deviance is chi-squared; or, over df times the largest fit's dispersion, F."""
    dispersion = largest.statistics.dispersion
    if not (df and dispersion):
        return {"df": df}
    if math.isinf(largest.df):
        p_value = float(chi2_tail(gain, df))
        return {"df": df, "statistic": gain, "p_value": p_value, "test": "likelihood ratio"}
    f = gain / df / dispersion
    test: Row = {"statistic": f, "p_value": float(f_tail(f, df, largest.df)), "test": "F"}
    return {"df": df, "df_denominator": largest.df if largest.mixed else int(largest.df), **test}


def by_wald(smaller: Fit, larger: Fit) -> Row:
    """Of the coefficients that the larger fit adds, under its own covariance."""
    kept = set(itertools.compress(coefficient_keys(smaller), np.isfinite(smaller.estimates)))
    places, keys = np.flatnonzero(np.isfinite(larger.estimates)), coefficient_keys(larger)
    added = places[[keys[j] not in kept for j in places]]
    are_added = len(places) - len(added) == len(kept) and smaller.absorbed == larger.absorbed
    if not (are_added and _starts_alike(smaller, larger)) or not (
        test := joint_test(larger, added)
    ):
        raise UsageError(
            "without a likelihood and classical errors, models are compared by a Wald test of the "
            "added coefficients. Here those are not simply added, or their errors are unknown.\n"
            "Write the larger formula as the smaller plus some terms, with the same absorbed "
            f"categories; or fit without {option('cov')} and {option('cluster')}."
        )
    figures = {name: getattr(test, name) for name in _FIGURES}
    return figures | {"test": "Wald F" if test.df_denominator else "Wald chi-squared"}


def check_alike(first: Fit, other: Fit, with_singletons: bool = False) -> None:
    """`with_singletons`, the rows that absorbing dropped count as used."""

    def choices(fit: Fit) -> dict[str, object]:
        design = fit.design
        settings = fit.settings.comparable | dict.fromkeys(("seed", "where", "reml"))
        model = {"loss": fit.loss.spelling(), "offset": sorted(one.key for one in design.offsets)}
        model["strata()"] = sorted(one.key for one in design.strata)
        return settings | model | {"response": (fit.response.name, fit.response.labels)}

    if differences := [name for name, one in choices(first).items() if one != choices(other)[name]]:
        raise UsageError(
            f"the models differ in {listed(differences)}, so one is no special case of the other."
            "\nFit them alike, or compare their test errors with `cross_validate`."
        )
    rows = [first.census.rows, other.census.rows]
    ours = _fingerprint(first)
    theirs = _fingerprint(other)
    if with_singletons and (effects := other.design.effects) and effects.singletons:
        rows[1] += effects.singletons
        ours, theirs = (_ranges(fit, fit.census.extent) for fit in (first, other))
    is_same = all(math.isclose(ours[it], theirs[it], rel_tol=1e-8) for it in ours.keys() & theirs)
    if rows[0] != rows[1] or not is_same:
        sizes = f"{rows[0]:,} and {counted(rows[1], 'row')}" if rows[0] != rows[1] else "other rows"
        cause = (
            "A row with a gap in an added column is dropped, as is one alone in an absorbed level"
        )
        cure = f"If the gaps are in a column z, fit all with {option('where', 'z == z')}"
        if first.settings.where != other.settings.where:
            cause, cure = "Their conditions differ", f"Fit all with the same {option('where')}"
        raise UsageError(
            f"the models were not fitted to the same rows: they used {sizes}. {cause}.\n{cure}."
        )


def _fingerprint(fit: Fit) -> dict[Hashable, float]:
    """A model holds no rows, but it has figures that other rows would not give."""
    design, figures = fit.design, _ranges(fit, fit.extent)
    if fit.design_spreads is not None:
        names = design.names if design.formula else ()
        figures |= zip(names, fit.design_spreads[1:].tolist(), strict=False)
        figures[None] = fit.response_spread or 0.0
    return figures


def _ranges(fit: Fit, extent: Extent | None) -> dict[Hashable, float]:
    design, figures = fit.design, dict[Hashable, float]()
    if extent is not None and design.formula:
        for end, values in enumerate((extent.low, extent.high)):
            figures |= zip(((name, end) for name in design.numeric_inputs), values, strict=True)
    return figures


def check_nested(smaller: Fit, larger: Fit) -> list[Caveat]:
    slack = 1e-8 * abs(smaller.statistics.deviance or 1.0)
    if (
        smaller.statistics.rank == larger.statistics.rank
        or (has_likelihood(larger) and fall_in_deviance(smaller, larger) < -slack)
        or not is_nested(smaller, larger)
    ):
        raise not_nested(smaller, larger)
    if smaller.formula:
        return []
    return [
        Caveat(
            "maybe_not_nested",
            "arrays do not show that the models are nested.",
            "The test holds only if the smaller is a special case of the larger.",
        )
    ]


def not_nested(smaller: Fit, larger: Fit) -> UsageError:
    names = listed([smaller.formula, larger.formula]) if smaller.formula else "the models"
    return UsageError(
        f"{names} are not nested: one must have all that the other has, and more.\n"
        "Write the larger as the smaller plus some terms, with its intercept; or compare them "
        "by AIC, or by their test errors with `cross_validate`."
    )


def _starts_alike(smaller: Fit, larger: Fit) -> bool:
    """An array's columns are named by their places, so equal names need equal columns."""
    own, others = smaller.design_spreads, larger.design_spreads
    if smaller.design.formula or own is None or others is None:
        return True
    return bool(np.allclose(own, others[: len(own)], rtol=1e-8, atol=0))
