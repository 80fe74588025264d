"""`update(..., forget=)`."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def lot(seed, count=41):
    rng = np.random.default_rng(seed)
    x, g, w = rng.normal(seed, 1, count), rng.choice(list("abc"), count), rng.uniform(1, 2, count)
    return pl.DataFrame({"x": x, "g": g, "w": w, "y": 9 + (1 + seed) * x + rng.normal(size=count)})


def test_it_is_weighted_least_squares_whose_n_is_the_sum_of_the_factors(tmp_path):
    lots = [lot(seed) for seed in range(4)]
    model = lw.fit("y ~ x + g", lots[0], weights="w")
    for later in lots[1:]:
        model.update(later, forget=0.7).save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
    rows, factors = pl.concat(lots), np.repeat(0.7 ** np.arange(3, -1, -1), 41)
    x = np.column_stack([np.ones(164), rows["x"], rows["g"] == "b", rows["g"] == "c"])
    weights, y, n = factors * rows["w"].to_numpy(), rows["y"].to_numpy(), factors.sum()
    inverse = np.linalg.inv(x.T * weights @ x)
    coef = inverse @ (x.T * weights) @ y
    variance = weights @ (y - x @ coef) ** 2 / (n - 4)
    assert model.coef == pytest.approx(coef, rel=1e-10)
    assert model.covariance == pytest.approx(variance * inverse, rel=1e-10)
    assert model.to_dict()["covariance"]["df"] == pytest.approx(n - 4)
    assert model.n_obs == round(n) == 104
    assert "104 rows in effect" in model.summary()
    assert model.contributions(rows)["base"][0] == pytest.approx(np.average(y, weights=weights))


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}])
def test_it_undoes_a_frequency(options):
    old, new = lot(0).with_columns(n=4), lot(1).with_columns(n=1)
    options = {"weights": "w", "frequency": "n", **options}
    found = lw.fit("y ~ x + g", old, **options).update(new, forget=0.25)
    expected = lw.fit("y ~ x + g", pl.concat([old, new]).with_columns(n=1), **options)
    for name in "coef", "std_error", "r_squared", "sigma", "aic", "f_statistic", "n_obs":
        assert getattr(found, name) == pytest.approx(getattr(expected, name), nan_ok=True)


def test_single_rows_lose_nothing_to_rounding():
    rows = lot(0, 40)
    model = lw.fit("y ~ x", rows[:20])
    for row in range(20, 40):
        model = model.update(rows[row], forget=0.98)
    n = 20 * 0.98**20 + (1 - 0.98**20) / 0.02
    assert model.to_dict()["covariance"]["df"] == pytest.approx(n - 2)


def test_refusals():
    model = lw.fit("y ~ x", lot(0))
    for factor in 0, -1, 1.5, float("nan"), "0.9", True:
        with pytest.raises(lw.UsageError, match="above 0 and up to 1"):
            model.update(lot(1), forget=factor)
    with pytest.raises(lw.UsageError, match="SGD keeps no sums"):
        lw.fit("y ~ x", lot(0), solver="sgd").update(lot(1), forget=0.9)
