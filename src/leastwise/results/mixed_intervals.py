"""How far a score may be off in a model with random effects, and on what degrees of freedom."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.dataset import Rows
from leastwise.dataset.mixed import sums_of_design
from leastwise.errors import UsageError
from leastwise.formula import FormulaDesign
from leastwise.inference.distributions import critical_value
from leastwise.results.fit import Fit
from leastwise.solvers.reml.prediction_errors import PredictionErrors


@dataclass(frozen=True, eq=False)
class MixedMargins:
    fit: Fit
    errors: PredictionErrors
    level: float
    noise: float  # the variance that a new response adds

    @classmethod
    def of(cls, fit: Fit, level: float, noise: float) -> MixedMargins:
        design, mixed, errors = fit.design, fit.mixed, None
        assert mixed is not None
        assert isinstance(design, FormulaDesign)
        if mixed.sums is not None and not mixed.is_probed:
            sd = math.sqrt(_dispersion(fit))
            errors = PredictionErrors.of(
                [one.block for one in design.coded_groupings],
                [one.root / sd if sd else one.root for one in mixed.groupings],
                sums_of_design(mixed.sums, design),
            )
        if errors is None:
            reason = (
                "its sums by level were too large to keep"
                if mixed.sums is None
                else "its crossed levels are too many for those, so it was fitted by probes"
            )
            raise UsageError(
                f"an interval needs the errors of the random effects, but {reason}.\n"
                "Predict without an interval, or fit to fewer levels."
            )
        return cls(fit, errors, level, noise)

    def __call__(self, rows: Rows) -> Floats:
        """The half-width of each row's interval."""
        variances, df = self.variances(rows)
        # A critical value is dear, and is found once for each distinct df.
        df = np.where(df < 100, df.round(2), df.round())
        return np.asarray(critical_value(df, self.level) * np.sqrt(variances))

    def variances(self, rows: Rows) -> tuple[Floats, Floats]:
        """With their degrees of freedom, v² / (s² + r² / ν) as Satterthwaite has them.

        The part r of v rests on the residuals. The other parts vᵢ all rest on the variation between
        levels, so their errors add up: s = Σ vᵢ / √νᵢ, on one less than the levels, or for the
        coefficients' part on its own. Of a known level's error e, the share e / zᵀ Ψ z is such.
        """
        fit, errors, covariance = self.fit, self.errors, self.fit.covariance
        assert covariance is not None
        assert isinstance(fit.design, FormulaDesign)
        evaluation, x = fit.design.evaluation(rows.used), rows.batch.x
        groups = [one.rows(evaluation) for one in fit.design.coded_groupings]
        codes, loaded = [one.codes for one in groups], errors.loaded(groups)
        of_terms, term_df = np.empty(len(x)), np.empty(len(x))
        for run in tuning.runs(len(x), tuning.block_rows(x.width + 1, 2048)):
            own = [one[run] for one in codes], [one[:, run] for one in loaded]
            contrasts = errors.contrasts(x[run], *own)
            of_terms[run] = ((contrasts @ covariance.factor) ** 2).sum(axis=1)
            term_df[run] = covariance.df_of(contrasts)
        known = _dispersion(fit) * errors.of_effects(codes, loaded)
        priors = _dispersion(fit) * np.array([(one**2).sum(axis=0) for one in loaded])
        new = np.where(np.array(codes) < 0, priors, 0.0)
        variances = of_terms + known + new.sum(axis=0) + self.noise
        if math.isinf(covariance.df):
            return variances, np.full(len(x), math.inf)
        prior = (priors - new).sum(axis=0)
        share = np.divide(known, prior, out=np.zeros(len(x)), where=prior > 0)
        weights = np.array([one.levels - 1.0 for one in errors.groups]) ** -0.5
        between = of_terms / np.sqrt(term_df) + weights @ (new + (priors - new) * share**2)
        spread = between**2 + (known * (1 - share) + self.noise) ** 2 / covariance.df
        df = np.divide(variances**2, spread, out=np.full(len(x), math.inf), where=spread > 0)
        return variances, df.clip(1.0, covariance.df)


def _dispersion(fit: Fit) -> float:
    return 1.0 if fit.statistics.dispersion is None else fit.statistics.dispersion
