"""What a frame knows and an array does not: the names of its columns and the labels of its rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import polars as pl

from leastwise.dataset.dataset import Given
from leastwise.errors import Caveat, UsageError
from leastwise.formula import Design
from leastwise.formula.column_names import places_by_name
from leastwise.sources.readers.frames import is_a


def column_names(x: Any) -> list[str] | None:
    """Of a pandas, Polars or Arrow table. The type is asked, lest a label pass for an attribute."""
    if isinstance(x, Mapping | pl.LazyFrame):
        raise UsageError(
            f"X must be an array or a frame in memory, not a {type(x).__name__}.\n"
            f"Pass {'pd.DataFrame(X)' if isinstance(x, Mapping) else 'X.collect()'}."
        )
    for attribute in ("column_names", "columns"):
        if hasattr(type(x), attribute):
            return [str(name) for name in getattr(x, attribute)]
    return None


def in_fitted_order(design: Design, x: Any) -> Any:
    """The columns of a frame that the fit had, found by name. An array stays as it is."""
    fitted = design.column_names
    if fitted and fitted[1:] and _is_pandas(x) and x.ndim == 1 and x.index.dtype.kind == "O":
        x = x.to_frame().T  # one row, labelled by its columns
    places = places_by_name(fitted, column_names(x))
    if places is None:
        return x
    if hasattr(type(x), "column_names"):
        return x.select(places)
    return getattr(x, "iloc", x)[:, places]


def index_warnings(given: Given) -> list[Caveat]:
    """Rows pair by position, which is right after `reset_index` and wrong after `sort_values`."""
    parts = {"X": given.data, "y": given.y, **given.roles}
    indexes = {name: part.index for name, part in parts.items() if _is_pandas(part)}
    first, found = next(iter(indexes), ""), []
    for name, index in indexes.items():
        if not index.equals(indexes[first]):
            cure = f"If that is right, pass {name}.to_numpy()"
            if index.is_unique and indexes[first].isin(index).all():
                cure += f"; to pair them by label, pass {name}.loc[{first}.index]"
            else:
                cure += "; if not, take both from one frame"
            found.append(
                Caveat(
                    "indexes_differ",
                    f"the indexes of {first} and {name} differ, and their rows were paired by "
                    f"position.",
                    f"{cure}.",
                )
            )
    return found


def _is_pandas(value: object) -> bool:
    return is_a(value, "pandas", "Series", "DataFrame")
