"""The searches for findings, one subject to a file. Each asks for size as well as significance."""

from __future__ import annotations

import numpy as np

from leastwise.diagnostics.checks.case import Case
from leastwise.diagnostics.checks.collinearity import collinearity
from leastwise.diagnostics.checks.curvature import curvature
from leastwise.diagnostics.checks.groups import about_groups
from leastwise.diagnostics.checks.hazards import hazards
from leastwise.diagnostics.checks.influence import influential, outlying_rows
from leastwise.diagnostics.checks.odds import unequal_slopes
from leastwise.diagnostics.checks.order import order
from leastwise.diagnostics.checks.response import response
from leastwise.diagnostics.checks.spread import spread
from leastwise.diagnostics.checks.structure import few_rows, leak
from leastwise.diagnostics.finding import Finding

__all__ = ["Case", "findings"]


def findings(case: Case) -> list[Finding]:
    """The gravest first. One defect can mimic another, so later checks allow for curvature."""
    given_away = leak(case)
    found = [given_away, few_rows(case)]
    if given_away is None and case.has_residuals and case.missing_role:
        found.append(response(case))
    elif given_away is None and case.has_residuals:
        odd = outlying_rows(case)
        bends = curvature(case, case.totals.sample.positions[odd])
        of_groups = about_groups(case, bends)
        # Under a likelihood, slopes that differ pass for too much variance.
        is_explained = (
            "random_slope" in (one.kind for one in of_groups) and not case.fit.is_least_squares
        )
        found += [
            None if is_explained else response(case),
            influential(case, odd, bends),
            bends.finding if bends else None,
            unequal_slopes(case, bends),
            spread(case, bends),
        ]
        found += [*of_groups, *order(case, bends)]
    elif given_away is None and case.has_scale and not case.missing_role:
        bends = curvature(case, np.arange(0))
        found.append(bends.finding if bends else None)
    return [finding for finding in (*found, hazards(case), collinearity(case)) if finding]
