"""What must not change a fit."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_same_fit, table
from scipy import sparse
from threadpoolctl import threadpool_limits

import leastwise as lw

FORMULA = "y ~ poly(x, 2) + log(z) * g + h"


@pytest.fixture
def blas_threads():
    """Not held to one, as they are for other tests."""


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(1, 70), st.sampled_from([1, 2, 4]))
def test_batch_size_threads_and_row_order(seed, batch_rows, threads):
    frame = table(60, seed)
    with threadpool_limits(threads):
        shuffled = frame.sample(frac=1, random_state=seed)
        model = lw.fit(FORMULA, shuffled, weights="w", batch_rows=batch_rows)
    assert_same_fit(model, lw.fit(FORMULA, frame, weights="w"), rtol=1e-11)


def test_batch_size_where_sums_are_in_float64():
    frame = table(20_000).sort_values("g", ascending=False)  # the baseline comes last
    assert_same_fit(lw.fit(FORMULA, frame, batch_rows=999), lw.fit(FORMULA, frame))


def test_narrow_types_and_a_repeated_index_and_the_frame_is_untouched():
    frame = table().assign(
        x=lambda f: f.x.astype("float32"), z=lambda f: (f.z * 4e4).astype("int32")
    )
    frame.index = [0] * len(frame)
    before, wide = frame.copy(), frame.astype({"x": float, "z": float}).reset_index(drop=True)
    model = lw.fit("y ~ x + I(z^3) + g", frame)
    assert_same_fit(model, lw.fit("y ~ x + I(z^3) + g", wide), rtol=1e-14)
    np.testing.assert_array_equal(model.predict(frame[frame.columns[::-1]]), model.predict(wide))
    pd.testing.assert_frame_equal(frame, before)


def test_months_have_a_twelfth_of_the_weight_of_years():
    years = table()
    months = years.assign(x=12 * years.x)
    by_year, by_month = lw.fit("y ~ x + g", years), lw.fit("y ~ x + g", months)
    assert by_month.coef[1] == pytest.approx(by_year.coef[1] / 12, rel=1e-13)
    np.testing.assert_allclose(by_month.predict(months), by_year.predict(years), rtol=1e-13)


def test_a_stream_serves_a_fit_of_several_passes():
    frame = table()
    pieces = (pl.from_pandas(frame[start : start + 30]) for start in range(0, 200, 30))
    assert_same_fit(lw.fit(FORMULA, pieces, cov="hc3"), lw.fit(FORMULA, frame, cov="hc3"))


@pytest.mark.parametrize(
    "layout",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        np.float32,
        np.int32,
        pd.DataFrame,
        np.ndarray.tolist,
        sparse.csc_matrix,
    ],
)
def test_the_layout_of_an_array(layout):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-99, 99, (9000, 3)).astype(float), rng.normal(size=9000)
    model = lw.fit_arrays(layout(x), y)
    expected = np.linalg.lstsq(np.column_stack([np.ones(9000), x]), y)[0]
    np.testing.assert_allclose(model.coef, expected, rtol=1e-9)
    assert model.terms == ["Intercept", "x0", "x1", "x2"]


def test_a_long_array_is_not_copied():
    rng = np.random.default_rng(1)
    x = rng.normal(5, 1, size=(1_200_000, 8))
    y = x @ np.arange(8) + rng.normal(size=len(x))
    lw.fit_arrays(x, y)  # loads the kernel
    tracemalloc.start()
    model = lw.fit_arrays(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 8
    expected = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0]
    np.testing.assert_allclose(model.coef[1:], expected, rtol=1e-9, atol=1e-12)


def test_gaps_and_weightless_rows_count_for_nothing():
    frame = table()
    gappy = frame.copy()
    gappy.loc[:4, "x"], gappy.loc[5:7, "w"], gappy.loc[8:9, "w"] = np.nan, np.nan, 0
    expected = lw.fit("y ~ x + z", frame[10:], weights="w")
    for model in (
        lw.fit("y ~ x + z", gappy, weights="w"),
        lw.fit_arrays(gappy[["x", "z"]], gappy.y, weights=gappy.w, batch_rows=7),
    ):
        assert (model.n_obs, model.n_dropped) == (190, 8)
        np.testing.assert_allclose(
            [model.coef, model.std_error], [expected.coef, expected.std_error]
        )


def test_a_wide_category_takes_the_surveyed_route_to_the_same_answer():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"k": np.repeat(np.arange(1600), 4), "x": rng.normal(size=6400)})
    frame["y"] = frame.x + rng.normal(size=6400)
    within = frame - frame.groupby("k").transform("mean")
    model = lw.fit("y ~ x + C(k)", frame, batch_rows=3000)
    assert model.solver == "direct"
    assert model.coef[1] == pytest.approx((within.x @ within.y) / (within.x @ within.x))
