"""Least squares on windows of consecutive rows, each as accurate as if it were fitted alone."""

from __future__ import annotations

import numpy as np

from leastwise.arrays import Floats, Ints
from leastwise.compiled import calls
from leastwise.compiled.arguments import Rows
from leastwise.matrix import Batch
from leastwise.matrix.doubledouble import as_double
from leastwise.solvers.direct.squares import WANTED_ERROR
from leastwise.summaries import CrossProducts
from leastwise.summaries.cholesky import RANK_TOLERANCE
from leastwise.summaries.gram import rounding

_MOST_AMPLIFICATION = WANTED_ERROR / rounding(0)


def fit_windows(
    batch: Batch, starts: Ints, ends: Ints, intercept: bool, earlier: CrossProducts | None = None
) -> tuple[Floats, Floats]:
    """The estimates and their classical errors, as windows × terms. Window i has the rows from
    `starts[i]` to before `ends[i]`, and any that were summed `earlier`.

    With G the sums and c = [−b, 1], their relative error grows by Σ G⁻¹ⱼⱼ Gⱼⱼ in the variances and
    by Σ cⱼ² Gⱼⱼ / RSS in the residual squares. Where that leaves too few digits, the window is
    fitted again in double-double. A term that a window's rows do not settle is NaN.
    """
    origin = None if intercept else np.zeros(batch.x.width + 2)
    before = None
    if earlier is not None:
        earlier = earlier if origin is None else earlier.with_origin(origin)
        origin, sums = earlier.origin, as_double(earlier.sums)
        before = np.array([sums.high, sums.low]), earlier.rows
    rows = Rows(batch.x.to_numpy(), batch.y, batch.weights)

    def fit(chosen: Ints | slice, precise: bool) -> tuple[Floats, Floats, Floats]:
        bounds = starts[chosen], ends[chosen]
        return calls.window_fits(rows, *bounds, intercept, origin, before, RANK_TOLERANCE, precise)

    estimates, errors, amplification = fit(slice(None), precise=False)
    if len(again := np.flatnonzero(~(np.abs(amplification) < _MOST_AMPLIFICATION))):
        estimates[again], errors[again], _ = fit(again, precise=True)
    return estimates, errors
