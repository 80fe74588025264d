"""The gradients that steer the search for the variances, against differences of its criterion."""

from dataclasses import replace

import numpy as np
import pytest
from mixed.dense import quietly, rows, slopes
from numpy.testing import assert_allclose

from leastwise.solvers.reml import driver, search, starts
from leastwise.solvers.reml.variances import Chart


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ z + (x + z | a) + (1 | b)", {}),
        ("y ~ te(t, x, k=4) + (x || a)", {"reml": False, "weights": "w"}),
        ("yes ~ s(t, k=5) + (x | a) + (1 | b)", {}),
        ("yes ~ x + (1 | a/c)", {"loss": "probit", "reml": True}),
        ("count ~ s(t, k=5) + (1 | a)", {"loss": "negative_binomial"}),
        ("count ~ te(t, x, k=4)", {"loss": "negative_binomial"}),
        ("Surv(time, died) ~ z + te(t, x, k=4)", {}),
        ("Surv(time, died) ~ z + s(t, k=5)", {"reml": False}),
    ],
)
def test_away_from_the_optimum(monkeypatch, formula, options):
    class Reached(Exception):
        pass

    def stop(criterion, roots, others=(), **_):
        raise Reached(criterion, roots, len(others))

    monkeypatch.setattr(driver, "search", lambda *given: stop(*given[:3]))
    monkeypatch.setattr(starts, "search", stop)
    with pytest.raises(Reached) as caught:
        quietly(formula, rows(), **options)
    criterion, roots, others = caught.value.args
    if hasattr(criterion, "is_exact"):
        criterion = replace(criterion, is_exact=True)
    chart = Chart(roots, [np.full(len(root), 2.0) for root in roots], least=0.3)
    objective = search._ChartObjective(criterion, chart)
    at = np.random.default_rng(0).uniform(-0.2, 0.2, len(chart) + others)
    expected = slopes(lambda moved: objective.at(moved).value, at)
    assert np.abs(expected).max() > 0.1
    assert_allclose(objective.at(at).gradient, expected, rtol=1e-5, atol=1e-5)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    monkeypatch.setattr(search, "_MOST_ITERATIONS", 1)
    monkeypatch.setattr(search, "_ROUNDS", 1)
    model = quietly("y ~ x + (x | a)", rows())
    assert not model.converged
    assert "the search for the variances did not converge" in model.warnings[0]
