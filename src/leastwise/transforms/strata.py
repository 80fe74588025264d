"""`strata`, a term that has no columns."""

from __future__ import annotations

from leastwise.transforms.base import Transform


class Strata(Transform):
    """Rows are compared only with others that have the same labels in these columns."""

    operands = ("group",)
    is_variadic = True
