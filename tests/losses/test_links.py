"""Links against mpmath, and the logarithms of other bases against the natural one."""

import mpmath
import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise import links
from leastwise.losses import LOSSES, get_loss, loss_class

SCORES = np.array([-3.0, -0.7, 0.1, 0.9])
INVERSES = {
    links.IDENTITY: lambda s: s,
    links.LOG: mpmath.exp,
    links.Log(10.0): lambda s: 10**s,
    links.Log(0.5): lambda s: 2**-s,
    links.Log1p(): mpmath.expm1,
    links.LOGIT: lambda s: 1 / (1 + mpmath.exp(-s)),
    links.HALF_LOGIT: lambda s: (1 + mpmath.tanh(s)) / 2,
    links.PROBIT: mpmath.ncdf,
    links.CLOGLOG: lambda s: 1 - mpmath.exp(-mpmath.exp(s)),
}


@pytest.mark.parametrize("link", INVERSES, ids=str)
def test_a_link_and_its_inverse_and_derivative(link):
    means = np.array([float(INVERSES[link](mpmath.mpf(s))) for s in SCORES])
    slopes = [float(mpmath.diff(INVERSES[link], s)) for s in SCORES]
    np.testing.assert_allclose(link.inverse(SCORES), means, rtol=1e-14)
    np.testing.assert_allclose(link.function(means), SCORES, rtol=1e-13)
    np.testing.assert_allclose(link.derivative(SCORES), slopes, rtol=1e-13)


@pytest.mark.parametrize("name", [n for n in LOSSES if not loss_class(n).has_named_scores])
def test_each_loss_names_the_link_of_its_predictions(name):
    kind = loss_class(name)
    for count in [2] * (kind.most_classes != 0) + [None] * (not kind.classifies):
        loss = get_loss(name + {"quantile": "(0.3)", "tweedie": "(1.5)"}.get(name, ""), count)
        found = loss.probabilities(SCORES)[:, 1] if loss.gives_probabilities else loss.mean(SCORES)
        np.testing.assert_allclose(loss.mean_link.inverse(SCORES), found, rtol=1e-14)


def test_the_link_of_a_users_loss_is_that_of_its_mean():
    class Counts(loss_class("gamma")):
        def mean(self, scores):
            return np.e**scores

    class Soft(Counts):
        def mean(self, scores):
            return np.logaddexp(0, scores)

    assert Counts().mean_link == links.LOG
    slopes = Soft().mean_link.derivative(SCORES)
    np.testing.assert_allclose(slopes, 1 / (1 + np.exp(-SCORES)), rtol=1e-10)


def prices():
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 200))
    return pl.DataFrame({"y": np.exp(1 + 0.4 * x + 0.5 * noise), "x": x, "g": ["a", "b"] * 100})


@pytest.mark.parametrize("response", ["log10(y)", "log2(y)", "log(y, 3)", "log(y, 0.5)"])
def test_ratios_and_the_original_scale_do_not_depend_on_the_base(response, tmp_path):
    rows = prices()
    natural, other = (
        lw.fit(f"{left} ~ x", rows, original_scale=True) for left in ("log(y)", response)
    )
    other.save(tmp_path / "model.json")
    other = lw.load(tmp_path / "model.json")
    slope, intercept = np.polyfit(rows["x"], np.log(rows["y"]), 1)
    ratios = other.tidy(exponentiate=True)["estimate", "conf_low", "conf_high"]
    np.testing.assert_allclose(ratios["estimate"], np.exp([intercept, slope]))
    np.testing.assert_allclose(ratios, natural.tidy(exponentiate=True)[ratios.columns])
    assert f"{np.exp(slope):.4g}" in other.summary(exponentiate=True)

    groups = [lw.fit(f"{left} ~ x", rows, by="g") for left in ("log(y)", response)]
    np.testing.assert_allclose(*(one.tidy(exponentiate=True)[ratios.columns] for one in groups))
    tables = [lw.table([one], exponentiate=True).splitlines() for one in (natural, other)]
    errors = [[line.split() for line in table if line.strip()[:1] == "("] for table in tables]
    assert errors[0] == errors[1] != []

    np.testing.assert_allclose(other.predict_interval(rows), natural.predict_interval(rows))
    np.testing.assert_allclose(other.effects(rows)["estimate"], natural.effects(rows)["estimate"])
    assert other.score(rows)["rmse"] == pytest.approx(natural.score(rows)["rmse"])


def test_learn_undoes_a_logarithm_of_any_base():
    rows = prices()
    natural, decimal = (lw.learn(f"{left}(y) ~ x", rows) for left in ("log", "log10"))
    np.testing.assert_allclose(decimal.predict(rows), natural.predict(rows), rtol=1e-2)


@pytest.mark.parametrize("link", [links.LOGIT, links.HALF_LOGIT, links.LOG, links.PROBIT])
def test_a_mean_and_its_derivative_keep_their_digits_when_found_together(link):
    scores = np.r_[np.sinh(np.linspace(-6.5, 6.5, 41)), np.nan]
    found = link.inverse_and_derivative(scores)
    np.testing.assert_allclose(found, [link.inverse(scores), link.derivative(scores)], 1e-14)
