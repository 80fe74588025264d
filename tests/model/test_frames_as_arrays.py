"""`fit_arrays` on what pandas, Polars and other libraries hand over, against statsmodels."""

import uuid

import array_api_strict as xp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from oracles import correct_digits, exact_least_squares

import leastwise as lw

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(120, 3)), columns=["a", "mask", "filled"])
Y = X @ [1, 2, 3] + RNG.normal(size=120)
GROUPS = np.arange(120) % 60
IS_GAP = GROUPS == 0
PEER = sm.OLS(Y, sm.add_constant(X)).fit()
MOVED = X[["filled", "a", "mask"]]


@pytest.fixture(params=["fitted", "loaded"])
def model(request, tmp_path):
    model = lw.fit_arrays(X, Y)
    model.save(tmp_path / "model.json")
    return model if request.param == "fitted" else lw.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    "frame",
    [
        *(MOVED, pl.from_pandas(MOVED), pa.table(MOVED), MOVED.assign(note="unused")),
        *(MOVED.rename(columns=str.upper), X.rename(columns=str.upper)),
        *(X.to_numpy(), pd.DataFrame(X.to_numpy())),
    ],
)
def test_columns_are_found_by_name_or_else_by_place(model, frame):
    assert_allclose(model.predict(frame), PEER.fittedvalues)
    assert model.score(frame, Y)["mse"] == pytest.approx(np.mean(PEER.resid**2))


def test_one_row_and_more_rows(model):
    assert_allclose(model.predict(MOVED.iloc[5]), PEER.fittedvalues[5])
    updated = model.update(MOVED[:30], Y[:30])
    peer = sm.OLS(pd.concat([Y, Y[:30]]), sm.add_constant(pd.concat([X, X[:30]]))).fit()
    assert_allclose(updated.coef, peer.params)
    assert_allclose(updated.predict(MOVED), peer.fittedvalues[:120])


def test_columns_that_names_cannot_match(model):
    with pytest.raises(lw.DataError, match="X lacks 'mask'"):
        model.predict(MOVED.rename(columns={"mask": "b"}))
    with pytest.raises(lw.DataError, match="several columns are called 'a'"):
        model.predict(X[["a", "a", "mask", "filled"]])
    with pytest.warns(lw.LeastwiseWarning, match="by position the model took 'b'"):
        assert_allclose(model.predict(X.rename(columns={"mask": "b"})), PEER.fittedvalues)


def test_models_merge_only_with_their_columns_in_one_order():
    first = lw.fit_arrays(X[:60], Y[:60])
    with pytest.raises(lw.UsageError, match="this order: 'a', 'mask' and 'filled'"):
        lw.merge([first, lw.fit_arrays(MOVED[60:], Y[60:])])
    assert_allclose(lw.merge([first, lw.fit_arrays(X[60:], Y[60:])]).coef, PEER.params)


@pytest.mark.parametrize(
    ("given", "cure"),
    [(X.to_dict("list"), r"pd.DataFrame\(X\)"), (pl.from_pandas(X).lazy(), r"X.collect\(\)")],
)
def test_what_is_no_frame_yet(model, given, cure):
    for call in (lambda: model.predict(given), lambda: lw.fit_arrays(given, Y)):
        with pytest.raises(lw.UsageError, match=cure):
            call()


def test_indexes_that_disagree(model):
    shuffled = Y.sample(frac=1, random_state=0)
    for call in (lw.fit_arrays, model.score, model.update):
        with pytest.warns(lw.LeastwiseWarning, match=r"pass y.loc\[X.index\]"):
            call(X, shuffled)
    assert_allclose(lw.fit_arrays(X, shuffled.loc[X.index]).coef, PEER.params)


DAYS = pd.Series(pd.to_datetime(GROUPS, unit="D"))
CLUSTERS = {
    "dates": DAYS.mask(IS_GAP),
    "zoned dates": DAYS.dt.tz_localize("UTC").mask(IS_GAP),
    "periods": DAYS.dt.to_period("D").mask(IS_GAP),
    "UUIDs": [uuid.UUID(int=int(group)) if group else None for group in GROUPS],
    "long IDs": (pd.Series(GROUPS, dtype="Int64") + 2**60).mask(IS_GAP),
    "pandas text": pd.Series(GROUPS, dtype="string").mask(IS_GAP),
    "NumPy text": np.array(
        [str(group) if group else None for group in GROUPS], np.dtypes.StringDType(na_object=None)
    ),
}


@pytest.mark.parametrize("kind", CLUSTERS)
def test_cluster_labels_and_their_gaps(kind):
    model, kept = lw.fit_arrays(X, Y, cluster=CLUSTERS[kind]), ~IS_GAP
    peer = sm.OLS(Y[kept], sm.add_constant(X[kept]))
    assert (model.n_obs, model.n_dropped) == (118, 2)
    assert_allclose(model.std_error, peer.fit("pinv", "cluster", {"groups": GROUPS[kept]}).bse)


def test_pandas_own_gaps():
    x, y = X.astype("Float64"), Y.astype("Float64")
    x.loc[0, "a"] = y[1] = pd.NA
    assert_allclose(lw.fit_arrays(x, y).coef, sm.OLS(Y[2:], sm.add_constant(X[2:])).fit().params)


def test_classes_of_numpy_text():
    labels = np.where(RNG.logistic(size=120) < X["a"], "yes", "no")
    model = lw.fit_arrays(X, labels.astype(np.dtypes.StringDType()))
    assert model.classes == ["no", "yes"]
    peer = sm.Logit(labels == "yes", sm.add_constant(X)).fit(disp=0)
    assert_allclose(model.coef, peer.params, rtol=1e-6)


def test_a_library_that_gives_float32_for_float64(monkeypatch):
    """As JAX does by default."""
    x, y = (X + 100).to_numpy(np.float32), Y.to_numpy(np.float32)
    given, asarray = (xp.asarray(x), xp.asarray(y)), xp.asarray
    monkeypatch.setattr(xp, "asarray", lambda it, **_: asarray(np.asarray(it, np.float32)))
    monkeypatch.setattr(xp, "astype", lambda it, *_, **__: it)
    model = lw.fit_arrays(*given)
    coef, _ = exact_least_squares(x.astype(float), y.astype(float), np.ones(120))
    assert 10 <= model.digits <= correct_digits(model.coef, coef, x.astype(float))
