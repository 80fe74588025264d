import numpy as np
import pytest
from oracles import table

import leastwise as lw


def fit_warned(formula, data, match):
    with pytest.warns(lw.LeastwiseWarning) as caught:
        model = lw.fit(formula, data)
    assert [str(one.message) for one in caught] == model.warnings
    assert any(match in warning for warning in model.warnings), model.warnings
    return model


@pytest.mark.parametrize("rows", [50, 30_000])
def test_a_difference_of_two_timestamps_is_dropped_and_explained(rows):
    frame = table(rows).assign(start=lambda f: 1.7e9 + 1000 * f.x, duration=lambda f: 60 * f.z)
    frame["end"] = frame.start + frame.duration
    message = "dropped 'duration': it equals end - start, so"
    model = fit_warned("y ~ start + end + duration", frame, message)
    assert np.isnan([model.coef[3], model.std_error[3]]).all()
    assert model.to_dict()["coef"]["duration"] is None
    np.testing.assert_allclose(model.coef[:3], lw.fit("y ~ start + end", frame).coef)


def test_in_float64_a_repeat_is_confirmed_and_a_near_repeat_is_kept():
    frame = table(30_000).assign(both=lambda f: f.x + f.z)
    assert fit_warned("y ~ x + z + both", frame, "it equals x + z").digits < 15
    frame["both"] += 1e-9 * frame.w
    assert lw.fit("y ~ x + z + both", frame).digits >= 10


def test_a_change_of_unit_is_spelled_out():
    frame = table().assign(f=lambda f: 32 + 1.8 * f.x)
    fit_warned("y ~ x + z + f", frame, "it equals 32 + 1.8 * x,")


def test_a_constant_repeats_the_intercept():
    fit_warned("y ~ x + one", table().assign(one=0.1), "'one': it is the same in every row")


def test_an_empty_cell_is_named_and_so_are_predictions_that_need_it():
    frame = table()
    model = fit_warned("y ~ g * h", frame[(frame.g != "c") | (frame.h != "v")], "'g[T.c]:h[T.v]'")
    model.predict({"g": ["c", "b"], "h": ["u", "v"]})
    with pytest.warns(lw.LeastwiseWarning, match="do not settle the prediction for 1 row"):
        model.predict({"g": ["c", "c"], "h": ["u", "v"]})


def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    data = {f"x{j}": rng.normal(size=20) for j in range(90)} | {"y": rng.normal(size=20)}
    model = fit_warned("y ~ .", data, "alpha")
    assert np.isnan(model.coef).tolist() == [False] * 20 + [True] * 71
    np.testing.assert_allclose(model.predict(data), data["y"], atol=1e-10)
    assert model.sigma is None


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_wide_fits_with_and_without_a_repeated_column(intercept, noise, repeats):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 1, (600, 150))
    y = x[:, :90] @ rng.normal(size=90) + noise * rng.normal(size=600)
    if repeats:
        x[:, 100] = 0.1 * x[:, 3] - x[:, 70]
    model = lw.fit_arrays(x, y, intercept=intercept)
    z = np.c_[np.ones((600, int(intercept))), np.delete(x, [100] * repeats, axis=1)]
    expected, [squares], *_ = np.linalg.lstsq(z, y)
    is_kept = np.isfinite(model.coef)
    assert np.flatnonzero(~is_kept).tolist() == [100 + intercept] * repeats
    np.testing.assert_allclose(model.coef[is_kept], expected, atol=1e-11)
    variances = squares / (600 - z.shape[1]) * np.linalg.inv(z.T @ z).diagonal()
    np.testing.assert_allclose(model.std_error[is_kept], np.sqrt(variances), atol=1e-11)
