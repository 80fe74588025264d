"""The public result of a fit by groups."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from leastwise.api.model import Model
from leastwise.arrays import Data
from leastwise.dataset import Rows
from leastwise.errors import announce, nearest, quoted
from leastwise.results import Fit, file
from leastwise.results.contributions import contributions_of, reasons_of
from leastwise.results.group_prediction import GroupPredictions
from leastwise.results.groups import GroupFits, level_frame, public_levels


@dataclass(frozen=True, eq=False, repr=False)
class Groups(Mapping[Any, Model]):
    """A `Model` for each level of `by`. With several columns, a level is a tuple."""

    _grouped: GroupFits

    @property
    def by(self) -> list[str]:
        return self._grouped.columns

    @property
    def failed(self) -> dict[Any, str]:
        """The groups that could not be fitted, each with the reason."""
        return {self._levels[code]: why for code, why in self._grouped.failed.items()}

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self._grouped.warnings))

    def __len__(self) -> int:
        return len(self._grouped.codes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._codes)

    def __contains__(self, level: object) -> bool:
        return self._code(level) is not None

    def __getitem__(self, level: object) -> Model:
        if (code := self._code(level)) is None:
            known = nearest(str(level), map(str, list(self._codes)[:2000]))
            raise KeyError(
                f"there is no model for {quoted(level)}: {self.failed.get(level, known)}"
            )
        return Model(self._grouped.fit(code))

    if not TYPE_CHECKING:  # or a type checker would allow every name

        def __getattr__(self, name):
            return attribute_of_several(self, name)

    def _code(self, level: object) -> int | None:
        """A pandas category of numbers, or a date, is held as text."""
        return self._codes.get(level, self._codes.get(str(level)))

    def tidy(self, *, level: float = 0.95, exponentiate: bool = False) -> pl.DataFrame:
        """The coefficient tables of all groups, with the columns of `by` first."""
        table = self._grouped.table(level, exponentiate)
        codes, table = table["code"], table.drop("code")
        keys = level_frame(self._grouped.by, self._grouped.labels, table.columns)
        return keys[codes].hstack(table)

    def predict(self, data: Data, *, unseen: str = "auto") -> NDArray[Any]:
        """For each row, the prediction of its group's model; NaN or None where there is none."""
        predictions = GroupPredictions(self._grouped, data, unseen)
        parts = [values for _, values, _ in predictions]
        announce(predictions.warnings)
        if predictions.are_labels:
            return np.array([label for part in parts for label in part], dtype=object)
        return pl.concat(parts).to_numpy(writable=True)

    def contributions(self, data: Data, *, unseen: str = "auto") -> pl.DataFrame:
        """For each row, those of its group's model, centred on that group's training rows."""
        return self._explained(contributions_of, data, unseen)

    def reasons(self, data: Data, count: int = 3, *, unseen: str = "auto") -> pl.DataFrame:
        """For each row, those of its group's model."""
        return self._explained(partial(reasons_of, count), data, unseen)

    def _explained(
        self, explain: Callable[[Fit, Rows], pl.DataFrame], data: Data, unseen: str
    ) -> pl.DataFrame:
        predictions = GroupPredictions(self._grouped, data, unseen, explain=explain)
        frames = [frame for _, _, frame in predictions]
        announce(predictions.warnings)
        return pl.concat(frames, how="diagonal")

    def to_dict(self) -> dict[str, Any]:
        return self._grouped.to_dict()

    def summary(self, *, exponentiate: bool = False) -> str:
        """The coefficients of each group or, of many groups, how they vary."""
        from leastwise.report.groups import summary

        return summary(self._grouped, exponentiate=exponentiate)

    def __repr__(self) -> str:
        return self.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the models to one file, which `load` reads."""
        file.save(self._grouped, path)

    @cached_property
    def _levels(self) -> list[Any]:
        """By code."""
        levels = public_levels(self._grouped.by, self._grouped.labels)
        return levels if self.by[1:] else [level for [level] in levels]

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {self._levels[code]: code for code in self._grouped.codes}


def attribute_of_several(models: Mapping[Any, Model], name: str) -> object:
    """For one that only a single model has, an error that says so."""
    from leastwise.api import attributes

    is_a_models = hasattr(Model, name) or attributes.cure_for(name)
    if is_a_models and not name.startswith("_") and not hasattr(type(models), name):
        cure = "It holds several models: take one, as in models[key], or use tidy()."
        raise attributes.no_attribute(models, name, cure)
    return object.__getattribute__(models, name)
