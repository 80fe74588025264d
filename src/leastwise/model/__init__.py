"""The result of a fit: what it holds, how it predicts, and its file."""

from leastwise.model.fit import Fit, Settings
from leastwise.model.model import Model, load

__all__ = ["Fit", "Model", "Settings", "load"]
