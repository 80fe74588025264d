"""A row with no exposure is expected to have no events."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")

RNG = np.random.default_rng(0)
DATA = pl.DataFrame({"x": RNG.normal(size=80), "t": RNG.uniform(1, 3, 80), "g": [*"ab"] * 40})
DATA = DATA.with_columns(y=1 + RNG.poisson(4 * DATA["t"].to_numpy()))
NEW = DATA.head(3).with_columns(t=pl.Series([1.0, 0.0, 2.0]))


@pytest.mark.parametrize(
    ("tail", "options"),
    [
        ("", {"loss": "poisson"}),
        ("", {"loss": "gamma"}),
        ("", {"loss": "poisson", "by": "g"}),
        ("| g", {"loss": "poisson"}),
    ],
)
def test_the_prediction_is_zero(tail, options):
    model = lw.fit(f"y ~ x + offset(log(t)) {tail}", DATA, **options)
    expected = model.predict(NEW.with_columns(t=1.0)) * NEW["t"].to_numpy()
    assert_allclose(model.predict(NEW), expected)
    if "by" not in options:
        assert_allclose(NEW.select(model.to_polars()).to_series(), expected)
    with pytest.raises(lw.DataError, match="no finite value at row 2"):
        model.predict(NEW.with_columns(t=pl.Series([0.0, -1.0, 2.0])))


def test_its_interval_is_zero_too():
    model = lw.fit("y ~ x + offset(log(t))", DATA, loss="poisson")
    assert model.predict_interval(NEW, kind="confidence").row(1) == (0, 0, 0)


def test_a_straight_line_has_no_such_limit():
    with pytest.raises(lw.DataError, match="no finite value at row 2"):
        lw.fit("y ~ x + offset(log(t))", DATA).predict(NEW)
