"""What a fit predicts from its scores: one mean, or a probability for each class. With the slopes
of those in the scores, and their confidence intervals."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats
from leastwise.links import IDENTITY, difference_quotient
from leastwise.matrix import Matrix
from leastwise.results.fit import Fit
from leastwise.summaries.variances import score_roots

_LARGEST_LOG_RATIO = 700.0  # whose exp is finite


def count(fit: Fit) -> int:
    return max(len(fit.response.outcomes(fit.loss)), 1)


def is_linear(fit: Fit) -> bool:
    """Whether what is averaged over rows is the score itself.

    It is for Cox's model. A difference in exp(s), and its test, would depend on where the inputs
    have their zeros.
    """
    loss = fit.loss
    if loss.compares_rows:
        return True
    is_transformed = loss.gives_probabilities or loss.has_named_scores or fit.smearing
    return loss.mean_link == IDENTITY and not is_transformed


def values(fit: Fit, scores: Floats) -> Floats:
    """Rows × outcomes, from rows × scores."""
    if len(fit.coef) == 1:
        return fit.mean(scores[:, 0])[:, None]
    if fit.loss.gives_probabilities:
        return fit.loss.probabilities(scores)[:, -count(fit) :]
    return fit.mean(scores)[:, None] if fit.loss.has_named_scores else scores


def gradient(fit: Fit, scores: Floats) -> Floats:
    """∂μ/∂s: rows × outcomes × scores."""
    units = np.eye(scores.shape[1])
    if is_linear(fit):
        return np.broadcast_to(units, (len(scores), *units.shape))
    if len(units) == 1:
        return _in_predicted_units(fit, scores, fit.loss.mean_link.derivative(scores[:, 0]))
    if (exact := fit.loss.prediction_gradient(scores)) is not None:
        return exact[:, -count(fit) :]
    slopes = [
        difference_quotient(lambda moved: values(fit, moved), scores, size * unit) / size
        for unit, size in zip(units, score_sizes(fit), strict=True)
    ]
    return np.stack(slopes, axis=2)


def values_and_gradient(fit: Fit, scores: Floats) -> tuple[Floats, Floats]:
    """Of a model that is not linear. One score's link gives both for little more than either."""
    if scores.shape[1] > 1:
        return values(fit, scores), gradient(fit, scores)
    means, derivative = fit.loss.mean_link.inverse_and_derivative(scores[:, 0])
    return fit.units.mean(means)[:, None], _in_predicted_units(fit, scores, derivative)


def _in_predicted_units(fit: Fit, scores: Floats, derivative: Floats) -> Floats:
    """The gradient of one score's prediction, from the derivative of its link."""
    if fit.smearing is not None:
        derivative = derivative * fit.units.derivative(fit.loss.mean_link.inverse(scores[:, 0]))
    return derivative[:, None, None]


def score_sizes(fit: Fit) -> Floats:
    """For each score, a change that moves the predictions markedly."""
    spread = fit.response_spread or 1.0
    return np.array([spread if score.in_units_of_y else 1.0 for score in fit.named_scores])


def has_intervals(fit: Fit) -> bool:
    """Least squares clips the probabilities of several classes, and there they have no slope."""
    return len(fit.coef) == 1 or fit.loss.is_likelihood


def confidence_ends(fit: Fit, x: Matrix, scores: Floats, critical: Floats | float) -> Floats:
    """2 × rows × outcomes, in the units of the predictions: `critical` standard errors each way.
    With one score, each row may have its own."""
    assert fit.covariance is not None
    if scores.ndim == 1:
        margins = critical * np.sqrt(fit.covariance.of_scores(x))
        return np.sort([fit.mean(scores - margins), fit.mean(scores + margins)], axis=0)[..., None]
    errors = np.empty((len(scores), count(fit)))
    for run, roots in score_roots(x, fit.covariance.factor, len(fit.coef)):
        errors[run] = _std_errors(fit, scores[run], roots)
    room = fit.response.room_to_bounds(fit.loss, scores)
    means = values(fit, scores)
    return np.array([means + _move_within(sign * critical * errors, *room) for sign in (-1, 1)])


def _std_errors(fit: Fit, scores: Floats, roots: Floats) -> Floats:
    """‖(∂μ/∂s) R‖, where R Rᵀ is the covariance of a row's scores."""
    moves = gradient(fit, scores) @ roots
    if moves.shape[1] > 1:  # a probability near 1 has lost its digits, but they all sum to 1
        likeliest = np.arange(len(scores)), fit.loss.likeliest(scores)
        moves[likeliest] = 0.0
        moves[likeliest] = -moves.sum(axis=1)
    sizes = np.abs(moves).max(axis=2, initial=0.0)  # squares of the far tails would be 0
    moves /= np.where(sizes, sizes, 1.0)[..., None]
    return np.asarray(sizes * np.sqrt(np.einsum("ikr,ikr->ik", moves, moves)))


def _move_within(move: Floats, below: Floats, above: Floats) -> Floats:
    """A move of μ, taken on the scale log(below / above) of its distances from its bounds.

    That is the logit of a probability, and the logarithm of a positive mean. There the move is
    d = move (1 / below + 1 / above), which changes μ by (eᵈ − 1) / (1 / below + eᵈ / above).
    """
    with np.errstate(all="ignore"):
        d = np.clip(move / below + move / above, -_LARGEST_LOG_RATIO, _LARGEST_LOG_RATIO)
        bounded = np.expm1(d) / (1 / below + np.exp(d) / above)
    return np.where(np.minimum(below, above) > 0, np.where(d == 0, move, bounded), 0.0)
