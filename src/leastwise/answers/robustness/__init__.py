"""How far one coefficient depends on the choices that were made, and on a few rows or clusters."""

from leastwise.answers.robustness.inquiry import examined
from leastwise.answers.robustness.record import Sensitivity

__all__ = ["Sensitivity", "examined"]
