"""A new loss, covariance or formula function is one class and one line in a table."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from oracles import table

import leastwise as lw
from leastwise.inference.sandwich import SANDWICHES, Meat
from leastwise.losses import LOSSES
from leastwise.matrix.doubledouble import as_float64
from leastwise.transforms import FUNCTIONS
from leastwise.transforms.base import Numeric


class Counts(lw.Loss):
    name = "counts"
    is_likelihood = True

    def value(self, y, scores):
        return np.exp(scores) - y * scores

    def derivative(self, y, scores):
        return np.exp(scores) - y

    def second_derivative(self, y, scores):
        return np.exp(scores)

    def mean(self, scores):
        return np.exp(scores)


class Doubled:
    """HC0 with twice the variance, summed as any covariance is."""

    def meat(self, bread, batches, counts):
        def squares(batch):
            scores = batch.weighted(bread.derivatives(batch)[0]) * batch.x.matvec(bread.factor)
            return 2 * scores.T @ scores

        return Meat(batches.sum(squares))


@dataclass(frozen=True)
class Hinge(Numeric):
    knot: float

    def apply(self, values, state):
        return [np.maximum(as_float64(values) - self.knot, 0.0)]


@pytest.fixture
def frame(monkeypatch):
    monkeypatch.setitem(LOSSES, "counts", f"{__name__}:Counts")
    monkeypatch.setitem(SANDWICHES, "doubled", Doubled())
    monkeypatch.setitem(FUNCTIONS, "hinge", Hinge)
    frame = table()
    frame["bend"], random = np.maximum(frame.x - 10, 0), np.random.default_rng(0)
    frame["count"] = random.poisson(np.exp(0.5 + 0.3 * frame.bend))
    return frame.assign(noise=random.normal(size=len(frame)))


def test_they_fit_save_and_predict(frame, tmp_path):
    lw.fit("count ~ hinge(x, 10)", frame, loss="counts", cov="doubled").save(tmp_path / "m.json")
    model = lw.load(tmp_path / "m.json")
    peer = sm.Poisson(frame["count"], sm.add_constant(frame.bend)).fit(disp=0, cov_type="HC0")
    assert model.terms == ["Intercept", "hinge(x, 10)"]
    np.testing.assert_allclose(
        [model.coef, model.std_error], [peer.params, 2**0.5 * peer.bse], 1e-6
    )
    np.testing.assert_allclose(model.predict(frame), peer.predict(), rtol=1e-6)


@pytest.mark.usefixtures("unrendered")
def test_they_serve_selection_effects_and_the_report(frame, tmp_path):
    options = {"method": "best", "criterion": "bic", "loss": "counts", "cov": "doubled"}
    model = lw.select("count ~ bend + noise", frame, **options)
    assert model.terms == ["Intercept", "bend"]
    peer = sm.Poisson(frame["count"], sm.add_constant(frame.bend)).fit(disp=0, cov_type="HC0")
    effects, expected = model.effects(frame), peer.get_margeff()
    np.testing.assert_allclose(effects["estimate"], expected.margeff, rtol=1e-6)
    np.testing.assert_allclose(effects["std_error"], 2**0.5 * expected.margeff_se, rtol=1e-5)
    model.report(tmp_path / "report.html", frame, focus="bend")
    assert "Standard errors are robust (DOUBLED)" in (tmp_path / "report.html").read_text()


def test_the_loss_is_learnt_and_exported(frame):
    model = lw.learn("count ~ bend + noise", frame, loss="counts", folds=2)
    assert model.test_error["value"] < model.test_error["constant"]
    found = pl.from_pandas(frame[["bend", "noise"]]).select(model.to_polars())
    np.testing.assert_allclose(found["prediction"], model.predict(frame), rtol=1e-12)
