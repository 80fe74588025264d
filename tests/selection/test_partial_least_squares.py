import numpy as np
import polars as pl
import pytest
from sklearn.cross_decomposition import PLSRegression

import leastwise as lw


def correlated(rows, columns):
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))) * np.arange(1, columns + 1)
    y = x[:, :3].sum(axis=1) + rng.normal(size=rows)
    return x, y, pl.DataFrame(x).with_columns(y=y)


@pytest.mark.parametrize(("rows", "columns", "size"), [(60, 6, 1), (60, 6, 3), (15, 40, 4)])
@pytest.mark.parametrize("standardize", [True, False])
def test_agrees_with_scikit_learn(rows, columns, size, standardize, tmp_path):
    x, y, data = correlated(rows, columns)
    lw.select("y ~ .", data, method="pls", size=size, standardize=standardize).save(tmp_path / "m")
    model, peer = lw.load(tmp_path / "m"), PLSRegression(size, scale=standardize).fit(x, y)
    assert model.coef[1:] == pytest.approx(peer.coef_[0], rel=1e-9)
    assert model.predict(data) == pytest.approx(peer.predict(x), rel=1e-9)
    assert "Partial least squares" in model.summary()


def test_each_fold_finds_its_own_components():
    x, y, data = correlated(60, 5)
    folds = np.arange(60) % 3
    model = lw.select("y ~ .", data.with_columns(fold=folds), method="pls", fold_column="fold")
    for size in range(1, 6):
        squares = 0.0
        for is_held in (folds == fold for fold in range(3)):
            peer = PLSRegression(size).fit(x[~is_held], y[~is_held])
            squares += np.sum((peer.predict(x[is_held]) - y[is_held]) ** 2)
        assert model.path["score"][size] == pytest.approx(squares / 60)


def test_all_components_are_least_squares():
    data = correlated(80, 30)[2].with_columns(w=pl.int_range(1, 81))
    model = lw.select("y ~ .", data, method="pls", size=30, weights="w")
    assert model.coef == pytest.approx(lw.fit("y ~ .", data, weights="w").coef, rel=1e-9)


def test_one_component_fits_orthogonal_columns():
    data = {"a": [1, 1, -1, -1] * 5, "b": [1, -1, 1, -1] * 5, "y": np.arange(20.0) % 7}
    for size in 1, 2:
        model = lw.select("y ~ a + b", data, method="pls", size=size)
        assert model.coef == pytest.approx(lw.fit("y ~ a + b", data).coef)


def test_refusals():
    data = correlated(30, 3)[2]
    with pytest.raises(lw.UsageError, match="the response chose it"):
        lw.select("y ~ .", data, method="pls", criterion="aic")
    with pytest.raises(lw.UsageError, match="no more than 3 components"):
        lw.select("y ~ .", data, method="pls", size=4)
    with pytest.raises(lw.UsageError, match="least squares on numbers"):
        lw.select("y ~ .", data, method="pls", loss="huber")
