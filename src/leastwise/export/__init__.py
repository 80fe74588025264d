"""A fit's prediction as an expression that other programs can compute."""

from leastwise.export.frames import to_polars
from leastwise.export.sql import to_sql

__all__ = ["to_polars", "to_sql"]
