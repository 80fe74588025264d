"""Which column of a later frame is which of the frame that `fit_arrays` was given."""

from __future__ import annotations

from collections import Counter

from leastwise.errors import Caveat, DataError, announce, choices, listed


def places_by_name(fitted: list[str] | None, given: list[str] | None) -> list[int] | None:
    """Where each fitted column is among those given; None if they are to go by position."""
    if fitted is None or given is None or fitted == given:
        return None
    if (_are_defaults(fitted) or _are_defaults(given)) and sorted(fitted) != sorted(given):
        return None
    if absent := set(fitted) - set(given):  # as in a formula, case and outer spaces give way
        spellings = {name.strip().casefold(): name for name in sorted(absent)}
        known = set(fitted)
        given = [it if it in known else spellings.get(it.strip().casefold(), it) for it in given]
        if given == fitted:
            return None
    places, counts = {name: j for j, name in enumerate(given)}, Counter(fitted + given)
    if lacking := [name for name in fitted if name not in places]:
        is_moved = any(places.get(name, j) != j for j, name in enumerate(fitted))
        if is_moved or len(given) != len(fitted):
            raise DataError(
                f"X lacks {listed(lacking)}: the model was fitted to {listed(fitted)}, and X has "
                f"{listed(given)}.\nGive X the columns of the fit, under the same names."
            )
        # The same columns under new names, or other columns: only the caller knows.
        taken = [new for old, new in zip(fitted, given, strict=True) if old != new]
        announce(
            [
                Caveat(
                    "columns_by_position",
                    f"X lacks {listed(lacking)}, so by position the model took {listed(taken)} "
                    "instead.",
                    "Name the columns as in the fit, or pass X.to_numpy() to go by position.",
                )
            ]
        )
        return None
    if repeated := [name for name in dict.fromkeys(fitted) if counts[name] > 2]:
        raise DataError(
            f"several columns are called {listed(repeated)}, so names cannot match X to the fit.\n"
            f"Give X the columns of the fit and no others, in this order: {choices(fitted, 'and')}."
        )
    return [places[name] for name in fitted]


def _are_defaults(names: list[str]) -> bool:
    """Whether they are what pandas or Polars calls the columns of a plain array."""
    return all(name in (str(j), f"column_{j}") for j, name in enumerate(names))
