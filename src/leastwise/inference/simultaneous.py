"""p-values and critical values that hold for a whole family of t statistics at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from leastwise import tuning
from leastwise.arrays import Floats
from leastwise.inference.distributions import critical_value, t_tails

_MOST_DF = 1e12  # at which t is as good as normal
_SCALE_NODES = 600
_POINTS = 2**16


@dataclass(frozen=True, eq=False)
class LargestStatistic:
    """The law of the largest |t| in a family, all with the same estimate of the scale.

    It is kept as the logarithm of P(max |z| > w) / P(|z| > w) for normal statistics. That ratio
    rises smoothly from 1 to their number, so that even the least p-value keeps its digits.
    """

    log_ratio: CubicSpline

    @classmethod
    def of_all_pairs(cls, means: int) -> LargestStatistic:
        """Tukey's. The range of k normal means exceeds r = w √2 with probability
        k ∫ φ(z) (Φ(z)ᵏ⁻¹ − (Φ(z) − Φ(z − r))ᵏ⁻¹) dz."""
        w, step = np.linspace(0.0, 14.0, 1401), 0.05
        r = np.sqrt(2) * w[:, None]
        z = r / 2 + np.arange(-9.0, 9.0, step)
        below = special.ndtr(z)
        with np.errstate(divide="ignore"):
            outside = -np.expm1((means - 1) * np.log1p(-special.ndtr(z - r) / below))
        heights = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * below ** (means - 1) * outside
        tails = means * step * heights.sum(axis=1)
        return cls(CubicSpline(w, np.log(tails / (2 * special.ndtr(-w)))))

    @classmethod
    def of_correlated(cls, factor: Floats) -> LargestStatistic:
        """For statistics with the covariance F Fᵀ, as Dunnett's are. It is right to about 3 digits.

        The ratio is Σⱼ E(1 / S given zⱼ > w), where S counts the |z| that exceed w (Owen, Maximov
        and Chertkov, 2019). The means are taken over a fixed set of Sobol's points.
        """
        from scipy.stats import qmc

        units = factor / np.linalg.norm(factor, axis=1, keepdims=True)
        correlations, count = units @ units.T, len(units)
        values, vectors = np.linalg.eigh(correlations)
        root = vectors * np.sqrt(np.maximum(values, 0.0)) @ vectors.T
        each = _POINTS >> (count - 1).bit_length()
        uniforms = qmc.Sobol(count + 1, rng=0).random(each << (count - 1).bit_length())
        uniforms = np.clip(uniforms[: each * count], 1e-12, 1.0)
        given = np.repeat(np.arange(count), each)
        z, slopes = special.ndtri(uniforms[:, 1:]) @ root, correlations[given]
        rest = z - slopes * z[np.arange(len(z)), given, None]
        w = np.r_[np.arange(0.0, 6.0, 0.125), 6.0, 6.5, 7.0, 8.0, 10.0, 13.0, 18.0, 26.0, 37.0]
        ratios = []
        for bound in w:
            beyond = -special.ndtri(uniforms[:, :1] * special.ndtr(-bound))
            exceeding = (np.abs(rest + slopes * beyond) >= bound).sum(axis=1)
            ratios.append(count * np.mean(1 / np.maximum(exceeding, 1)))
        return cls(CubicSpline(w, np.log(ratios)))

    def tails(self, statistics: Floats, df: Floats) -> Floats:
        """P(max |t| > |statistic|)."""
        runs = tuning.runs(len(statistics), tuning.block_rows(_SCALE_NODES))
        ratios = np.concatenate([self._ratios(np.abs(statistics[run]), df[run]) for run in runs])
        return np.minimum(t_tails(statistics, df) * ratios, 1.0)

    def critical_values(self, df: Floats, level: float) -> Floats:
        """The c with P(max |t| > c) = 1 − level, which lies between t's own and Bonferroni's."""
        from scipy.optimize.elementwise import find_root

        def excess(c: Floats, df: Floats) -> Floats:
            return np.log(self.tails(c, df) / (1 - level))

        distinct, places = np.unique(df, return_inverse=True)
        most = float(np.exp(self.log_ratio(self.log_ratio.x).max()))
        low, high = (critical_value(distinct, 1 - (1 - level) / one) for one in (1.0, most))
        found = find_root(excess, (0.99 * low, 1.01 * high), args=(distinct,))
        return np.asarray(found.x)[places]

    def _ratios(self, c: Floats, df: Floats) -> Floats:
        """The mean of the ratio at w = c s, over the law of the scale s given that |t| > c.

        In x = log s, that law has a density in proportion to Φ(−c s) exp(df (x − s² / 2)).
        """
        c, df = np.minimum(c, 1e100)[:, None], np.minimum(df, _MOST_DF)[:, None]
        low = -8 - 25 / np.sqrt(df)
        nodes = low + (8 - low) * np.linspace(0.0, 1.0, _SCALE_NODES)
        x = nodes / np.sqrt(2 * df) - np.log1p(c**2 / df) / 2
        w = c * np.exp(x)
        weights = special.softmax(special.log_ndtr(-w) + df * (x - np.expm1(2 * x) / 2), axis=1)
        ratios = np.exp(self.log_ratio(np.minimum(w, self.log_ratio.x[-1])))
        return np.asarray((weights * ratios).sum(axis=1))
