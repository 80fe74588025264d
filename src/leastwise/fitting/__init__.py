"""From a dataset to a fit: choosing the route, and the public calls."""

from leastwise.fitting.api import fit, fit_arrays
from leastwise.fitting.pooling import merge

__all__ = ["fit", "fit_arrays", "merge"]
