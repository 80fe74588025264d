from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import assert_same_fit, table

import leastwise as lw

FORMULAS = ["y ~ x * g + h", "y ~ poly(x, 3) + g", "y ~ center(x):h + scale(z)", "y ~ 0 + g + x"]
# A share by itself may well lack a level or repeat a column; the pooled fit must not care.
pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


@settings(max_examples=40)
@given(st.sampled_from(FORMULAS), st.lists(st.integers(8, 80), max_size=4), st.booleans())
def test_updates_through_saved_files_equal_one_fit(tmp_path_factory, formula, cuts, weighted):
    # Sorted so that the baseline arrives last. Equal cuts make empty parts.
    frame = table(80, sum(cuts)).sort_values("g", ascending=False)
    first, *rest = (frame[a:b] for a, b in pairwise([0, *sorted(cuts), 80, 80]))
    options, path = {"weights": "w" if weighted else None}, tmp_path_factory.mktemp("m") / "m.json"
    lw.fit(formula, first, **options).save(path)
    for part in rest:
        lw.load(path).update(part).save(path)
    whole = lw.fit(formula, frame, **options)
    assert_same_fit(lw.load(path), whole, rtol=1e-9)
    assert lw.load(path).warnings == whole.warnings == []


@settings(max_examples=25)
@given(st.sampled_from(FORMULAS), st.sets(st.integers(1, 9), max_size=3), st.sampled_from([0, 0.2]))
def test_merged_fits_equal_one_fit(formula, tenths, alpha):
    frame = table(100, sum(tenths)).sort_values("g", ascending=False)
    parts = [frame[10 * a : 10 * b] for a, b in pairwise([0, *sorted(tenths), 10])]
    merged = lw.merge(lw.fit(formula, part, alpha=alpha) for part in parts)
    assert_same_fit(merged, lw.fit(formula, frame, alpha=alpha), rtol=1e-9)


def test_large_parts_pool_in_float64():
    frame = table(40_000)
    first = lw.fit(FORMULAS[0], frame[:25_000])
    for pooled in (
        first.update(frame[25_000:]),
        lw.merge([first, lw.fit(FORMULAS[0], frame[25_000:])]),
    ):
        assert_same_fit(pooled, lw.fit(FORMULAS[0], frame))
        assert pooled.digits >= 10
    assert first.n_obs == 25_000


def test_a_redundant_column_can_stop_being_so():
    frame = table(60)
    frame.loc[:29, "z"] = 2 * frame.x[:30]
    first = lw.fit("y ~ x + z", frame[:30])
    assert np.isnan(first.coef[2])
    assert_same_fit(first.update(frame[30:]), lw.fit("y ~ x + z", frame))


def test_parts_with_their_columns_in_different_orders():
    frame = table()[["y", "x", "z", "g"]]
    merged = lw.merge([lw.fit("y ~ .", frame[:90]), lw.fit("y ~ .", frame[90:].iloc[:, ::-1])])
    assert_same_fit(merged, lw.fit("y ~ .", frame))
    with pytest.warns(lw.LeastwiseWarning, match="'x' lies well outside"):
        merged.predict(frame.assign(x=frame.z.min()))


def test_arrays_update():
    frame = table()
    x, y, w = frame[["x", "z"]].to_numpy(), frame.y.to_numpy(), frame.w.to_numpy()
    pooled = lw.fit_arrays(x[:50], y[:50], weights=w[:50]).update(x[50:], y[50:], w[50:])
    assert_same_fit(pooled, lw.fit_arrays(x, y, weights=w))


def test_digits_lost_in_pooling_are_owned_up_to():
    # Each half is well conditioned. Together, their distance makes x and z nearly one column.
    near, far = table(20_000), table(20_000, 1).assign(x=lambda f: f.x + 1e5, z=lambda f: f.z + 1e5)
    merged = lw.merge([lw.fit("y ~ x + z", near), lw.fit("y ~ x + z", far)])
    truth = lw.fit("y ~ x + z", [near, far]).coef[1:]
    error = np.linalg.norm(merged.coef[1:] - truth) / np.linalg.norm(truth)
    assert merged.digits < 10 and error <= 10**-merged.digits
    assert "refit" in merged.warnings[0]


def test_spline_knots_are_kept_and_that_is_said():
    frame = table()
    first = lw.fit("y ~ bs(x, 5)", frame[:100])
    assert "kept fixed" in first.update(frame[100:]).warnings[0]
    with pytest.raises(lw.UsageError, match=r"learned 'bs.*differently"):
        lw.merge([first, lw.fit("y ~ bs(x, 5)", frame[100:])])


def test_sgd_goes_on_from_where_it_stopped(tmp_path):
    frame = table(2000)[["x", "z", "y"]]
    solver = lw.SGD(step=lw.Harmonic(0.5), epochs=1, sampling="order", average=False)
    lw.fit("y ~ 0 + z", frame[:1200], solver=solver, standardize=False).save(tmp_path / "m.json")
    model, weight = lw.load(tmp_path / "m.json").update(frame[1200:]), 0.0
    for k, (z, y) in enumerate(zip(frame.z, frame.y, strict=True)):
        weight -= 0.5 / (k + 1) * (weight * z - y) * z
    assert model.coef[0] == pytest.approx(weight, rel=1e-9)
    assert model.n_obs == 2000


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (("y ~ x", {}), ("y ~ z", {}), "different terms"),
        (("y ~ x", {}), ("y ~ x", {"weights": "w"}), "differ in 'weights'"),
        (("y ~ x", {"cov": "hc1"}), ("y ~ x", {"cov": "hc1"}), "every row's residual"),
        (("h ~ x", {}), ("h ~ x", {}), "only direct least squares"),
    ],
)
def test_what_cannot_be_pooled_is_refused(first, second, message):
    with pytest.raises(lw.UsageError, match=message):
        lw.merge([lw.fit(formula, table(), **options) for formula, options in (first, second)])
