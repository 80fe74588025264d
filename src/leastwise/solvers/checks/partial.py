"""What a partial likelihood cannot settle: columns that never differ among the rows that it
compares, and directions along which it rises without end."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np

from leastwise.arrays import Floats, Ints, Mask
from leastwise.errors import Caveat, DataError, listed
from leastwise.losses.base import SEPARATION_CURE
from leastwise.losses.partial import PartialLikelihood
from leastwise.matrix.inverses import inverse_root
from leastwise.objective import LinearObjective, Point
from leastwise.solvers.checks.separation import Separation

# Of the information in a column, as a share of what it would have with nothing to compete with.
ROUNDING = 1e-11
# Of the information where a solver ended, as a share of that at 0. Where it stopped short because
# the scores were about to overflow, it has not fallen so far.
_VANISHED, _VANISHING = 1e-8, 1e-3
_HUGE_SCORE, _OVERFLOWING_SCORE = 100.0, 700.0


def uninformative_columns(
    objective: LinearObjective, names: Sequence[str]
) -> tuple[Ints, list[Caveat]]:
    """Those of which the strata and the columns before them leave nothing, and warnings."""
    loss, survey, zero = objective.loss, objective.survey, np.zeros(objective.size)
    assert isinstance(loss, PartialLikelihood)
    least = ROUNDING * objective.hessian_diagonal(zero)
    # A sample of full rank speaks for all.
    for rows in [objective] if survey.is_whole else [objective.on(survey.sample), objective]:
        point = rows.at(zero, hessian=True)
        information = np.asarray(point.hessian)
        if not (is_dropped := _lacks_pivot(information, least)).any():
            break
    if not point.value > 0 and not survey.is_whole:
        point = objective.at(zero)
    if not point.value > 0:
        raise nothing_to_fit(loss)
    columns = objective.coordinates.columns[is_dropped]
    is_constant = information.diagonal() <= least
    dropped = [names[j] for j in columns.tolist()]
    return columns, dropped_warnings(loss, dropped, is_constant[is_dropped])


def nothing_to_fit(loss: PartialLikelihood) -> DataError:
    return DataError(
        f"no row differs in its outcome from {loss.compared_rows}, so there is nothing to fit."
        "\nCheck the response, and the columns in strata()."
    )


def dropped_warnings(
    loss: PartialLikelihood, names: Sequence[str], is_constant: Mask
) -> list[Caveat]:
    warnings = []
    for is_meant, kind, what in (
        (is_constant, "absorbed_columns", "nothing"),
        (~is_constant, "redundant_column", "nothing that earlier terms do not"),
    ):
        if is_meant.any():
            warnings.append(
                Caveat(
                    kind,
                    f"dropped {listed(compress(names, is_meant))}: in comparing "
                    f"a row with {loss.compared_rows}, such a term tells {what}.",
                    "A term can be estimated only where it varies within strata.",
                )
            )
    return warnings


def _lacks_pivot(information: Floats, least: Floats) -> Mask:
    """Cholesky's elimination, in order, past any column whose pivot is below its `least`."""
    lower = np.zeros_like(information)
    for j in range(len(lower)):
        column = information[j:, j] - lower[j:, :j] @ lower[j, :j]
        if column[0] > least[j]:
            lower[j:, j] = column / np.sqrt(column[0])
    is_lacking: Mask = lower.diagonal() == 0
    return is_lacking


def monotone_likelihood(
    objective: LinearObjective, end: Point, names: Sequence[str]
) -> Separation | None:
    """The likelihood is concave, and curves in every direction at 0. So it has no maximum if the
    search has run to where some direction has no curvature left."""
    loss, coordinates = objective.loss, objective.coordinates
    assert isinstance(loss, PartialLikelihood)
    root = inverse_root(objective.information(np.zeros(objective.size)))[0]
    shares, vectors = np.linalg.eigh(root.T @ np.nan_to_num(np.asarray(end.hessian)) @ root)
    spread = np.ptp(objective.survey.sample.scores(objective.coefficients(end.parameters)))
    is_free = shares < (_VANISHING if spread > _HUGE_SCORE else _VANISHED)
    # Only rounding can make it curve the wrong way.
    if (shares < -_VANISHING).any() or (spread > _OVERFLOWING_SCORE and not is_free.any()):
        every_slope = np.r_[False, np.ones(len(names), dtype=np.bool_)][None]
        return Separation(_scores_too_far_apart(), every_slope)
    if not is_free.any():
        return None
    directions = root @ vectors
    free = objective.in_data_units(directions[:, is_free].T)
    sizes = np.linalg.norm(free, axis=0) * np.r_[0.0, coordinates.scale]
    terms = sizes > 1e-3 * sizes.max()
    warning = Caveat(
        "separation",
        "monotone likelihood: the fit gets ever better as the coefficients of "
        f"{listed(names[j] for j in np.flatnonzero(terms[0, 1:]).tolist())} run to infinity, as "
        f"when {loss.monotone_example}. So no finite ones fit best, and the sizes shown for them "
        "are arbitrary.",
        SEPARATION_CURE,
    )
    return Separation(warning, terms, directions[:, ~is_free])


def _scores_too_far_apart() -> Caveat:
    return Caveat(
        "not_converged",
        "the fit stopped short: some rows' scores lie so far above others' that rounding swamps "
        "the sums over the rows that are compared. The coefficients cannot be trusted.",
        "Look for an outlier in the inputs, or a term that all but fixes the order of events. If "
        "an input mostly follows the time or the stratum, subtract that part of it.",
    )
