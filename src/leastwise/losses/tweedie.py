"""Amounts with exact zeros, such as claims: the variance is in proportion to μᵖ."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.losses.log_link import LogLink, capped_exp, ratios
from leastwise.losses.parametric import Parametric


class Tweedie(Parametric, LogLink):
    """yᵃ ((rᵃ − 1) / a + (r⁻ᵇ − 1) / b), with r = μ / y, a = 2 − p and b = p − 1; μᵃ / a at 0."""

    name = compiled_name = "tweedie"
    model_title, exponentiated_title = "Tweedie regression", "ratio of means"
    parameter_name, bounds, example = "power", (1.0, 2.0), 1.5
    has_dispersion = True

    def value(self, y: Floats, scores: Floats) -> Floats:
        a, b, logs = 2 - self.parameter, self.parameter - 1, np.log(ratios(y, capped_exp(scores)))
        at_zero = np.equal(y, 0.0) * capped_exp(a * scores) / a
        return np.asarray(y**a * (np.expm1(a * logs) / a + np.expm1(-b * logs) / b) + at_zero)

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.fisher_information(y, scores) - self._scaled_response(y, scores)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        p, expected = self.parameter, self.fisher_information(y, scores)
        return (2 - p) * expected + (p - 1) * self._scaled_response(y, scores)

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        return capped_exp((2 - self.parameter) * scores)

    def _scaled_response(self, y: Floats, scores: Floats) -> Floats:
        return y * capped_exp((1 - self.parameter) * scores)
