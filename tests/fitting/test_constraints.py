"""Constrained fits, against SciPy and against the free fit of the model that is left."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import lsq_linear, minimize, nnls

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:.*(overdispersed|extrapolation|only 3 clusters)")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4)) + RANDOM.normal(size=(300, 1)) / 2 + [0, 3, -1, 0]
SCORE = (X - X.mean(axis=0)) @ [0.5, 0.3, -0.4, 0.2]
ROWS = pl.DataFrame(
    {
        **dict(zip("abcd", X.T, strict=True)),
        "y": 1 + SCORE + RANDOM.normal(size=300),
        "count": RANDOM.poisson(np.exp(1 + SCORE) * RANDOM.gamma(3, 1 / 3, 300))
        * (RANDOM.random(300) < 0.75),
        "t": RANDOM.exponential(np.exp(SCORE)),
        "event": RANDOM.random(300) < 0.8,
        "rank": np.digitize(SCORE + RANDOM.logistic(size=300), [-0.7, 0.7]),
        "g": RANDOM.choice(list("pqr"), 300),
        "site": RANDOM.integers(15, size=300),
        "w": RANDOM.uniform(0.5, 2, 300),
    }
)
Y, TERMS = ROWS["y"].to_numpy(), "a + b + c + d"
ONES = np.column_stack([np.ones(300), X])
SOLVERS = pytest.mark.parametrize("solver", ["direct", "newton"])


def coef(model):
    return np.array(list(model.to_dict()["coef"].values()), dtype=float)


def close(found, expected, rtol=1e-7, atol=0.0):
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=atol)


@SOLVERS
@pytest.mark.parametrize("units", [[1, 1, 1, 1], [1e-9, 1e7, 1e9, 3]])
def test_bounds_are_met_exactly_in_any_units(solver, units):
    rows = ROWS.with_columns(pl.col(name) * unit for name, unit in zip("abcd", units, strict=True))
    text = f". >= 0, a <= {0.1 / units[0]!r}, Intercept >= 0.7"
    model = lw.fit(f"y ~ {TERMS}", rows, constraints=text, solver=solver)
    high = [np.inf, 0.1, np.inf, np.inf, np.inf]
    expected = lsq_linear(ONES, Y, ([0.7, 0, 0, 0, 0], high), method="bvls").x
    close(coef(model) * [1, *units], expected, 1e-10)
    assert coef(model)[[0, 1, 3]].tolist() == [0.7, 0.1 / units[0], 0.0]
    assert model.to_dict()["binding"] == ["c >= 0", *text.split(", ")[1:]]
    assert "Binding: 'c >= 0'" in str(model.summary())


@SOLVERS
@pytest.mark.parametrize(
    "options",
    [{}, {"cov": "hc3"}, {"cluster": "site", "weights": "w"}, {"cluster": "site", "cov": "jk"}],
    ids=str,
)
def test_errors_take_what_binds_as_equalities(solver, options):
    text = "c >= 0, a + b = 1, d <= 5"
    model = lw.fit(f"y ~ {TERMS}", ROWS, constraints=text, solver=solver, **options)
    left = lw.fit("y ~ I(a - b) + d + offset(b)", ROWS, **options)
    ours, theirs = model.to_dict(), left.to_dict()
    intercept, a, d = theirs["std_error"].values()
    close(list(ours["std_error"].values()), [intercept, a, a, 0, d])
    for key in "sigma", "aic":
        close(ours[key], theirs[key])
    assert ours["covariance"] == theirs["covariance"]
    close(model.test("a = d").statistic, left.test("I(a - b) = d").statistic)
    assert model.tidy().filter(term="c")["p_value"].fill_nan(None).item() is None


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"loss": "huber"}),
        ("count", {"loss": "poisson", "cluster": "site"}),
        ("count", {"loss": "negative_binomial"}),
        ("t", {"loss": "gamma"}),
        ("I(y > 1)", {"loss": "probit", "cov": "hc1"}),
        ("rank", {"loss": "ordinal"}),
        ("censored(I(pmax(y, 0)), low=0)", {"loss": "tobit"}),
        ("Surv(t, event)", {"loss": "weibull"}),
        ("Surv(I(1 / t), event)", {"loss": "cox"}),
    ],
    ids=lambda one: one["loss"] if isinstance(one, dict) else "",
)
def test_each_loss_equals_the_model_that_is_left(response, options):
    model = lw.fit(f"{response} ~ {TERMS}", ROWS, constraints=". >= 0, a = b", **options).to_dict()
    left = lw.fit(f"{response} ~ I(a + b) + d", ROWS, **options).to_dict()
    assert model["binding"] == ["c >= 0", "a = b"]
    for key in "coef", "std_error":
        expected = {name.replace("I(a + b)", "a"): one for name, one in left[key].items()}
        expected |= {"b": expected["a"], "c": 0.0}
        close([model[key][name] for name in expected], list(expected.values()), 1e-6)
    assert model["aic"] == pytest.approx(left["aic"])


def test_a_model_of_the_zeros_has_its_own_terms():
    options = {"loss": "zero_inflated_poisson"}
    model = lw.fit("count ~ a + c | a + d", ROWS, constraints="c >= 0, zero|d = 0", **options)
    left = lw.fit("count ~ a | a", ROWS, **options).to_dict()
    for key in "coef", "std_error":
        close([model.to_dict()[key][name] for name in left[key]], list(left[key].values()), 1e-6)


def test_slopes_shared_between_classes():
    model = lw.fit("C(rank) ~ a + c", ROWS, constraints="1|a = 2|a, . >= 0")
    z, labels = ONES[:, [0, 1, 3]], ROWS["rank"].to_numpy()

    def cost(b):
        scores = z @ np.column_stack([np.zeros(3), b[:3], [b[3], b[1], b[4]]])
        return np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[np.arange(300), labels])

    bounds = [(None, None), (0, None), (0, None), (None, None), (0, None)]
    expected = minimize(cost, np.zeros(5), bounds=bounds, method="SLSQP", tol=1e-15).x
    close(coef(model), expected[[0, 1, 2, 3, 1, 4]], atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize(
    ("loss", "solver"), [("squared", "direct"), ("squared", "newton"), ("poisson", "auto")]
)
def test_penalties(l1_ratio, loss, solver):
    response, alpha = ("y", 0.1) if loss == "squared" else ("count", 0.4)
    options = {"alpha": alpha, "l1_ratio": l1_ratio, "loss": loss, "solver": solver}
    model = lw.fit(f"{response} ~ {TERMS}", ROWS, constraints="a - c <= 0.2, b >= 0.3", **options)
    y, scales = ROWS[response].to_numpy(), X.std(axis=0)

    def slopes(p):  # of their positive and negative parts
        return p[1:5] - p[5:]

    def cost(p):
        s, b = p[0] + X @ slopes(p), slopes(p) * scales
        mean = np.mean((y - s) ** 2 / 2 if loss == "squared" else np.exp(s) - y * s)
        return mean + alpha * (l1_ratio * (p[1:5] + p[5:]) @ scales + (1 - l1_ratio) * b @ b / 2)

    def slack(p):
        return [0.2 - slopes(p)[0] + slopes(p)[2], slopes(p)[1] - 0.3]

    bounds, rules = [(-5, 5)] + [(0, 5)] * 8, {"type": "ineq", "fun": slack}
    p = minimize(cost, np.zeros(9), bounds=bounds, constraints=rules, tol=1e-15).x
    close(coef(model), [p[0], *slopes(p)], atol=2e-6)
    assert (coef(model)[1:] == 0).tolist() == (np.abs(slopes(p)) < 1e-7).tolist()


@SOLVERS
def test_more_columns_than_rows(solver):
    x = np.random.default_rng(1).random((12, 30))
    y = np.random.default_rng(2).normal(size=12) + 1
    model = lw.fit_arrays(x, y, intercept=False, constraints=". >= 0", solver=solver)
    close(coef(model), nnls(x, y)[0], 1e-9)


@SOLVERS
def test_repeated_columns_are_dropped_only_if_that_changes_nothing(solver):
    rows = ROWS.with_columns(e=pl.col("a") - pl.col("c"), empty=0.0)
    kept = lw.fit("y ~ a + c + e", rows, constraints=". >= 0, a = 0", solver=solver)
    columns = np.column_stack([X[:, 2], X[:, 0] - X[:, 2]])
    close(coef(kept)[1:], [0, *nnls(columns - columns.mean(axis=0), Y - Y.mean())[0]])
    with pytest.warns(lw.LeastwiseWarning, match="dropped 'empty'"):
        model = lw.fit("y ~ a + c + empty", rows, constraints=". >= 0", solver=solver)
    close(coef(model), [*coef(lw.fit("y ~ a", rows)), 0, np.nan])
    with pytest.warns(lw.LeastwiseWarning, match="do not tell them apart"):
        model = lw.fit("y ~ a + I(2 * a)", rows, constraints=". >= 0", solver=solver)
    close(model.predict(rows), lw.fit("y ~ a", rows).predict(rows))


def test_a_bound_far_from_the_data():
    model = lw.fit("count ~ a", ROWS, loss="poisson", constraints="a >= 30")
    close(coef(model), [np.log(ROWS["count"].sum() / np.exp(30 * X[:, 0]).sum()), 30])


def test_many_rows_start_from_a_sample():
    rng = np.random.default_rng(3)
    x = rng.normal(size=(120_000, 3))
    y = rng.poisson(np.exp(x @ [0.3, -0.2, 0.1]))
    model = lw.fit_arrays(x, y, loss="poisson", constraints="x1 >= 0, x0 = x2", batch_rows=20_000)
    intercept, slope = coef(lw.fit_arrays(x @ [[1], [0], [1]], y, loss="poisson"))
    close(coef(model), [intercept, slope, 0, slope], 1e-9)


def test_they_hold_in_the_refits_of_robustness():
    def a_of(formula, rows, text):
        return coef(lw.fit(formula, rows, constraints=text))[1]

    text = "c >= 0, a + b = 1, d >= 0.01"
    model = lw.fit(f"y ~ {TERMS}", ROWS, constraints=text, cluster="g")
    found = model.robustness("a", ROWS).to_dict()
    close(found["without_term"]["b"], 1.0)
    close(found["without_term"]["c"], a_of("y ~ a + b + d", ROWS, "a + b = 1, d >= 0.01"))
    assert found["without_term"]["d"] is None
    close(
        found["without_cluster"]["p"], a_of(f"y ~ {TERMS}", ROWS.filter(pl.col("g") != "p"), text)
    )
    with pytest.raises(lw.UsageError, match="constraints fix 'c'"):
        model.robustness("c", ROWS)


@pytest.mark.parametrize("options", [{}, {"loss": "poisson", "cov": "hc1"}], ids=str)
def test_leverages_are_those_of_the_model_that_is_left(options):
    model = lw.fit("count ~ a + b + c", ROWS, constraints="a = b, c >= 0", **options)
    left = lw.fit("count ~ I(a + b)", ROWS, **options)
    for name in "leverage", "cooks_distance":
        close(model.diagnose(ROWS)[name], left.diagnose(ROWS)[name], 1e-6)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_anova_tests_what_is_left_free(kind):
    model = lw.fit("y ~ a + c + g", ROWS, constraints="c >= 0, g[T.q] = g[T.r]")
    found, left = model.anova(type=kind), lw.fit("y ~ a + I(g != 'p')", ROWS).anova(type=kind)
    assert found["df"].to_list() == [1, 0, 1]
    close(found["statistic"].drop_nulls(), left["statistic"])


def test_what_the_constraints_settle_is_not_tested():
    model = lw.fit("y ~ a + b + g", ROWS, constraints="0.3 * a + 0.7 * b = 1, g[T.q] = g[T.r]")
    for hypothesis in "3 * a + 7 * b = 1", "a = b = 0":
        with pytest.raises(lw.UsageError, match="constraints that bind settle"):
            model.test(hypothesis)
    with pytest.raises(lw.UsageError, match="where constraints bind"):
        lw.compare([model, lw.fit("y ~ a + b + g + c", ROWS)])
    for adjust in "holm", "tukey":
        pairs = model.contrasts(ROWS, "g", adjust=adjust)
        assert pairs["std_error"][-1] == 0
        assert pairs["p_value"].fill_nan(None).is_null().to_list() == [False, False, True]


def test_each_response_keeps_to_them():
    both = lw.fit("c(y, t) ~ a + c", ROWS, constraints=". >= 0")
    close(coef(both["t"]), [*coef(lw.fit("t ~ a", ROWS)), 0])


def test_a_fold_that_lacks_a_constrained_level_is_named():
    with pytest.raises(lw.DataError, match=r"without .* no coefficient 'g\[T.q\]'"):
        lw.cross_validate("y ~ a + g", ROWS, fold_column="g", constraints="g[T.q] >= 0")


@SOLVERS
def test_powers_of_a_year(solver):
    rows = ROWS.with_columns(year=2000 + 5 * pl.col("a"))
    powers = "year + I(year^2) + I(year^3)"
    model = lw.fit(f"y ~ {powers} + c", rows, constraints="c >= 0", solver=solver).to_dict()
    left = lw.fit(f"y ~ {powers}", rows).to_dict()
    for key in "coef", "std_error":
        close(list(model[key].values()), [*left[key].values(), 0], 1e-6)


def test_a_bound_ends_separation_only_on_its_own_side():
    rows = ROWS.with_columns(hit=pl.col("a") > 0)
    assert coef(lw.fit("hit ~ a", rows, constraints="a <= 3"))[1] == 3
    with pytest.warns(lw.LeastwiseWarning, match="no finite fit is best"):
        assert not lw.fit("hit ~ a", rows, constraints="a >= 3").to_dict()["converged"]


def test_constraints_that_do_not_bind_change_nothing():
    for options in {}, {"loss": "poisson"}:
        model = lw.fit("count ~ a + g", ROWS, constraints="-9 <= . <= 9", **options)
        close(
            model.tidy()["std_error"], lw.fit("count ~ a + g", ROWS, **options).tidy()["std_error"]
        )
        assert "No constraint binds" in str(model.summary())


@pytest.mark.parametrize("options", [{}, {"alpha": 0.05, "l1_ratio": 1}], ids=str)
def test_update_merge_and_saving(options, tmp_path):
    def fit(rows):
        return lw.fit(f"y ~ {TERMS}", rows, constraints=[". >= 0", "a + d = 1"], **options)

    whole = fit(ROWS)
    fit(ROWS[:9]).save(tmp_path / "first.json")
    first = lw.load(tmp_path / "first.json")
    whole.save(tmp_path / "whole.json")
    assert lw.load(tmp_path / "whole.json").to_dict() == whole.to_dict()
    for pooled in first.update(ROWS[9:]), lw.merge([first, fit(ROWS[9:])]):
        close(coef(pooled), coef(whole), 1e-11)
        close(pooled.tidy()["std_error"].to_numpy(), whole.tidy()["std_error"].to_numpy())


@pytest.mark.parametrize(
    "options", [{}, {"alpha": 0.1, "l1_ratio": 1.0}, {"loss": "poisson"}], ids=str
)
def test_they_hold_in_each_fold_and_group(options):
    rows, formula = ROWS.with_columns(fold=pl.col("site") % 3), f"count ~ {TERMS}"
    options = options | {"constraints": ". >= 0, Intercept <= 0"}
    squares, groups = 0.0, lw.fit(formula, rows, by="fold", **options)
    for fold in range(3):
        held = rows.filter(fold=fold)
        model = lw.fit(formula, rows.filter(pl.col("fold") != fold), **options)
        squares += np.sum((held["count"].to_numpy() - np.asarray(model.predict(held))) ** 2)
        close(coef(groups[fold]), coef(lw.fit(formula, held, **options)))
    options |= {"fold_column": "fold", "metric": "mse"}
    [found] = lw.cross_validate(formula, rows, **options).scores
    close(found, squares / 300)

    options |= {"alpha": 0.0, "l1_ratio": 1.0}
    chosen = lw.select(formula, rows, method="lasso", alphas=[0.3, 0.1], **options).to_dict()
    [expected] = lw.cross_validate(formula, rows, **options | {"alpha": 0.1}).scores
    close(chosen["path"][1]["score"], expected, 1e-6)
    assert chosen["coef"]["c"] == 0 >= chosen["coef"]["Intercept"]


def test_leaving_out_each_row():
    rows = ROWS[:12]
    fits = [
        lw.fit("y ~ a + c", rows[:j].vstack(rows[j + 1 :]), constraints="a = c") for j in range(12)
    ]
    errors = [Y[j] - fit.predict(rows[j])[0] for j, fit in enumerate(fits)]
    [found] = lw.cross_validate("y ~ a + c", rows, folds="loo", constraints="a = c").scores
    close(found, np.mean(np.square(errors)))


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        ("y ~ a | site", {}, "do not combine with constraints"),
        ("y ~ a", {"loss": "quantile(0.5)"}, "second derivative"),
        ("y ~ a", {"solver": "sgd"}, "cannot keep to constraints"),
        ("y ~ a", {"constraints": {"a": 0}}, "text, or a list"),
        ("y ~ b", {}, "no coefficient 'a'"),
        (
            "y ~ a + b + c",
            {"constraints": "a + b = -1, . >= 0"},
            "satisfy 'a \\+ b = -1', 'a >= 0' and 'b >= 0' together",
        ),
        ("count ~ a", {"constraints": "1 <= a <= 0", "loss": "poisson"}, "'1 <= a' and 'a <= 0'"),
    ],
)
def test_refusals(formula, options, reason):
    with pytest.raises(lw.UsageError, match=reason):
        lw.fit(formula, ROWS, **{"constraints": "a >= 0"} | options)


def test_selection_that_cannot_keep_them_is_refused():
    for options in (
        {"method": "forward"},
        {"method": "pcr"},
        {"method": "lasso", "criterion": "bic"},
    ):
        with pytest.raises(lw.UsageError, match="constraints"):
            lw.select(f"y ~ {TERMS}", ROWS, constraints=". >= 0", **options)


def test_the_command(run, tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    flags = ["--constraints", ". >= 0", "--constraints", "a <= 0.25", "--batch-rows", 7]
    found = json.loads(run("fit", "y ~ a + c", "rows.csv", *flags, "--json").stdout)
    assert found["constraints"] == ". >= 0, a <= 0.25"
    assert found["binding"] == ["c >= 0", "a <= 0.25"]
    assert found["coef"] == {
        "Intercept": pytest.approx(np.mean(Y - X[:, 0] / 4)),
        "a": 0.25,
        "c": 0,
    }
