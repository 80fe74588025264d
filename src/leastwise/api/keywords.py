"""For a keyword from another library, an error that says how the same is done here."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable

from leastwise.errors import SCAN_OPTIONS, UsageError, listed, quoted

_CURES = {
    "family link distribution": "Pass loss=, such as loss='logistic', 'probit' or 'poisson'.",
    "subset query filter": "Pass where=, such as where='year > 2020', with a formula.",
    "sample_weight sample_weights var_weights": "Pass weights=.",
    "freq_weights fweights": "Pass frequency=.",
    "cov_type cov_kwds vcov robust se_type": "Pass cov=, such as cov='hc3'; or cluster=.",
    "groups": "Pass cluster= for standard errors, or fold_column= to cross_validate or select.",
    "strata": "Strata change only the standard errors of fit and select. Leave it out.",
    "offset": "Write it in a formula, as in fit('y ~ x + offset(z)', data).",
    "exposure": "Write it in a formula, as in fit('y ~ x + offset(log(time))', data).",
    "lambda lambda_ lam lambdas penalty L1_wt": (
        "Pass alpha= for the strength (to select, alphas=), and l1_ratio=: 0 is ridge, 1 the lasso."
    ),
    "C Cs": "Pass alpha=1 / (C * rows) and standardize=False; to select, a list as alphas=.",
    "cv nfolds n_splits folds": "Pass folds= to cross_validate or select.",
    "scoring metric": "Pass metric=, such as metric='mse' or 'auc', to cross_validate or select.",
    "positive nonneg bounds lower_limits upper_limits": "Pass constraints=, such as '. >= 0'.",
    "random_state": "Pass seed=.",
    "fit_intercept intercept": "For none, write y ~ 0 + x, or pass intercept=False to fit_arrays.",
    "max_iter maxiter tol": "Give it to a solver, as in solver=GD(max_iter=1000, tol=1e-8).",
    " ".join(SCAN_OPTIONS): (
        "Options for reading a file go to scan: pass scan(path, {name}=...) as the data."
    ),
}
_NOT_FOR_ARRAYS = "where by strata fill coding scale original_scale"
_NOT_ROLLING = "loss solver cov cluster lags alpha l1_ratio constraints frequency fill client"


class KeywordError(UsageError, TypeError):
    """A TypeError too, as Python's own error for an unknown keyword is."""


def refuse_unknown(function: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            fault = f"{function}() got an unexpected keyword argument {quoted(name)}"
            raise KeywordError(f"{fault}.\n{_cure(name, known)}")


def _cure(name: str, known: Collection[str]) -> str:
    if name in _NOT_FOR_ARRAYS.split() and "X" in known:
        return "That is for a formula and a table: use fit('y ~ .', data)."
    for names, cure in _CURES.items():
        if name in names.split():
            return cure.format(name=name)
    if "window" in known and name in _NOT_ROLLING.split():
        return (
            "Windows are fitted from their sums alone, which give least squares on single rows "
            "with classical errors. For more, fit each period with fit(..., by=)."
        )
    if close := difflib.get_close_matches(name, known, n=1, cutoff=0.8):  # a slip, not a synonym
        return f"Did you mean {quoted(close[0])}?"
    return f"It takes {listed(known, most=len(known))}."
