"""The GPU path, on a stand-in device whose arrays NumPy cannot read."""

import array_api_strict as xp
import numpy as np
import pytest
import statsmodels.api as sm
from oracles import assert_same_fit, correct_digits, exact_least_squares

import leastwise as lw
from leastwise.running.device import OnDevice

ROWS = 300_000


def on_device(values):
    return xp.asarray(values, device=xp.Device("device1"))


@pytest.fixture
def copied(monkeypatch):
    """The size of each array that comes back from the device."""
    sizes, home = [], OnDevice._to_host
    monkeypatch.setattr(OnDevice, "_to_host", lambda self, a: sizes.append(a.size) or home(self, a))
    return sizes


def data(rows, closeness=1.0):
    rng = np.random.default_rng(0)
    x = rng.normal(3, 1, (rows, 3))
    x[:, 2] = x[:, 1] + closeness * x[:, 2]
    return x, x @ [1, -2, 1] + rng.normal(size=rows), rng.uniform(1, 2, rows)


@pytest.mark.parametrize("closeness", [1, 1e-3, 1e-8])
@pytest.mark.parametrize("rows", [50, 9000])
def test_least_squares_keeps_its_digits_and_only_sums_come_back(copied, rows, closeness):
    x, y, w = data(rows, closeness)
    model = lw.fit_arrays(on_device(x), on_device(y), weights=on_device(w))
    coef, errors = exact_least_squares(x, y, w)
    assert 10 <= model.digits <= correct_digits(model.coef, coef, x)
    np.testing.assert_allclose(model.std_error, errors, rtol=1e-10)
    assert max(copied) < 100


def test_logistic_regression_brings_back_only_sums_and_a_sample(copied):
    x, y, _ = data(ROWS)
    labels = (y > 3).astype(np.int64)
    model = lw.fit_arrays(on_device(x), on_device(labels), loss="logistic")
    peer = sm.Logit(labels, sm.add_constant(x)).fit(disp=0)
    np.testing.assert_allclose([model.coef, model.std_error], [peer.params, peer.bse], rtol=1e-6)
    assert model.classes == [0, 1]
    assert sum(copied) < ROWS / 2
    np.testing.assert_allclose(model.predict_proba(on_device(x))[:, 1], peer.predict(), rtol=1e-5)


@pytest.mark.parametrize(
    "options", [{}, {"cov": "hc3"}, {"cluster": np.arange(9000) % 20}, {"alpha": 0.1}]
)
def test_float32_gaps_and_options_act_as_on_the_host(options):
    x, y, _ = data(9000)
    x = x.astype(np.float32)
    x[7, 1] = np.nan
    given = on_device(x)
    model, host = lw.fit_arrays(given, y, **options), lw.fit_arrays(x, y, **options)
    assert_same_fit(model, host)
    np.testing.assert_allclose(model.predict(given), host.predict(x), rtol=1e-9)
    assert model.score(given, on_device(y)) == pytest.approx(host.score(x, y))
    assert xp.all((given == on_device(x)) | xp.isnan(given))


def test_infinity_is_found_on_the_device():
    x, y, _ = data(100)
    x[41, 2] = np.inf
    with pytest.raises(lw.DataError, match="'x2' has inf in row 42"):
        lw.fit_arrays(on_device(x), on_device(y))
