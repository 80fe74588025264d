import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import random_array
from sklearn.metrics import roc_auc_score

import leastwise as lw
from leastwise.dataset import Given
from leastwise.diagnostics import examine


@pytest.fixture(scope="module")
def large():
    rng, n = np.random.default_rng(0), 50_000
    x, g = rng.normal(size=n), rng.integers(30, size=n)
    y = x + np.convolve(rng.standard_t(6, n), [1, 0.5], "same")
    return pl.DataFrame({"x": x, "g": [f"g{one}" for one in g], "y": y, "c": y > 0})


def test_the_sample_is_bounded_and_keeps_the_extremes(large):
    model = lw.fit("y ~ x + g", large)
    found, every = examine(model._fit, Given(large)), model.diagnose(large)
    rows = found.sample["row"] - 1
    assert len(rows) <= 3000 and found.sample["is_typical"].sum() == 2500
    assert found.inputs.equals(large["x", "g"][rows])
    assert_allclose(found.sample.select(every.columns), every[rows], atol=1e-12)
    for name in ("studentized", "leverage", "cooks_distance"):
        assert set(every[name].abs().arg_sort()[-100:]) <= set(rows)
    quantiles = found.residual_quantiles
    expected = np.quantile(every["studentized"], quantiles.probabilities, method="hazen")
    assert_allclose(quantiles.values, expected, atol=0.01)
    assert_allclose(quantiles.values[:100], expected[:100])
    assert found.scores == pytest.approx({key: model.score(large)[key] for key in found.scores})


@pytest.mark.parametrize("response", ["y", "c"])
def test_batches_change_nothing(large, response):
    fit = lw.fit(f"{response} ~ x + g", large)._fit
    whole, cut = examine(fit, Given(large)), examine(fit, Given(large), batch_rows=1777)
    assert whole.findings == cut.findings and whole.findings[0].kind == "dependence"
    assert_allclose(whole.sample, cut.sample, atol=1e-10)
    assert_allclose(whole.residual_quantiles.values, cut.residual_quantiles.values, atol=1e-10)


def test_roc_and_calibration_stand_for_all_rows(large):
    model = lw.fit("c ~ x", large)
    found, p, truth = (
        examine(model._fit, Given(large)),
        model.predict_proba(large)[:, 1],
        large["c"],
    )
    assert found.roc[0].auc == pytest.approx(roc_auc_score(truth, p), abs=1e-5)
    [bins] = found.calibration
    assert bins.count.tolist() == np.histogram(p, 10, (0, 1))[0].tolist()
    assert bins.observed_share[0] == pytest.approx(truth.to_numpy()[p < 0.1].mean())


def test_other_rows_are_recognised_and_blamed_for_no_influence(data):
    fit = lw.fit("y ~ x", data)._fit
    other = data.assign(y=data.y + 50 * (data.index == data.x.idxmax()))
    assert examine(fit, Given(data)).is_training and not examine(fit, Given(other)).is_training
    assert "influence" not in [one.kind for one in examine(fit, Given(other)).findings]
    assert examine(fit, Given(data[:1])).findings == []
    with pytest.raises(lw.DataError, match="no rows"):
        examine(fit, Given(data[:0]))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {}),
        ("y ~ 0 + x + g", {}),
        ("C(c) ~ 1", {}),
        ("C(k) ~ x + g", {"weights": "w"}),
        ("C(c) ~ x", {"loss": "exponential"}),
        ("C(c) ~ x", {"loss": "squared"}),
        ("y ~ x + words(g)", {"alpha": 0.01}),
        ("C(c) ~ x + words(g)", {"alpha": 0.01}),
    ],
)
def test_every_kind_of_model_can_be_examined(data, formula, options):
    model = lw.fit(formula, data, **options)
    found = examine(model._fit, Given(data))
    assert found.is_training and found.rows == len(found.sample) == len(data)
    scores = model.score(data)
    assert {"n_obs", "n_dropped"} < found.scores.keys()
    for name, score in found.scores.items():
        assert score == (scores[name] if name == "confusion" else pytest.approx(scores[name]))
    assert len(found.roc) == {0: 0, 2: 1, 3: 3}[len(model.classes or ())]


def test_arrays_give_their_columns_only_if_dense():
    rng = np.random.default_rng(0)
    x, y = random_array((200, 3), density=0.5, rng=rng).tocsr(), rng.normal(size=200)
    assert examine(lw.fit_arrays(x, y)._fit, Given(x, y)).inputs.is_empty()
    x = x.toarray()
    assert_allclose(examine(lw.fit_arrays(x, y)._fit, Given(x, y)).inputs["x0", "x1", "x2"], x)
