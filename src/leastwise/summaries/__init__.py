"""Sums over rows that merge: the summary of two batches is the sum of their summaries."""

from leastwise.summaries.cholesky import Cholesky, factorise
from leastwise.summaries.crossproducts import CrossProducts

__all__ = ["Cholesky", "CrossProducts", "factorise"]
