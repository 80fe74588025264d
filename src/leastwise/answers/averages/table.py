"""From average predictions and their gradients to a table with standard errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from leastwise.answers.averages.adjustment import METHODS, Family
from leastwise.answers.averages.averaging import GROUPS, Average, Averaging
from leastwise.answers.delta import delta_method
from leastwise.answers.estimates import Estimates
from leastwise.arrays import Floats
from leastwise.errors import Caveat, UsageError, listed
from leastwise.results import Fit
from leastwise.results.outcomes import is_linear

_OF_RANDOM_EFFECTS = Caveat(
    "no_standard_errors",
    "a figure has no standard error where it is of one group, or of random effects alone, since "
    "the errors take those effects as known.",
    "`random_effects` gives each with its own error.",
)
# Each is a name, and outcomes × [an estimate, its gradient].
NamedSums = Iterator[tuple[str, Floats]]


def tabulate(
    averaging: Averaging,
    title: str,
    averages: Sequence[Average],
    rows: Callable[[Average], NamedSums],
    level: float,
    is_difference: bool,
    family: Family | None = None,
) -> Estimates:
    fit = averaging.fit
    prefixes = [f"{label}|" for label in fit.response.outcomes(fit.loss)] or [""]
    found = [
        (average.setting, prefix + name, values[outcome])
        for average in averages
        for outcome, prefix in enumerate(prefixes)
        for name, values in rows(average)
    ]
    if not found:
        raise UsageError("there is only one level, and nothing to compare.\nGive two or more.")
    settings, terms, values = zip(*found, strict=True)
    sums = np.array(values)
    estimates, jacobian, warnings = _blank_unsettled(
        fit, terms, sums[:, 0], sums[:, 1:], is_difference
    )
    if averaging.with_effects and fit.covariance is not None:
        is_unknown = np.asarray(averaging.singles_out_groups | ~jacobian.any(axis=1))
        jacobian = np.where(is_unknown[:, None], np.nan, jacobian)
        warnings += [_OF_RANDOM_EFFECTS] if is_unknown.any() else []
    table = (family.table if family else delta_method)(fit, estimates, jacobian, level)
    is_owed = np.isfinite(estimates + jacobian[:, 0]) & (fit.covariance is not None)
    if np.isnan(table["std_error"][is_owed]).any():
        warnings.append(
            Caveat(
                "no_standard_errors",
                "some figures have no standard error, since they rest on coefficients that have "
                "none.",
                "The model's warnings say why.",
            )
        )
    groups = ("these" if averaging.with_effects else "typical") if fit.design.groupings else None
    said = {} if groups is None else {"groups": groups}
    columns = {
        f"{key}_" if key in ("term", *table, *said) else key: [one[key] for one in settings]
        for key in settings[0]
    }
    frame = pl.DataFrame({**columns, "term": terms, **table, **said}, nan_to_null=True)
    names = [
        " | ".join([term, *(f"{key}={value}" for key, value in setting.items())])
        for term, setting in zip(terms, settings, strict=True)
    ]
    if fit.loss.compares_rows:
        title += ", as logarithms of the relative hazard"
    adjustment = METHODS[family.method] if family and family.is_adjusted else ""
    title += "" if groups is None else f" {GROUPS[groups]}"
    return Estimates(title, frame, names, warnings, level, adjustment, groups)


def _blank_unsettled(
    fit: Fit, terms: Sequence[str], estimates: Floats, jacobian: Floats, is_difference: bool
) -> tuple[Floats, Floats, list[Caveat]]:
    """With NaN for whatever the fit does not settle, and the reasons."""
    warnings, by_output = [], jacobian.reshape(len(jacobian), *fit.coef.shape)
    is_unsettled = np.zeros(len(estimates), dtype=np.bool_)
    if (direction := fit.null_direction) is not None:
        breaches, sizes = np.abs(by_output @ direction), np.abs(by_output) @ np.abs(direction)
        is_unsettled = (breaches > 1e-6 * np.maximum(sizes, 1e-6 * sizes.max())).any(axis=1)
    if fit.design.later_parts or fit.loss.compares_rows:
        dropped = {
            name
            for t in fit.design.terms
            for name in t.inputs
            if np.isnan(fit.coef[0, 1:][t.columns]).any()
        }
        is_unsettled |= [
            any(term == it or term.startswith(it + "[") for it in dropped) for term in terms
        ]
    if (is_unsettled := is_unsettled & np.isfinite(estimates)).any():
        names = dict.fromkeys(np.array(terms)[is_unsettled].tolist())
        warnings.append(
            Caveat(
                "dropped_term",
                f"there is no estimate for {listed(names, most=5)}, since the fit dropped a term "
                "that it needs, as when a combination of levels has no rows, or absorbed effects "
                "explain it.",
                "The model's warnings say which term, and why.",
            )
        )
    if fit.covariance is None:
        warnings.append(
            Caveat(
                "no_standard_errors",
                "the model has no standard errors, and so these figures have none.",
            )
        )
    elif fit.design.absorbed and not (is_difference and is_linear(fit)):
        jacobian = jacobian * np.nan
        warnings.append(
            Caveat(
                "no_standard_errors",
                "these figures have no standard errors: they depend on the absorbed effects, whose "
                "errors are not estimated.",
                "Make those categories terms, inside C().",
            )
        )
    return np.where(is_unsettled, np.nan, estimates), jacobian, warnings
