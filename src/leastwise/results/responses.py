"""The fits of several responses to the same terms, and their predictions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import polars as pl

from leastwise.arrays import Data, Floats
from leastwise.dataset import Given, Needs, Rows, reopen
from leastwise.dataset.tables import TableCoder
from leastwise.errors import Caveat, listed
from leastwise.formula import FormulaDesign
from leastwise.responses.matched import depends_on_set
from leastwise.results.fit import Fit
from leastwise.results.prediction import PredictedChunk
from leastwise.results.unreliable import UnreliableRows
from leastwise.running.stream import merge
from leastwise.sources import Chunk


@dataclass(frozen=True, eq=False)
class Multivariate:
    """Least squares of all the responses Y, on the rows that have every one.

    With T such that the residuals of Y T are orthonormal, it keeps the fit to Y T.
    """

    first: Fit  # of the first response to those rows: it has the terms, and (XᵀX)⁻¹
    coef: Floats  # [1, x] × responses
    unit: Floats  # 1ᵀ T, which is what a 1 in every response becomes


@dataclass(frozen=True, eq=False)
class ResponseFits:
    formula: str
    fits: Mapping[str, Fit]
    joint: Multivariate | str  # or why there is no joint test

    @property
    def warnings(self) -> list[Caveat]:
        return _merge_warnings({name: fit.warnings for name, fit in self.fits.items()})

    def table(self, level: float = 0.95, exponentiate: bool = False) -> pl.DataFrame:
        def of(name: str, fit: Fit) -> pl.DataFrame:
            table = fit.table(level, exponentiate)
            del table["standardized"]
            columns = {"term": list(fit.names(exponentiate)), **table}
            return pl.DataFrame(columns, nan_to_null=True).select(
                pl.lit(name).alias("response"), pl.all(), n_obs=pl.lit(fit.census.rows, pl.Int64)
            )

        return pl.concat([of(*one) for one in self.fits.items()], how="diagonal")

    def to_dict(self, exponentiate: bool = False) -> dict[str, Any]:
        fits = {name: fit.to_dict(exponentiate) for name, fit in self.fits.items()}
        warnings = list(map(str, self.warnings))
        return {"formula": self.formula, "responses": fits, "warnings": warnings}


def _merge_warnings(caveats: Mapping[str, Iterable[Caveat]]) -> list[Caveat]:
    """Each once, with the responses that it concerns, unless it concerns all."""
    names: dict[Caveat, list[str]] = {}
    for name, own in caveats.items():
        for caveat in dict.fromkeys(own):
            names.setdefault(caveat, []).append(name)
    return [
        caveat if len(some) == len(caveats) else caveat.prefixed(f"for {listed(some, most=5)}")
        for caveat, some in names.items()
    ]


@dataclass
class ResponsePredictions:
    """Iterate for each chunk with a column for each response; then `warnings` is complete."""

    fits: Mapping[str, Fit]
    data: Data
    unseen: str = "auto"
    keep: Sequence[str] = ()
    batch_rows: int | None = None
    warnings: list[Caveat] = field(default_factory=list)

    def __iter__(self) -> Iterator[tuple[Chunk, pl.DataFrame]]:
        first = next(iter(self.fits.values()))
        if first.response.predicts_within_sets:
            raise depends_on_set(
                "cannot be made for all responses at once", "Predict with each one's own model"
            )
        needs = Needs(None, with_response=False, unseen=self.unseen, keep=self.keep)
        data = reopen(first.design, Given(self.data), needs, first.loss, self.batch_rows)
        assert isinstance(data.coder, TableCoder)
        unreliable: dict[str, UnreliableRows] = {}
        for chunk, frame, more in data.pieces.map(partial(self._predict, data.coder)):
            unreliable = merge(unreliable, more)
            yield chunk, frame
        said = {name: one.warnings(self.fits[name]) for name, one in unreliable.items()}
        self.warnings += [*data.reading_warnings, *_merge_warnings(said)]

    def _predict(
        self, coder: TableCoder, chunk: Chunk
    ) -> tuple[Chunk, pl.DataFrame, dict[str, UnreliableRows]]:
        columns, unreliable = {}, {}
        for name, fit in self.fits.items():
            assert isinstance(fit.design, FormulaDesign)
            rows = Rows.of(replace(coder, design=fit.design, loss=fit.loss), chunk)
            values = PredictedChunk(fit, rows, fit.scores(rows.batch)).values()
            columns[name] = pl.Series(values.tolist() if fit.classes else values, nan_to_null=True)
            unreliable[name] = UnreliableRows.of(fit, rows)
        return chunk, pl.DataFrame(columns), unreliable
