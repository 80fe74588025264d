"""A new loss or formula function is one class and one line in a table, as the manual claims."""

from dataclasses import dataclass

import numpy as np
import statsmodels.api as sm
from oracles import table

import leastwise as lw
from leastwise.losses import LOSSES
from leastwise.matrix.doubledouble import rounded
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


@dataclass(frozen=True)
class Hinge(Numeric):
    knot: float

    def apply(self, values, state):
        return [np.maximum(rounded(values) - self.knot, 0.0)]


def test_a_new_loss_and_a_new_function(monkeypatch, tmp_path):
    monkeypatch.setitem(LOSSES, "counts", Counts)
    monkeypatch.setitem(FUNCTIONS, "hinge", Hinge)
    frame = table()
    bend = np.maximum(frame.x - 10, 0)
    frame["count"] = np.random.default_rng(0).poisson(np.exp(0.5 + 0.3 * bend))
    lw.fit("count ~ hinge(x, 10)", frame, loss="counts").save(tmp_path / "model.json")
    model = lw.load(tmp_path / "model.json")
    peer = sm.Poisson(frame["count"], sm.add_constant(bend)).fit(disp=0)
    assert model.terms == ["Intercept", "hinge(x, 10)"]
    np.testing.assert_allclose([model.coef, model.std_error], [peer.params, peer.bse], rtol=1e-6)
    np.testing.assert_allclose(model.predict(frame), peer.fittedvalues, rtol=1e-6)
