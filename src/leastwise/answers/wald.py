"""Wald tests under a model's own covariance: of any restrictions on its coefficients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastwise.answers.delta import delta_method
from leastwise.answers.expressions import restrictions
from leastwise.answers.smooths import curve_named, refuse_basis, test_figures
from leastwise.arrays import Floats, Ints
from leastwise.errors import UsageError, counted, listed, printable, quoted
from leastwise.inference.covariance import Covariance
from leastwise.inference.distributions import chi2_tail, f_tail
from leastwise.results import Fit
from leastwise.results.fit import check_level

# A direction whose variance is under the square of this, given the others, has none.
_SINGULAR = 1e-7


@dataclass(frozen=True, repr=False)
class WaldTest:
    """The test of a hypothesis. A small `p_value` is evidence against it."""

    hypothesis: str
    statistic: float  # F, or chi-squared where `df_denominator` is None
    df: float  # a whole number, but for a smooth
    df_denominator: float | None  # a whole number, but with random effects or smooths
    p_value: float
    estimate: float | None = None  # of the left side less the right, for one restriction
    std_error: float | None = None
    conf_low: float | None = None
    conf_high: float | None = None
    level: float = 0.95  # of that interval

    def __repr__(self) -> str:
        law = f"chi-squared({round(self.df, 2)})"
        if self.df_denominator is not None:
            law = f"F({round(self.df, 2)}, {round(self.df_denominator, 1)})"
        p_value = f"p = {self.p_value:.3g}" if self.p_value > 1e-300 else "p < 1e-300"
        sentence = (
            f"The hypothesis {printable(self.hypothesis)} is "
            f"{'' if self.p_value < 0.05 else 'not '}rejected at the 5% level: "
            f"{law} = {self.statistic:.4g}, {p_value}."
        )
        if self.estimate is None:
            return sentence
        return (
            f"{sentence} Its left side less its right is {self.estimate:.4g}, "
            f"with a standard error of {self.std_error:.4g} "
            f"({100 * self.level:g}% interval {self.conf_low:.4g} to {self.conf_high:.4g})."
        )

    def to_dict(self) -> dict[str, str | float | None]:
        return dict(vars(self))


def wald_test(fit: Fit, hypothesis: str | Sequence[str], level: float = 0.95) -> WaldTest:
    """For R b = q:  W = (R b − q)ᵀ (R V Rᵀ)⁻¹ (R b − q), and F = W / the number of restrictions."""
    check_level(level)
    covariance = covariance_of(fit)
    if (whole := _smooth_test(fit, hypothesis)) is not None:
        return whole
    rows, used = restrictions(hypothesis, fit)
    refuse_basis(fit, used)
    text = hypothesis if isinstance(hypothesis, str) else ", ".join(hypothesis)
    _check_terms(fit, used)
    _check_independent(text, rows[:, np.r_[used, -1]])
    gaps = rows[:, used] @ fit.estimates[used] + rows[:, -1]
    jacobian = np.zeros((len(rows), fit.coef.size))
    jacobian[:, fit.places[used]] = rows[:, used]
    if fit.binding and not fit.binding.leaves_free(jacobian).all():
        raise UsageError(
            f"the constraints that bind settle some or all of {quoted(text)}.\n"
            "Test what they leave free, or fit without them."
        )
    factor = jacobian @ covariance.factor
    whitened = whiten(gaps, factor, fit)
    if whitened is None:
        raise UsageError(
            f"the covariance is singular for {quoted(text)}, as with an exact fit, or with no more "
            "clusters than restrictions.\nTest fewer restrictions at once."
        )
    test = test_of(text.strip(), whitened, covariance.joint_df(jacobian))
    if len(gaps) > 1:
        return test
    table = delta_method(fit, gaps, jacobian, level)
    single = {
        name: float(table[name][0]) for name in ("estimate", "std_error", "conf_low", "conf_high")
    }
    return replace(test, level=level, **single)  # type: ignore[arg-type]


def _smooth_test(fit: Fit, hypothesis: str | Sequence[str]) -> WaldTest | None:
    """That of the summary, if the hypothesis is one smooth."""
    match hypothesis:
        case str(text) | [str(text)] if (curve := curve_named(fit, text)) is not None:
            if (figures := test_figures(fit, curve)) is None:
                raise UsageError(
                    f"there is no test of {quoted(curve.name)}.\nThe model's warnings say why."
                )
            return WaldTest(text.strip(), *figures)
    return None


def joint_test(fit: Fit, places: Ints) -> WaldTest | None:
    """That the coefficients at these places of `terms` are all 0; None if that cannot be tested."""
    covariance = covariance_of(fit)
    if np.isnan(fit.std_errors[places]).any() or fit.is_basis[places].any():
        return None
    whitened = whiten(fit.estimates[places], covariance.factor[fit.places[places]], fit)
    if whitened is None:
        return None
    df = covariance.joint_df(fit.unit_contrasts(fit.places[places]))
    return test_of(" = ".join([*map(fit.term, places.tolist()), "0"]), whitened, df)


def covariance_of(fit: Fit) -> Covariance:
    if not np.isfinite(fit.estimates).any():
        raise UsageError("this model has no coefficient to test.\nAdd a term that varies.")
    return fit.require_covariance("tests")


def whiten(gaps: Floats, factor: Floats, fit: Fit) -> Floats | None:
    """Each gap in standard errors, given those before it; their covariance is factor factorᵀ."""
    covariance, sizes = covariance_of(fit), np.linalg.norm(factor, axis=1)
    if len(gaps) > min(factor.shape[1], (covariance.clusters or math.inf) - 1) or not sizes.all():
        return None
    root = np.linalg.qr(factor.T / sizes).R
    # A classical factor has full rank however ill-conditioned it is, unless constraints bind.
    floor = 0.0 if covariance.kind == "classical" and not fit.binding else _SINGULAR
    if np.abs(root.diagonal()).min() <= floor:
        return None
    return np.asarray(np.linalg.solve(root.T, gaps / sizes), dtype=np.float64)


def test_of(hypothesis: str, whitened: Floats, df: float) -> WaldTest:
    """F on `df` in the denominator, or chi-squared where that is infinite."""
    squares, count = float(whitened @ whitened), len(whitened)
    if math.isinf(df):
        return WaldTest(hypothesis, squares, count, None, float(chi2_tail(squares, count)))
    p_value, shown = float(f_tail(squares / count, count, df)), int(df) if df % 1 == 0 else df
    return WaldTest(hypothesis, squares / count, count, shown, p_value)


def _check_terms(fit: Fit, used: Ints) -> None:
    if dropped := [fit.terms[j] for j in used if np.isnan(fit.estimates[j])]:
        raise UsageError(
            f"the fit dropped {listed(dropped)}, which the rest of the model repeats, so there is "
            "no coefficient to test.\nTest the terms that were kept."
        )
    if unknown := [fit.terms[j] for j in used if np.isnan(fit.std_errors[j])]:
        raise UsageError(
            f"there is no standard error for {listed(unknown)}, so no test.\n"
            "The model's warnings say why."
        )


def _check_independent(text: str, rows: Floats) -> None:
    sizes = np.abs(rows[:, :-1]).max(axis=1, initial=0.0)
    if not sizes.all():
        raise UsageError(
            f"a restriction in {quoted(text)} has no term, or its terms cancel.\n"
            "Name a coefficient, as in 'a = 0'; a name that looks like a number goes in backticks."
        )
    rows = rows / sizes[:, None]
    rows = rows / np.maximum(np.abs(rows).max(axis=0), np.finfo(float).tiny)
    rank = int(np.linalg.matrix_rank(rows[:, :-1]))
    if rank == len(rows):
        return
    if np.linalg.matrix_rank(rows) > rank:
        raise UsageError(
            f"the restrictions in {quoted(text)} contradict each other.\n"
            "No coefficients can meet them all: leave one out."
        )
    raise UsageError(
        f"the restrictions in {quoted(text)} are redundant: some follow from the others.\n"
        f"Leave out {counted(len(rows) - rank, 'restriction')}."
    )
