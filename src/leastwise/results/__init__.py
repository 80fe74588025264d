"""The result of a fit: what it holds, how it predicts, and its file."""

from leastwise.results.fit import Fit
from leastwise.results.settings import Settings

__all__ = ["Fit", "Settings"]
