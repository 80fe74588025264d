"""What the losses for a probability share: two classes, or the share of trials that succeed."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from leastwise.arrays import Floats, Mask
from leastwise.losses.base import Loss
from leastwise.matrix import Batch


class Binomial(Loss):
    """y log(y / p) + (1 − y) log((1 − y) / q), where the score gives p, and q = 1 − p."""

    metric: str | None = "loss"
    classifies = takes_shares = is_likelihood = has_deviance = can_separate = is_convex = True
    in_units_of_y, absorbs_effects = False, True
    response_range = "two classes, or shares from 0 to 1"

    @abstractmethod
    def logs(self, scores: Floats) -> tuple[Floats, Floats]:
        """log p and log q."""

    @abstractmethod
    def hazards(self, scores: Floats) -> tuple[Floats, Floats]:
        """The slopes of log p and of −log q."""

    @abstractmethod
    def second_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """The second derivatives of −log p and of −log q."""

    def value(self, y: Floats, scores: Floats) -> Floats:
        log_p, log_q = self.logs(scores)
        return -(y * log_p + (1.0 - y) * log_q) - (0.0 if self.n_classes else _entropy(y))

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        of_p, of_q = self.hazards(scores)
        return (1.0 - y) * of_q - y * of_p

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        of_p, of_q = self.second_derivatives(scores)
        return y * of_p + (1.0 - y) * of_q

    def fisher_information(self, y: Floats, scores: Floats) -> Floats:
        of_p, of_q = self.hazards(scores)
        return of_p * of_q

    def mean(self, scores: Floats) -> Floats:
        return self.mean_link.inverse(scores)

    def probabilities(self, scores: Floats) -> Floats:
        return np.column_stack([np.exp(log) for log in self.logs(scores)[::-1]])

    @property
    def even_score(self) -> float:
        return float(self.mean_link.function(np.array(0.5)))

    def admits(self, y: Floats) -> Mask:
        return np.equal(np.minimum(np.maximum(y, 0.0), 1.0), y)

    def recession(self, y: Floats) -> Floats:
        return np.asarray(np.equal(y, 1.0) * 1.0 - np.equal(y, 0.0) * 1.0, np.float64)

    def best_constant(self, shares: Floats) -> Floats:
        return self.mean_link.function(np.clip([float(shares[-1])], 1e-300, 1 - 1e-16))

    def saturated_log_likelihood(self, batch: Batch, dispersion: float) -> float:
        """With log C(m, m y) for m trials: those of cbind, or else the weight."""
        from scipy.special import betaln

        if self.n_classes:
            return 0.0
        y, trials = np.asarray(batch.y), batch.roles.trials
        m = np.asarray(batch.per_copy(batch.row_weights) if trials is None else trials)
        ways = -betaln(m * y + 1, m * (1 - y) + 1) - np.log1p(m)
        return batch.total(ways / m - _entropy(y))


def _entropy(y: Floats) -> Floats:
    return -(y * np.log(np.maximum(y, 1e-300)) + (1.0 - y) * np.log(np.maximum(1.0 - y, 1e-300)))
