"""The correction for a logarithm after `update` and `merge`, against a fit to all the rows."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


@pytest.mark.parametrize("weight", [1.0, 0.01])
@pytest.mark.parametrize("response", ["log(y)", "log10(y)"])
def test_lots_that_differ_in_level_spread_and_weight(response, weight):
    rng, lots = np.random.default_rng(0), []
    for level, sd, w, names in (0, 0.3, 1.0, "bc"), (1.6, 0.8, weight, "abc"):
        (x, noise), g = rng.normal(size=(2, 2000)), rng.choice(list(names), 2000)
        lots.append(pl.DataFrame({"x": x, "g": g, "y": np.exp(level + x + sd * noise), "w": w}))
    first, second, whole = (
        lw.fit(f"{response} ~ scale(x) + g", rows, weights="w", original_scale=True)
        for rows in (*lots, pl.concat(lots))
    )
    for pooled in first.update(lots[1]), lw.merge([first, second]):
        assert pooled.predict(lots[0]) == pytest.approx(whole.predict(lots[0]), rel=0.02)
