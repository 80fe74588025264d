"""What absorbed effects leave free, against the rank and the row space of their dummies."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import leastwise as lw
from leastwise.solvers.absorbing import panel as panels

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def cohorts(rng):
    age, year = rng.integers(0, 8, (2, 400))
    return {"a": age, "b": year, "c": year - age}


def trade(rng):
    seller, buyer, year = np.array(list(itertools.product(range(6), range(5), range(12)))).T
    return {"a": seller * 100 + year, "b": buyer * 100 + year, "c": seller * 100 + buyer}


def sparse(rng):
    return dict(zip("abcd", np.tile(rng.integers(0, 25, (4, 70)), 2), strict=True))


def crossed(rng):
    return dict(zip("abc", rng.integers(0, 9, (3, 300)), strict=True))


def table(levels, rng):
    x, noise = rng.standard_normal((2, len(levels["a"])))
    return pl.DataFrame({**levels, "x": x, "y": x + levels["a"] % 7 + noise})


@pytest.mark.parametrize("make", [cohorts, trade, sparse, crossed])
def test_rank_and_gaps_are_those_of_the_dummies(route, tmp_path, make):
    rng = np.random.default_rng(0)
    names = list(levels := make(rng))
    data = table(levels, rng).with_columns(w=np.exp(2 * rng.standard_normal(len(levels["a"]))))
    data = pl.concat([data, data.with_columns(pl.col("x", "y").shuffle(1))])
    new = data.head(150).with_columns(pl.col("c").shuffle(2))
    dummies = pl.concat([data, new]).select(names).to_dummies().to_numpy().astype(float)
    fitted, wanted = dummies[: len(data)], dummies[len(data) :]
    is_open = np.abs(wanted - wanted @ np.linalg.pinv(fitted, 1e-10) @ fitted).max(axis=1) > 1e-8
    for order in names, names[::-1]:
        model = lw.fit(f"y ~ x | {' + '.join(order)}", data, weights="w")
        assert model.test("x = 0").df_denominator == len(data) - 1 - np.linalg.matrix_rank(fitted)
        assert np.isfinite(model.predict(data)).all()
        assert_array_equal(np.isnan(model.predict(new)), is_open)
    model.save(tmp_path / "m.json")
    loaded = lw.load(tmp_path / "m.json")
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert loaded.absorbed_effects().equals(model.absorbed_effects())
    assert_allclose(new.select(model.to_polars()).to_series(), model.predict(new), atol=1e-9)


def test_only_settled_effects_are_given():
    rng = np.random.default_rng(0)
    data = table(cohorts(rng) | {"d": rng.integers(0, 3, 400)}, rng)
    with pytest.warns(lw.LeastwiseWarning, match="effects of 'a', 'b' and 'c' are NaN"):
        effects = lw.fit("y ~ x | a + b + c + d", data).absorbed_effects()
    assert effects.filter(category="a")["effect"].is_nan().all()
    truth = lw.fit("y ~ x + C(d) | a + b + c", data).coef[1:]
    own = effects.filter(category="d")["effect"].to_numpy()
    assert_allclose(own[1:] - own[0], truth, rtol=1e-8)


def test_islands_are_named_with_the_effects(panel):
    with pytest.warns(lw.LeastwiseWarning, match="'worker' and 'firm' fall into 2 sets"):
        lw.fit("y ~ x | year + worker + firm", panel(islands=2)).absorbed_effects()


@pytest.mark.parametrize("options", [{}, {"cluster": "worker"}, {"cov": "hc1"}])
def test_a_determined_category_costs_nothing(panel, options):
    data = panel()
    plain = lw.fit("y ~ x | year + firm", data, **options)
    for order in itertools.permutations(["year", "firm", "region"]):
        model = lw.fit(f"y ~ x | {' + '.join(order)}", data, **options)
        assert_allclose(model.std_error, plain.std_error, rtol=1e-9)


@pytest.mark.parametrize("loss", ["squared", "poisson"])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_a_row_that_breaks_a_dropped_terms_relation_is_a_gap(panel, loss, unit):
    data = panel().with_columns(age=(pl.col("year") - pl.col("firm") * 0.37) * unit)
    model = lw.fit("I(count + 1) ~ x + age | firm + year", data, loss=loss, weights="w")
    new = data.head(3).with_columns(pl.col("age") + pl.Series([0.0, unit, 0.0]), x=5.0)
    assert np.isnan(model.predict(new)).tolist() == [False, True, False]
    assert_allclose(new.select(model.to_polars()).to_series(), model.predict(new), rtol=1e-9)
    assert np.isfinite(model.predict(data)).all()


@pytest.mark.parametrize("repeat", ["c", "I(c + 2 * x)"])
def test_uneven_weights_do_not_hide_a_repeat(repeat):
    rng = np.random.default_rng(3)
    a = np.repeat(np.arange(100), 6)
    b = a + np.tile([0, 0, 0, 1, 1, 1], 100)
    for _ in range(8):
        data = table({"a": a, "b": b, "c": np.cos(a) + b / 3}, rng)
        data = data.with_columns(w=np.exp(7 * rng.standard_normal(600)))
        model = lw.fit(f"y ~ x + {repeat} | a + b", data, weights="w")
        assert np.isnan(model.coef).tolist() == [False, True]
        assert np.isfinite(model.predict(data)).all()


def test_a_chain_of_singletons_goes_in_a_few_passes(monkeypatch):
    rng, links = np.random.default_rng(0), np.arange(600)
    core = rng.integers(300, 305, (2, 200))
    data = table({"a": np.r_[links // 2, core[0]], "b": np.r_[(links + 1) // 2, core[1]]}, rng)
    passes, counts = [], panels._counts
    monkeypatch.setattr(panels, "_counts", lambda *given: passes.append(1) or counts(*given))
    model = lw.fit("y ~ x | a + b", data)
    assert (model.n_obs, len(passes)) == (200, 2)
    assert_allclose(model.coef, lw.fit("y ~ x | a + b", data.tail(200)).coef, rtol=1e-10)
