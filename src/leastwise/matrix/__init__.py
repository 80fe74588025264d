"""Rows as numbers: a matrix of dense and sparse columns, and a batch of them with its response."""

from leastwise.matrix.batch import Batch
from leastwise.matrix.matrix import Matrix

__all__ = ["Batch", "Matrix"]
