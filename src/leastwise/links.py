"""The functions that tie a score to a mean. A loss has one, and a response in logarithms too."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leastwise.arrays import Floats
from leastwise.expression import Value, chebyshev_nodes, first, of, polynomial, sharing

_NORMAL_DEGREE = 24
_SCORE_STEP = 2.0**-9
_LARGEST_EXPONENT = 708.0  # whose exp, and its reciprocal, keep every digit


class Link(ABC):
    """s = g(μ), for a score s and a mean or a probability μ."""

    gives_ratios: ClassVar[bool] = False  # whether a coefficient is the logarithm of a ratio

    @abstractmethod
    def function(self, means: Floats) -> Floats:
        """g(μ)."""

    @abstractmethod
    def inverse(self, scores: Floats) -> Floats:
        """μ(s)."""

    @abstractmethod
    def derivative(self, scores: Floats) -> Floats:
        """dμ / ds."""

    def inverse_and_derivative(self, scores: Floats) -> tuple[Floats, Floats]:
        """For a link whose two share their work."""
        return self.inverse(scores), self.derivative(scores)

    @abstractmethod
    def expression(self, score: Value) -> Value:
        """`inverse` for another program to compute, or None if it cannot be written."""


@dataclass(frozen=True)
class Identity(Link):
    def function(self, means: Floats) -> Floats:
        return means

    def inverse(self, scores: Floats) -> Floats:
        return scores

    def derivative(self, scores: Floats) -> Floats:
        return np.ones_like(scores)

    def expression(self, score: Value) -> Value:
        return score


@dataclass(frozen=True)
class Log(Link):
    """μ = baseˢ."""

    base: float = math.e
    gives_ratios = True

    @property
    def unit(self) -> float:
        """The natural logarithm that a score of 1 stands for."""
        return math.log(self.base)

    def function(self, means: Floats) -> Floats:
        if self.base in (2, 10):  # exact at whole powers, where floor(log(x, 10)) would notice
            return np.log2(means) if self.base == 2 else np.log10(means)
        return np.log(means) if self.base == math.e else np.log(means) / self.unit

    def inverse(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(scores) if self.base == math.e else np.power(self.base, scores)

    def derivative(self, scores: Floats) -> Floats:
        return self.unit * self.inverse(scores)

    def expression(self, score: Value) -> Value:
        return of("exp", score if self.base == math.e else of("*", score, self.unit))

    def function_expression(self, mean: Value) -> Value:
        if self.base in (2, 10):
            return of("log2" if self.base == 2 else "log10", mean)
        return of("log", mean) if self.base == math.e else of("log", mean) / self.unit


@dataclass(frozen=True)
class Log1p(Log):
    """μ = exp(s) − 1."""

    gives_ratios = False

    def function(self, means: Floats) -> Floats:
        return np.log1p(means)

    def inverse(self, scores: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.expm1(scores)

    def derivative(self, scores: Floats) -> Floats:
        return super().inverse(scores)

    def expression(self, score: Value) -> Value:
        return of("exp", score) - 1.0

    def function_expression(self, mean: Value) -> Value:
        return of("log", of("+", 1.0, mean))


@dataclass(frozen=True)
class Logit(Link):
    """μ = 1 / (1 + exp(−unit × s))."""

    unit: float = 1.0  # the log-odds that a score of 1 stands for
    gives_ratios = True

    def function(self, means: Floats) -> Floats:
        return np.log(means / (1 - means)) / self.unit

    def inverse(self, scores: Floats) -> Floats:
        log_odds = self.unit * scores
        return np.exp(np.minimum(log_odds, 0.0)) / (1.0 + np.exp(-np.abs(log_odds)))

    def derivative(self, scores: Floats) -> Floats:
        odds = np.exp(-np.abs(self.unit * scores))
        return self.unit * odds / (1.0 + odds) ** 2

    def inverse_and_derivative(self, scores: Floats) -> tuple[Floats, Floats]:
        """With the odds against, e: μ = 1 / (1 + e) and μ′ = unit × e μ², precise in both tails."""
        odds = -self.unit * scores
        np.exp(np.minimum(odds, _LARGEST_EXPONENT, out=odds), out=odds)
        means = 1.0 + odds
        np.reciprocal(means, out=means)
        for factor in means, means, self.unit:
            odds *= factor
        return means, odds

    def expression(self, score: Value) -> Value:
        return of("/", 1.0, of("capped exp", of("*", -self.unit, score)) + 1.0)


@dataclass(frozen=True)
class NormalQuantile(Link):
    """μ = Φ(s), the probit link."""

    def function(self, means: Floats) -> Floats:
        from scipy.special import ndtri

        return np.asarray(ndtri(means))

    def inverse(self, scores: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(scores))

    def derivative(self, scores: Floats) -> Floats:
        return np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi)

    def expression(self, score: Value) -> Value:
        """Φ(−|s|) = exp(−s² / 2) t P(t) with t = 1 / (1 + |s| / 4), and P all but a polynomial."""
        from scipy.special import erfcx

        def smooth(t: Floats) -> Floats:
            return np.asarray(erfcx((4 / t - 4) / math.sqrt(2)) / (2 * t))

        def probability(s: Value) -> Value:
            t = of("/", 4.0, of("absolute", s) + 4.0)
            series = polynomial(t, smooth, chebyshev_nodes(0.0, 1.0, _NORMAL_DEGREE))
            tail = of("exp", of("*", s, s) * -0.5) * t * series
            return first([(of("<", s, 0.0), tail)], of("-", 1.0, tail))

        return sharing([score], probability)


@dataclass(frozen=True)
class ComplementaryLogLog(Link):
    """μ = 1 − exp(−exp(s))."""

    gives_ratios = True

    def function(self, means: Floats) -> Floats:
        return np.log(-np.log1p(-means))

    def inverse(self, scores: Floats) -> Floats:
        return -np.expm1(-LOG.inverse(scores))

    def derivative(self, scores: Floats) -> Floats:
        return np.exp(scores - LOG.inverse(scores))

    def expression(self, score: Value) -> Value:
        return of("-", 1.0, of("exp", of("capped exp", score) * -1.0))


@dataclass(frozen=True)
class ClippedLine(Link):
    """μ = (1 + s) / 2, kept between 0 and 1."""

    def function(self, means: Floats) -> Floats:
        return 2.0 * means - 1.0

    def inverse(self, scores: Floats) -> Floats:
        return np.clip((1.0 + scores) / 2, 0.0, 1.0)

    def derivative(self, scores: Floats) -> Floats:
        return np.where(np.abs(scores) < 1, 0.5, 0.0)

    def expression(self, score: Value) -> Value:
        cases = [(of("<", score, -1.0), 0.0), (of(">", score, 1.0), 1.0)]
        return first(cases, of("+", 1.0, score) / 2.0)


@dataclass(frozen=True)
class Unknown(Link):
    """That of a user's loss whose `mean` is none of the above."""

    mean: Callable[[Floats], Floats]
    gives_ratios = True  # only its author knows

    def function(self, means: Floats) -> Floats:
        raise NotImplementedError

    def inverse(self, scores: Floats) -> Floats:
        return self.mean(scores)

    def derivative(self, scores: Floats) -> Floats:
        return difference_quotient(self.mean, scores)

    def expression(self, score: Value) -> None:
        return None


IDENTITY, LOG, LOGIT, HALF_LOGIT = Identity(), Log(), Logit(), Logit(2.0)
PROBIT, CLOGLOG, CLIPPED_LINE = NormalQuantile(), ComplementaryLogLog(), ClippedLine()


def link_with_inverse(mean: Callable[[Floats], Floats]) -> Link:
    """A user's loss gives only its `mean`, so its link is known by that function's values."""
    probes = np.sinh(np.linspace(-5, 5, 1_001))
    with np.errstate(all="ignore"):
        values = mean(probes)
    for link in IDENTITY, LOG, LOGIT, HALF_LOGIT, CLOGLOG, CLIPPED_LINE, PROBIT:
        if np.allclose(values, link.inverse(probes), rtol=1e-11, atol=1e-15):
            return link
    return Unknown(mean)


def normal_hazard(z: Floats) -> Floats:
    """φ(z) / Φ(−z) = √(2/π) / erfcx(z / √2), which holds in the far tails too."""
    from scipy.special import erfcx

    return np.asarray(math.sqrt(2 / math.pi) / erfcx(z / math.sqrt(2)))


def difference_quotient(
    function: Callable[[Floats], Floats], scores: Floats, direction: Floats | float = 1.0
) -> Floats:
    """(8 (f(s + h) − f(s − h)) − (f(s + 2h) − f(s − 2h))) / 12h: the slope to about 12 digits."""
    step = _SCORE_STEP * direction
    near, far = (function(scores + k * step) - function(scores - k * step) for k in (1, 2))
    return np.asarray((8 * near - far) / (12 * _SCORE_STEP))
