from functools import partial

import numpy as np
import polars as pl
import pytest

from leastwise.formula import FormulaDesign, parse
from leastwise.formula.counting import levels_in
from leastwise.formula.training import train
from leastwise.running.stream import InMemory, Stream
from leastwise.sources.table import Chunk, ColumnType, Kind


class Bench:
    """Takes a frame through the stages by hand, with no source in between."""

    @staticmethod
    def chunk(data):
        frame = pl.DataFrame(data).with_columns(pl.selectors.numeric().cast(pl.Float64))
        return Chunk(frame, "data.csv", 0, 0)

    def stream(self, data, batch=None):
        frame = self.chunk(data).frame
        batch = batch or max(len(frame), 1)
        starts = range(0, len(frame) + batch, batch)  # the last chunk is empty
        return Stream(
            [InMemory(Chunk(frame[at : at + batch], "data.csv", at, at)) for at in starts]
        )

    def plan(self, formula, data, **kinds):
        frame = self.chunk(data).frame
        known = {pl.Float64: Kind.NUMBER, pl.Boolean: Kind.BOOLEAN, pl.List: Kind.SPARSE}
        found = {name: known.get(t.base_type(), Kind.TEXT) for name, t in frame.schema.items()}
        types = {name: ColumnType(kind) for name, kind in (found | kinds).items()}
        return FormulaDesign.plan(parse(formula).expand(frame.columns), types)

    def design(self, formula, data, batch=None, **kinds):
        chunks = self.stream(data, batch)
        design = train(self.plan(formula, data, **kinds), chunks)
        return design.with_levels(chunks.sum(partial(levels_in, design)))

    def columns(self, formula, data, batch=None, **kinds):
        design = self.design(formula, data, batch, **kinds)
        values = design.matrix(self.chunk(data)).to_numpy()
        return dict(zip(design.names, values.T.tolist(), strict=True))

    @staticmethod
    def table(rows, seed=0):
        rng = np.random.default_rng(seed)
        return pl.DataFrame(
            {
                "y": rng.normal(size=rows),
                "x": rng.uniform(1, 5, rows),
                "z": rng.normal(10, 3, rows),
                "m n": rng.uniform(1, 2, rows),
                "k": rng.choice([2, 10, 33], rows),
                "a": rng.choice(["p", "q"], rows),
                "b": rng.choice(["w", "U", "v"], rows),
                "c": rng.choice(["é", "z z"], rows),
                "t": rng.random(rows) < 0.5,
            }
        )


@pytest.fixture(scope="session")
def bench():
    return Bench()
