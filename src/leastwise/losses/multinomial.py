"""Logistic regression for any number of classes."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.links import LOGIT
from leastwise.losses.base import Loss
from leastwise.losses.hessians import RowHessians


class Multinomial(Loss):
    """log Σₖ exp(sₖ) − s_y, where the first class has the score 0."""

    name = compiled_name = "multinomial"
    mean_link = LOGIT
    classifies = is_likelihood = has_deviance = can_separate = is_convex = True
    most_classes = None
    model_title, exponentiated_title = "Multinomial logistic regression", "odds ratio"

    def value(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[0]

    def derivative(self, y: Floats, scores: Floats) -> Floats:
        return self.value_and_derivative(y, scores)[1]

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        logs = _below_largest(scores)
        own = y.astype(np.intp), np.arange(len(y))
        odds = np.exp(logs)
        own_odds, odds[own] = odds[own], 0.0
        # Summed apart from the row's own class, or 1 − p would vanish as p nears 1.
        others = odds.sum(axis=0)
        odds[own] = -others
        value = np.log1p(others + (own_odds - 1.0)) - logs[own]
        return value, (odds[1:] / (others + own_odds)).T.reshape(scores.shape)

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        """The diagonal of diag(p) − p pᵀ. Only the largest p can have lost the digits of 1 − p."""
        p = self.probabilities(scores)
        rest, largest = 1.0 - p, (np.arange(len(p)), p.argmax(axis=1))
        rest[largest] = np.where(np.arange(p.shape[1]) == largest[1][:, None], 0.0, p).sum(axis=1)
        return (p * rest)[:, 1:].reshape(scores.shape)

    def hessian(self, y: Floats, scores: Floats) -> RowHessians:
        shares = self.probabilities(scores)[:, -self.outputs :] if scores.ndim > 1 else None
        return RowHessians(self.second_derivative(y, scores), coupling=shares)

    def probabilities(self, scores: Floats) -> Floats:
        odds = np.exp(_below_largest(scores))
        result: Floats = (odds / odds.sum(axis=0)).T
        return result

    def prediction_gradient(self, scores: Floats) -> Floats:
        """diag(p) − p pᵀ, in the columns of the classes that have a score."""
        p, own = self.probabilities(scores), np.arange(-self.outputs, 0)
        gradient = -p[:, :, None] * p[:, None, -self.outputs :]
        gradient[:, own, own] = self.second_derivative(np.zeros(len(p)), scores).reshape(len(p), -1)
        return gradient

    def margins(self, y: Floats, scores: Floats) -> Floats:
        """A row's own class's score less each other class's."""
        if scores.ndim == 1:
            return super().margins(y, scores)
        scores, own = np.insert(scores, 0, 0.0, axis=1), np.asarray(y, dtype=np.intp)[:, None]
        margins = np.take_along_axis(np.asarray(scores), own, axis=1) - np.asarray(scores)
        np.put_along_axis(margins, own, np.nan, axis=1)
        return margins

    def margin_slopes(self, y: Floats, scores: Floats) -> Floats:
        return super().margin_slopes(y, scores) if scores.ndim == 1 else self.probabilities(scores)

    def tied_hessian(self, y: Floats, is_tied: Mask) -> RowHessians:
        """That of a fit which is torn evenly between the tied classes."""
        if self.outputs == 1:
            return super().tied_hessian(y, is_tied)
        shares = (is_tied / is_tied.sum(axis=1, keepdims=True))[:, 1:]
        return RowHessians(shares * (1 - shares), coupling=shares)

    def for_every_class(self) -> Loss:
        if self.outputs == 1:
            return self
        loss = Softmax()
        loss.n_classes = self.n_classes
        return loss

    def best_constant(self, shares: Floats) -> Floats:
        result: Floats = np.log(shares[1:] / shares[0])
        return result


class Softmax(Multinomial):
    """The same with a score for every class. Adding one number to all of them changes nothing, so
    it takes a penalty to settle the slopes."""

    name = "multinomial"
    compiled_name = "softmax"

    @property
    def outputs(self) -> int:
        return self.n_classes or 0

    def value_and_derivative(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        value, slopes = super().value_and_derivative(y, scores[:, 1:] - scores[:, :1])
        return value, np.c_[-slopes.sum(axis=1), slopes]

    def second_derivative(self, y: Floats, scores: Floats) -> Floats:
        p = self.probabilities(scores)
        return p * (1.0 - p)

    def probabilities(self, scores: Floats) -> Floats:
        return super().probabilities(scores[:, 1:] - scores[:, :1])

    def likeliest(self, scores: Floats) -> Ints:
        return np.asarray(scores.argmax(axis=1))

    def for_every_class(self) -> Loss:
        return self

    def best_constant(self, shares: Floats) -> Floats:
        logs: Floats = np.log(shares)
        return np.asarray(logs - logs.mean())


def _below_largest(scores: Floats) -> Floats:
    """Classes × rows, since NumPy is slow to reduce along a short last axis."""
    logs = np.zeros((2 if scores.ndim == 1 else scores.shape[1] + 1, len(scores)))
    logs[1:] = scores.T
    logs -= logs.max(axis=0)
    return logs
