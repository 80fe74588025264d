"""Linear models from a formula and a file of any size."""

from leastwise.errors import DataError, LeastwiseError, LeastwiseWarning, UsageError

__all__ = ["DataError", "LeastwiseError", "LeastwiseWarning", "UsageError"]
