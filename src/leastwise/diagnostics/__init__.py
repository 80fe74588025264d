"""Whether a fit deserves trust: measures of each row, tests, and findings in plain words."""

from leastwise.diagnostics.examination import Examination, Quantiles, examine
from leastwise.diagnostics.finding import Finding
from leastwise.diagnostics.inflation import vif
from leastwise.diagnostics.measures import diagnose
from leastwise.diagnostics.probabilities import Calibration, Roc

__all__ = [
    "Calibration",
    "Examination",
    "Finding",
    "Quantiles",
    "Roc",
    "diagnose",
    "examine",
    "vif",
]
