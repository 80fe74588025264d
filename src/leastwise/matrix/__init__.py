"""Rows as numbers: a matrix made of blocks of columns, and a batch of them with its response."""

from leastwise.matrix.batch import Batch, Roles, join_batches
from leastwise.matrix.matrix import Matrix

__all__ = ["Batch", "Matrix", "Roles", "join_batches"]
