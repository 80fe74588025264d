"""The public result of a fit to several responses."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from leastwise.answers.multivariate import about_untested, joint_test, manova
from leastwise.answers.wald import WaldTest
from leastwise.api.model import Model
from leastwise.arrays import Data
from leastwise.errors import announce, nearest, quoted
from leastwise.report import responses
from leastwise.results import file
from leastwise.results.responses import ResponseFits, ResponsePredictions


@dataclass(frozen=True, eq=False, repr=False)
class Responses(Mapping[str, Model]):
    """A `Model` for each response of c(y1, y2) ~ x."""

    _found: ResponseFits

    @property
    def formula(self) -> str:
        return self._found.formula

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self._found.warnings))

    def __len__(self) -> int:
        return len(self._found.fits)

    def __iter__(self) -> Iterator[str]:
        return iter(self._found.fits)

    def __getitem__(self, name: str) -> Model:
        if name not in self._found.fits:
            raise KeyError(f"there is no response {quoted(name)}. {nearest(str(name), self)}")
        return Model(self._found.fits[name])

    if not TYPE_CHECKING:  # or a type checker would allow every name

        def __getattr__(self, name):
            from leastwise.api.groups import attribute_of_several

            return attribute_of_several(self, name)

    def tidy(self, *, level: float = 0.95, exponentiate: bool = False) -> pl.DataFrame:
        """The coefficient tables of all, with the `response` first."""
        return self._found.table(level, exponentiate)

    def predict(self, data: Data, *, unseen: str = "auto") -> pl.DataFrame:
        """A column for each response."""
        predictions = ResponsePredictions(self._found.fits, data, unseen)
        frames = [frame for _, frame in predictions]
        announce(predictions.warnings)
        return pl.concat(frames, how="vertical_relaxed")

    def anova(self, *, type: int = 2) -> pl.DataFrame:
        """For each term, the test by Pillai's trace that it matters to no response. `type` is as
        for one model."""
        table = manova(self._found, type)
        announce(about_untested(table))
        return table

    def test(self, hypothesis: str | Sequence[str]) -> WaldTest:
        """That linear restrictions, written as for one model, hold for every response."""
        return joint_test(self._found, hypothesis)

    def to_dict(self) -> dict[str, Any]:
        return responses.to_dict(self._found)

    def summary(self, *, exponentiate: bool = False) -> str:
        """The coefficients of each response or, of many, how they vary; and the joint tests."""
        return responses.summary(self._found, exponentiate=exponentiate)

    def __repr__(self) -> str:
        return self.summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all the models to one file, which `load` reads."""
        file.save(self._found, path)
