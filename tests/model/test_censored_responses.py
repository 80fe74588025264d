"""censored() and Surv(), through two small losses that stand for any family of their kind."""

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats

import leastwise as lw
from leastwise.links import LOG
from leastwise.losses import LOSSES
from leastwise.losses.base import Form
from leastwise.losses.hessians import RowHessians
from leastwise.losses.likelihood import Likelihood
from leastwise.losses.scores import Columns, Score
from leastwise.losses.survival import SurvivalLoss


class ConstantHazard(SurvivalLoss):
    """A hazard of exp(s): the likelihood of Poisson events, with the time at risk as exposure."""

    name, metric, exponentiated_title = "constant_hazard", "loss", "hazard ratio"
    forms, is_likelihood, in_units_of_y = (Form.LIFETIMES, Form.SPANS), True, False
    mean_link = LOG

    def value(self, y, scores):
        return self.second_derivative(y, scores) - (1 - y[:, 1]) * scores

    def derivative(self, y, scores):
        return self.second_derivative(y, scores) - (1 - y[:, 1])

    def second_derivative(self, y, scores):
        return (y[:, 0] - y[:, 2:].sum(axis=1)) * np.exp(scores)

    def mean(self, scores):
        return np.exp(scores)

    def survival(self, batch, scores, times):
        return np.exp(-np.outer(np.exp(scores), times))


class CensoredLogistic(Likelihood):
    """Logistic errors. The Hessian is by differences, which is enough for a test."""

    name, forms = "censored_logistic", (Form.CENSORED,)

    def named_scores(self, classes=()):
        return Score(in_units_of_y=True), Score("log(scale)", Columns.NONE)

    def starting_scores(self, sample, shares):
        return np.array([sample.y.mean(), np.log(sample.y.std())])

    def value_and_derivative(self, y, scores):
        side, scale = y[:, 1], np.exp(scores[:, 1])
        z, is_exact = (y[:, 0] - scores[:, 0]) / scale, y[:, 1] == 0
        exact = scores[:, 1] + np.logaddexp(0, z) + np.logaddexp(0, -z)
        slopes = np.where(is_exact, np.tanh(z / 2), side * stats.logistic.cdf(side * z))
        values = np.where(is_exact, exact, np.logaddexp(0, side * z))
        return values, np.column_stack([-slopes / scale, is_exact - slopes * z])

    def hessian(self, y, scores):
        first, second = (
            (self.derivative(y, scores + step) - self.derivative(y, scores - step)) / 2e-5
            for step in 1e-5 * np.eye(2)
        )
        return RowHessians(np.column_stack([first[:, 0], second[:, 1]]), {(0, 1): first[:, 1]})

    def mean(self, scores):
        (low, high), centre, scale = self.limits, scores[:, 0], np.exp(scores[:, 1])
        below, above = (np.logaddexp(0, gap / scale) for gap in (low - centre, centre - high))
        return centre + scale * (below - above)


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    for loss in ConstantHazard, CensoredLogistic:
        monkeypatch.setitem(LOSSES, loss.name, f"{__name__}:{loss.__name__}")


def rows(count=200):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, count))
    life, end = random.exponential(np.exp(-x / 2)), random.exponential(2, count)
    frame = pl.DataFrame(
        {
            "x": x,
            "z": z,
            "start": random.uniform(0, 3, count),
            "time": np.minimum(life, end),
            "died": (life < end).astype(int),
            "y": (1 + x + random.logistic(size=count) / 2).clip(0, 2),
        }
    )
    return frame.with_columns(stop=pl.col("start") + pl.col("time"))


D = rows()


def lifetimes(formula="Surv(time, died) ~ x + z", data=D, **options):
    return lw.fit(formula, data, loss="constant_hazard", **options)


def limited(formula="censored(y, low=0, high=2) ~ x + z", data=D, **options):
    return lw.fit(formula, data, loss="censored_logistic", **options)


@pytest.mark.parametrize(
    "left",
    [
        "Surv(time, died)",
        "Surv(time, died == 1)",
        "Surv(time, died + 1)",
        "survival::Surv(time=time, event=died)",
        "Surv(start, stop, died)",
        "Surv(start, stop, event=died + 1)",
    ],
)
def test_a_constant_hazard_is_poisson_regression_with_an_exposure(left):
    expected = lw.fit("died ~ x + z + offset(log(time))", D, loss="poisson")
    # In order of the event, most batches have one code alone, which cannot tell what 1 means.
    found = lifetimes(f"{left} ~ x + z", D.sort("died"), batch_rows=30)
    assert found.coef == pytest.approx(expected.coef, rel=1e-7)
    assert found.std_error == pytest.approx(expected.std_error, rel=1e-6)


def test_values_at_either_limit_are_censored():
    x, y = np.column_stack([np.ones(len(D)), D["x"], D["z"]]), D["y"].to_numpy()

    def cost(b):
        law = stats.logistic(x @ b[:3], np.exp(b[3]))
        return -np.select([y == 0, y == 2], [law.logcdf(y), law.logsf(y)], law.logpdf(y)).sum()

    expected = optimize.minimize(cost, np.zeros(4), tol=1e-10).x
    assert limited().coef == pytest.approx(expected, abs=1e-5)


def test_a_float32_is_at_the_limit_that_it_was_stored_as():
    shifted = D.with_columns((pl.col("y") + 0.1).cast(pl.Float32))
    found = limited("censored(y, low=0.1, high=2.1) ~ x + z", shifted)
    assert found.coef[1:] == pytest.approx(limited().coef[1:], rel=1e-5)


@pytest.mark.parametrize(
    ("left", "column", "value", "words"),
    [
        ("Surv(time, died)", "time", -1, "cannot be negative, but 'time' is -1 at row 8"),
        ("Surv(start, stop, died)", "stop", 0, "must end after it starts, but at row 8"),
        ("Surv(time, died)", "died", 3, "an event is 0 and 1.* is 3 at row 8"),
        ("Surv(time, died)", "died", 2, "the fitted rows have 0 and 1.* is 2 at row 8"),
        ("censored(y, low=0)", "y", -0.5, "lower limit is 0, but 'y' is -0.5 at row 8"),
        ("censored(y, high=2)", "y", 2.5, "upper limit is 2, but 'y' is 2.5 at row 8"),
    ],
)
def test_a_cell_that_cannot_be_is_named_by_its_row(left, column, value, words):
    data = D.with_columns(D[column].clone().scatter(7, value))
    with pytest.raises(lw.DataError, match=words):
        (lifetimes if "Surv" in left else limited)(f"{left} ~ x", data, batch_rows=5)


@pytest.mark.parametrize(
    ("formula", "loss", "words"),
    [
        ("Surv(time, died) ~ x", "squared", "'squared' cannot fit 'Surv.*'constant_hazard'"),
        ("Surv(time, died) ~ x", "logistic", "'logistic' cannot fit 'Surv"),
        ("censored(y, low=0) ~ x", "poisson", "'poisson' cannot fit 'censored"),
        ("censored(y, low=0) ~ x", "constant_hazard", "it is for lifetimes"),
        ("time ~ x", "constant_hazard", r"as in Surv\(time, event\)"),
        ("censored(y) ~ x", "auto", "needs a limit"),
        ("censored(y, low=2, high=1) ~ x", "auto", "low must be below high"),
        ("censored(y, low='a') ~ x", "auto", "Give a number"),
        ("Surv(time) ~ x", "auto", "needs 'event'"),
        ("Surv(start, stop, died, z) ~ x", "auto", "too many arguments"),
        ("x ~ Surv(time, died)", "auto", "Surv is for the response"),
        ("x ~ z:censored(y, low=0)", "auto", "censored is for the response"),
        ("C(died, base=1) ~ x", "ordinal", "it is for classes in an order"),
        ("log(Surv(time, died)) ~ x", "auto", "cannot be inside a function"),
    ],
)
def test_a_form_that_makes_no_sense_is_refused(formula, loss, words):
    with pytest.raises(lw.UsageError, match=f"(?s){words}"):
        lw.fit(formula, D, loss=loss)


def test_an_event_in_words_is_shown_how_to_be_compared():
    data = D.with_columns(state=pl.Series(["alive", "dead"])[D["died"]])
    with pytest.raises(lw.DataError, match=r'Surv\(time, state == "dead"\)'):
        lifetimes("Surv(time, state) ~ x + z", data)
    assert lifetimes('Surv(time, state == "dead") ~ x + z', data).coef == pytest.approx(
        lifetimes().coef
    )


def test_a_column_keeps_a_name_that_reads_as_a_response():
    data = D.rename({"y": "Surv(time, died)"})
    assert lw.fit("Surv(time, died) ~ x", data).coef == pytest.approx(lw.fit("y ~ x", D).coef)


def test_rows_without_an_event_are_refused():
    with pytest.raises(lw.DataError, match="has no events"):
        lifetimes(data=D.filter(died=0))


def test_a_group_of_ones_has_no_events_where_another_has_twos():
    data = D.with_columns(status=pl.col("died") + 1, quiet=(pl.col("died") == 0) & (D["z"] > 0))
    with pytest.warns(lw.LeastwiseWarning, match="has no events"):
        assert list(lifetimes("Surv(time, status) ~ x", data, by="quiet")) == [False]


@pytest.mark.parametrize("make", [limited, lambda: lifetimes("Surv(start, stop, died + 1) ~ x")])
def test_a_saved_model_predicts_and_scores_as_before(make, tmp_path):
    model, censored = make(), D.filter(died=0)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.predict(D.select("x", "z")) == pytest.approx(model.predict(D))
    assert loaded.score(censored) == pytest.approx(model.score(censored))


def test_lifetimes_are_scored_by_their_loss():
    model = lifetimes()
    expected = {"n_events": D["died"].sum(), "loss": -model.log_likelihood / len(D)}
    found = model.score(D)
    assert 0.5 < found.pop("concordance") < 1
    assert found == pytest.approx(expected | {"n_obs": len(D), "n_dropped": 0})


def test_censored_numbers_are_scored_as_they_are_recorded():
    model = limited()
    assert model.score(D)["mse"] == pytest.approx(((D["y"] - model.predict(D)) ** 2).mean())


@pytest.mark.parametrize("make", [limited, lifetimes])
def test_an_effect_is_the_slope_of_the_predictions(make):
    model = make()
    up, down = (model.predict(D.with_columns(pl.col("x") + step)) for step in (1e-5, -1e-5))
    assert model.effects(D)["estimate"][0] == pytest.approx((up - down).mean() / 2e-5, rel=1e-6)


@pytest.mark.filterwarnings("ignore:extrapolation")
@pytest.mark.parametrize("make", [limited, lifetimes])
def test_leaving_each_row_out_agrees_with_refits(make):
    few, model = D.head(25), make()
    losses = [
        make(data=few.filter(pl.int_range(len(few)) != row)).score(few[row])["loss"]
        for row in range(len(few))
    ]
    found = lw.cross_validate(model.formula, few, loss=model.loss, folds=len(few))
    assert found.scores[0] == pytest.approx(np.mean(losses), rel=1e-6)


def test_a_mean_of_several_scores_is_exported_only_if_the_loss_writes_it():
    assert "EXP" in lifetimes().to_sql().upper()
    with pytest.raises(lw.UsageError, match="the mean of the loss"):
        limited().to_sql()


@pytest.mark.parametrize("method", ["forward", "lasso"])
def test_a_search_counts_and_names_the_terms_of_several_scores(method):
    formula = "censored(y, low=0, high=2) ~ z + x"
    options = {"alphas": [0.1, 1e-9]} if method == "lasso" else {}
    model = lw.select(
        formula, D, method=method, loss="censored_logistic", criterion="aic", **options
    )
    assert model.path["score"][-1] == pytest.approx(limited().aic)
    assert model._fit.selection.traced == ["z", "x"]


@pytest.mark.parametrize("make", [limited, lifetimes])
def test_a_report_is_whole(make, tmp_path):
    make().report(tmp_path / "report.html", D)
    page = (tmp_path / "report.html").read_text()
    assert "The effect of x" in page
    assert "on held-out rows" in page
    assert "picture is left out" not in page
