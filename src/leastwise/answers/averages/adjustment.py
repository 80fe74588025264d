"""Which levels are compared, and p-values and intervals that allow for their number."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leastwise.answers.delta import delta_method
from leastwise.arrays import Floats
from leastwise.errors import UsageError, listed, option, quoted
from leastwise.inference.distributions import critical_value
from leastwise.results import Fit

_MOST_LEVELS = 200  # of all pairs, or under Dunnett's rule
METHODS = {
    "holm": "by Holm's and Bonferroni's rules",
    "tukey": "by Tukey's rule",
    "dunnett": "by Dunnett's rule",
    "none": "",
}


@dataclass(frozen=True)
class Family:
    """The differences between some pairs of levels."""

    method: str
    pairs: list[tuple[int, int]]  # the places of each one's first level, and of its later

    @classmethod
    def of(cls, name: str, levels: Sequence[str], method: str, control: str | None) -> Family:
        if not isinstance(method, str) or method not in METHODS:
            raise UsageError(
                f"there is no way to adjust called {quoted(method)}.\n"
                f"Choose from {listed(METHODS, joiner='or')}."
            )
        if method == "tukey" and control is not None:
            raise UsageError(
                "Tukey's rule is for all pairs, and a control asks for only some.\n"
                f"Leave out the control, or pass {option('adjust', 'dunnett')}."
            )
        if len(levels) > _MOST_LEVELS and (control is None or method == "dunnett"):
            raise UsageError(
                f"{quoted(name)} has {len(levels):,} levels, which make too many pairs.\n"
                f"Name those to compare with {option('at')}."
            )
        if control is None and method != "dunnett":
            return cls(method, list(itertools.combinations(range(len(levels)), 2)))
        first = 0 if control is None else levels.index(control)
        return cls(method, [(first, later) for later in range(len(levels)) if later != first])

    @property
    def is_adjusted(self) -> bool:
        return self.method != "none" and len(self.pairs) > 1

    def table(
        self, fit: Fit, estimates: Floats, jacobian: Floats, level: float
    ) -> dict[str, Floats]:
        """As `delta_method`, for rows that go through the pairs once or more."""
        table = delta_method(fit, estimates, jacobian, level)
        if not self.is_adjusted:
            return table
        p_values, margins = table["p_value"].copy(), np.zeros(len(estimates))
        df = table.get("df", np.full(len(estimates), fit.df))
        for rows in np.arange(len(estimates)).reshape(-1, len(self.pairs)):
            is_tested = np.isfinite(p_values[rows]) & (table["std_error"][rows] > 0)
            if not len(at := rows[is_tested]):
                continue
            if self.method == "holm":
                p_values[at] = _holm(p_values[at])
                margins[at] = critical_value(df[at], 1 - (1 - level) / len(self.pairs))
                continue
            from leastwise.inference.simultaneous import LargestStatistic

            if self.method == "tukey":
                law = LargestStatistic.of_all_pairs(len(np.unique(np.array(self.pairs)[is_tested])))
            else:
                assert fit.covariance is not None
                law = LargestStatistic.of_correlated(jacobian[at] @ fit.covariance.factor)
            p_values[at] = law.tails(table["statistic"][at], df[at])
            margins[at] = law.critical_values(df[at], level)
        margins *= table["std_error"]
        return table | {
            "p_value": p_values,
            "conf_low": estimates - margins,
            "conf_high": estimates + margins,
            "p_unadjusted": table["p_value"],
        }


def _holm(p_values: Floats) -> Floats:
    """The k-th least of m is multiplied by m − k + 1, and the order is kept."""
    order = np.argsort(p_values)
    scaled = p_values[order] * np.arange(len(p_values), 0, -1)
    return np.minimum(np.maximum.accumulate(scaled), 1.0)[np.argsort(order)]
