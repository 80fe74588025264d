"""Tests that span several responses, by Pillai's trace."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from leastwise.answers.expressions import restrictions
from leastwise.answers.term_hypotheses import check_type, no_test, term_hypotheses
from leastwise.answers.wald import WaldTest, covariance_of, wald_test
from leastwise.arrays import Floats
from leastwise.errors import Caveat, UsageError
from leastwise.inference.distributions import f_tail
from leastwise.results.responses import Multivariate, ResponseFits

_COLUMNS: dict[str, type[pl.DataType]] = {
    "term": pl.String,
    "df": pl.Int64,
    "pillai": pl.Float64,
    "statistic": pl.Float64,
    "df_numerator": pl.Int64,
    "df_denominator": pl.Int64,
    "p_value": pl.Float64,
}


def joint_test(found: ResponseFits, hypothesis: str | Sequence[str]) -> WaldTest:
    """That the same linear restrictions hold for every response."""
    joint = _joint(found)
    fit, alone = joint.first, wald_test(joint.first, hypothesis)  # which checks them
    rows, used = restrictions(hypothesis, fit, only_linear=True)
    gaps = rows[:, used] @ joint.coef[fit.places[used]] + np.outer(rows[:, -1], joint.unit)
    factor = rows[:, used] @ covariance_of(fit).factor[fit.places[used]]
    _, statistic, df, denominator, p_value = _pillai(joint, _whiten(joint, gaps, factor))
    return WaldTest(f"{alone.hypothesis} for every response", statistic, df, denominator, p_value)


def manova(found: ResponseFits, kind: int = 2) -> pl.DataFrame:
    """Each term's hypothesis of that type, for all responses at once."""
    check_type(kind)
    joint = _joint(found)
    fit, factor = joint.first, covariance_of(joint.first).factor
    table: list[tuple[str | float | None, ...]] = []
    for term, (df, rows, _) in zip(fit.design.terms, term_hypotheses(fit, kind), strict=True):
        if rows is None or not df:
            table.append((term.name, df, *[None] * 5))
            continue
        used = np.flatnonzero(rows.any(axis=0))
        whitened = _whiten(joint, rows[:, used] @ joint.coef[used], rows[:, used] @ factor[used])
        table.append((term.name, df, *_pillai(joint, whitened[-df:])))
    return pl.DataFrame(table, schema=_COLUMNS, orient="row")


def about_untested(table: pl.DataFrame) -> list[Caveat]:
    """Of what `manova` gave."""
    terms = table.filter(pl.col("df") > 0, pl.col("pillai").is_null())["term"]
    return [no_test(terms.to_list())] if len(terms) else []


def _joint(found: ResponseFits) -> Multivariate:
    if isinstance(found.joint, str):
        raise UsageError(f"these responses have no joint test: {found.joint}")
    return found.joint


def _whiten(joint: Multivariate, gaps: Floats, factor: Floats) -> Floats:
    """Each restriction's gaps, given those before it. `factor` is the first response's."""
    root = np.linalg.qr(factor.T / (joint.first.statistics.sigma or np.nan)).R
    return np.asarray(np.linalg.solve(root.T, gaps), dtype=np.float64)


def _pillai(joint: Multivariate, whitened: Floats) -> tuple[float, float, int, int, float]:
    """V = Σ λ / (1 + λ) over the s eigenvalues of H E⁻¹; F = V / (s − V) · df₂ / df₁; df₁; df₂; p.

    For q restrictions, m responses and ν residual degrees of freedom: s = min(q, m), df₁ = q m and
    df₂ = s (ν − m + s).
    """
    values = np.linalg.svd(whitened, compute_uv=False) ** 2
    trace, rest = float(np.sum(values / (1 + values))), float(np.sum(1 / (1 + values)))
    spare = int(covariance_of(joint.first).df) - whitened.shape[1]
    df, denominator = whitened.size, len(values) * (spare + len(values))
    statistic = trace / rest * denominator / df
    return trace, statistic, df, denominator, float(f_tail(statistic, df, denominator))
