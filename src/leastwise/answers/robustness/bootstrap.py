"""The restricted wild cluster bootstrap of one coefficient, from sums by cluster."""

from __future__ import annotations

import numpy as np

from leastwise import tuning
from leastwise.answers.robustness.record import Bootstrap
from leastwise.arrays import Floats

_DRAWS = 9_999
_WEBB = np.sqrt([0.5, 1.0, 1.5])  # with both signs; two signs alone give too few distinct draws
_FEWEST_FOR_SIGNS = 12


def wild_bootstrap(
    value: float, direction: Floats, scores: Floats, moments: Floats, seed: int
) -> Bootstrap:
    """Cameron, Gelbach and Miller (2008), with no refits. For whitened columns z, `scores` has
    Σ w z e for each cluster and `moments` Σ w z (z·f), where f is the coefficient's `direction`.

    If the coefficient were r, cluster g has the score Sg = scores + (b − r) moments / ‖f‖². A
    draw of multipliers v moves the fit by c = Σ vg Sg, so t = f·c / √(Σ (vg f·Sg − momentsg · c)²).
    """
    clusters, rng = len(scores), np.random.default_rng(seed)
    choices = np.r_[_WEBB, -_WEBB] if clusters < _FEWEST_FOR_SIGNS else np.array([1.0, -1.0])
    parts = np.array([scores, moments / (direction @ direction)])  # Sg is linear in b − r
    own, moves, squares = parts @ direction, np.empty((2, _DRAWS)), np.empty((2, 2, _DRAWS))
    for run in tuning.runs(_DRAWS, tuning.block_rows(clusters, 16)):
        draws = rng.choice(choices, (len(range(_DRAWS)[run]), clusters))
        left = draws * own[:, None] - draws @ parts @ moments.T
        moves[:, run], squares[..., run] = own @ draws.T, np.einsum("idg,jdg->ijd", left, left)
    error = float(np.linalg.norm(own[0]))

    def p_value(gap: float) -> float:
        mix = np.array([1.0, gap])
        variances = np.einsum("i,ijd,j->d", mix, squares, mix)
        # A draw of equal multipliers gives the data's own t again, which must count as a tie.
        is_beyond = (mix @ moves * error) ** 2 >= gap**2 * variances * (1 - 1e-9)
        return (1 + int(is_beyond.sum())) / (1 + _DRAWS)

    def end(sign: float) -> float | None:
        """The furthest value that is not rejected, by bisection; None if there is no such end."""
        near, far = 0.0, sign * error
        for _ in range(20):
            if p_value(far) < 0.05:
                for _ in range(30):
                    middle = (near + far) / 2
                    near, far = (near, middle) if p_value(middle) < 0.05 else (middle, far)
                return value - near
            near, far = far, 2 * far
        return None

    return Bootstrap(p_value(value), end(1.0), end(-1.0), _DRAWS)
