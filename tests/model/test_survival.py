"""Survival curves and the concordance. Figures called R's are from its package survival."""

import functools
import operator

import numpy as np
import pytest
from losses.lifetimes import rows
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise.losses import named_loss
from leastwise.matrix import Batch, Matrix, Roles
from leastwise.report.plots.survival import kaplan_meier
from leastwise.responses import concordance
from leastwise.responses.concordance import Concordance

D = rows()


def fit(terms="x", **options):
    return lw.fit(f"Surv(time, died) ~ {terms}", D, loss="weibull", **options)


def batch_of(data, has_spans=False):
    roles = Roles(
        weights=data["w"].to_numpy(),
        censoring=1.0 - data["died"].to_numpy(),
        entry=data["start"].to_numpy() if has_spans else None,
    )
    return Batch(Matrix.of(data["x"].to_numpy()[:, None]), data["time"].to_numpy(), roles)


def concordance_of(batch):
    parts = (Concordance.of(named_loss("weibull"), one, one.x.dense) for one in batch.cut(500))
    return functools.reduce(operator.add, parts)


def test_the_concordance_is_that_of_r_with_ties_weights_and_spans():
    assert fit().score(D)["concordance"] == pytest.approx(0.780329923)
    assert fit(weights="w").score(D)["concordance"] == pytest.approx(0.790908828)
    assert concordance_of(batch_of(D, has_spans=True)).value() == pytest.approx(0.739034731)


def test_the_concordance_of_a_constant_or_of_no_pairs():
    assert fit("1").score(D)["concordance"] == 0.5
    assert fit().score(D.filter(died=False))["concordance"] is None
    assert fit().score(D.filter(died=True).head(1))["concordance"] is None


def test_the_concordance_takes_bounded_memory(monkeypatch):
    many = batch_of(rows(40_000), has_spans=True)
    exact, few = concordance_of(many).value(), concordance_of(batch_of(D)).value()
    monkeypatch.setattr(concordance, "_MOST_ROWS", 2**13)
    thinned = concordance_of(many)
    assert len(thinned.weights) <= 2**13
    assert thinned.value() == pytest.approx(exact, abs=0.01)
    repeated = batch_of(D)[np.tile(np.arange(len(D)), 200)]
    assert concordance_of(repeated).value() == pytest.approx(few, rel=1e-10)


def test_cross_validation_by_concordance():
    data = D.with_columns(half=D["site"] % 2)
    options = {"loss": "weibull", "metric": "concordance"}
    found = lw.cross_validate("Surv(time, died) ~ x", data, fold_column="half", **options)
    halves = [fit().score(data.filter(half=half))["concordance"] for half in (0, 1)]
    assert found.scores[0] == pytest.approx(np.mean(halves))
    with pytest.raises(lw.DataError, match="none has a concordance"):
        lw.cross_validate("Surv(time, died) ~ x", D.head(20), folds="loo", **options)


def test_survival_has_a_column_for_each_time_and_keeps_rows_with_gaps():
    model, data = fit(), {"x": [0.0, None]}
    median = float(model.predict(data)[0])
    found = model.survival(data, [30, 0.5, median])
    assert found.columns == ["30", "0.5", repr(median)]
    assert found[0, 2] == pytest.approx(0.5)
    assert found.row(1) == (None, None, None)
    assert model.survival(D.clear(), 30).shape == (0, 1)


@pytest.mark.parametrize("times", [-1, [], [1, 1.0], "30", [np.nan], None, [[1, 2]], [1, [2]]])
def test_bad_times_are_refused(times):
    with pytest.raises(lw.UsageError, match="time"):
        fit().survival(D, times)


def test_survival_needs_lifetimes():
    model = lw.fit("y ~ x", D)
    for call in lambda: model.survival(D, 1), lambda: model.plot.survival(D):
        with pytest.raises(lw.UsageError, match=r"Surv\(time, event\)"):
            call()


@pytest.mark.parametrize(
    ("has_spans", "expected"),
    [
        (False, [0.959550484, 0.564984321, 0.268717244]),
        (True, [0.795520746, 0.265602693, 0.0780528124]),
    ],
)
def test_kaplan_meier_is_that_of_r(has_spans, expected):
    times, shares = kaplan_meier(batch_of(D, has_spans))
    assert_allclose(shares[np.searchsorted(times, [5, 20, 50], "right") - 1], expected)


def test_the_picture_shows_the_mean_curve_of_each_level():
    model = fit("x + g")
    figure = model.plot.survival(D, by="g")
    assert [one.get_text() for one in figure.legends[0].get_texts()][:3] == ["a", "b", "c"]
    times, shares = figure.axes[0].lines[2].get_data()
    assert_allclose(shares, model.survival(D.filter(g="b"), times).mean().row(0))


@pytest.mark.parametrize(("terms", "by", "groups"), [("1", None, 1), ("x", None, 3), ("x", "x", 3)])
def test_the_picture_has_up_to_three_groups_of_a_number(terms, by, groups):
    assert len(fit(terms).plot.survival(D, by).axes[0].lines) == 2 * groups + 1
