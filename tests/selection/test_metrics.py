"""Each metric against scikit-learn on refits, and what happens when candidates tie."""

import numpy as np
import pytest
from losses.cases import table
from scipy.special import expit
from sklearn import metrics

import leastwise as lw

FRAME = table(600)


@pytest.mark.parametrize(
    ("metric", "loss", "response", "peer"),
    [
        ("mse", "poisson", "count", metrics.mean_squared_error),
        ("mae", "squared", "number", metrics.mean_absolute_error),
        ("deviance", "poisson", "count", metrics.mean_poisson_deviance),
        ("deviance", "gamma", "amount", metrics.mean_gamma_deviance),
        ("loss", "quantile(0.8)", "number", lambda *a: metrics.mean_pinball_loss(*a, alpha=0.8)),
        ("error", "probit", "yes", lambda y, p: metrics.zero_one_loss(y, p > 0.5)),
        ("log_loss", "cloglog", "yes", metrics.log_loss),
        ("brier", "logistic", "yes", metrics.brier_score_loss),
        ("auc", "logistic", "yes", metrics.roc_auc_score),
    ],
)
@pytest.mark.filterwarnings("ignore:.*outside the")
def test_each_metric(metric, loss, response, peer):
    formula, scores = f"{response} ~ x + g", []
    for fold in range(3):
        model, held = (
            lw.fit(formula, FRAME[FRAME.fold != fold], loss=loss),
            FRAME[FRAME.fold == fold],
        )
        means = model.predict_proba(held)[:, 1] if model.classes else model.predict(held)
        scores.append(peer(held[response], means))
    result = lw.cross_validate(formula, FRAME, loss=loss, metric=metric, fold_column="fold")
    assert result.scores[0] == pytest.approx(np.mean(scores), rel=1e-6)


@pytest.fixture(scope="module")
def rare():
    frame = table(3000)
    return frame.assign(late=np.random.default_rng(0).random(3000) < expit(0.8 * frame.x - 4.5))


def test_a_tie_in_error_goes_to_the_loss(rare):
    result = lw.cross_validate(["late ~ 1", "late ~ x"], rare, loss="logistic", metric="error")
    assert result.scores[0] == result.scores[1] == pytest.approx(rare.late.mean())
    assert result.best == "late ~ x"
    assert "test loss" in result.summary()


@pytest.mark.parametrize("metric", [None, "auc"])
def test_select_finds_the_term_behind_a_rare_outcome(rare, metric):
    model = lw.select("late ~ noise + x", rare, method="forward", loss="logistic", metric=metric)
    assert "x" in model.terms


def test_a_warning_says_when_error_and_loss_disagree():
    """`sure` settles half of the rows and is blind to the rest; `hint` is right for 4 in 5."""
    random = np.random.default_rng(0)
    y = random.random(4000) < 0.5
    is_told = random.random(4000) < 0.5
    sure = np.where(is_told, np.where(y ^ (random.random(4000) < 0.002), 1, -1), 0)
    data = {"y": y, "sure": sure, "hint": 1.0 * (y ^ (random.random(4000) < 0.2))}
    with pytest.warns(lw.LeastwiseWarning, match="differently"):
        result = lw.cross_validate(["y ~ sure", "y ~ hint"], data, loss="logistic", metric="error")
    assert result.best == "y ~ hint"
    rates = result.scores
    result = lw.cross_validate(["y ~ sure", "y ~ hint"], data, loss="logistic")
    assert (result.best, result.metric) == ("y ~ sure", "loss")
    assert result.error_rates == pytest.approx(rates)
    assert "error rate" in result.summary()
    path = lw.select("y ~ sure + hint", data, method="forward", loss="logistic").path
    assert path["error_rate"][1] == result.error_rates[0]


def test_a_metric_that_does_not_suit_the_loss():
    with pytest.raises(lw.UsageError, match="mae"):
        lw.cross_validate("number ~ x", FRAME, metric="auc")
