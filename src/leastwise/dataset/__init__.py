"""Data and a design together, as a stream of batches that can be read again and again."""

from leastwise.dataset.arrays import ArrayDesign, open_arrays
from leastwise.dataset.dataset import AnyDesign, Dataset

__all__ = ["AnyDesign", "ArrayDesign", "Dataset", "open_arrays"]
