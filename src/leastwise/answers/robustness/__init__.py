"""How far one coefficient depends on the choices that were made, and on a few rows or clusters."""

from leastwise.answers.robustness.inquiry import examine_coefficient
from leastwise.answers.robustness.record import Sensitivity

__all__ = ["Sensitivity", "examine_coefficient"]
