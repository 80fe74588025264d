"""Data and a design together, as a stream of batches that can be read again and again."""

from leastwise.dataset.arrays import open_arrays
from leastwise.dataset.dataset import Dataset, Given, Rows
from leastwise.dataset.reopening import Needs, reopen

__all__ = ["Dataset", "Given", "Needs", "Rows", "open_arrays", "reopen"]
