import csv
import html.parser
import io
import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
import scipy.stats
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.stats import diagnostic, stattools

import leastwise as lw

NASTY = ["=1+1", "a_b & $c^2$ 5% #{~}", "<b>|*x*|</b>", "[1]\\\\", "\\input{x}"]


def test_the_covariance_and_one_coefficient(people):
    model = lw.fit("y ~ age * z", people, cov="hc1")
    peer = smf.ols("y ~ age * z", people.to_pandas()).fit(cov_type="HC1")
    np.testing.assert_allclose(model.covariance, peer.cov_params(), rtol=1e-9)
    assert model["z:age"] == model["age:z"] == pytest.approx(peer.params["age:z"])
    with pytest.raises(KeyError, match="Did you mean 'age'"):
        model["ages"]


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("age / z = 1", lambda b: b[1] / b[2] - 1),
        ("exp(age) * z^2", lambda b: np.exp(b[1]) * b[2] ** 2),
        ("-z ** age = log(z) + sqrt(age)", lambda b: -(b[2] ** b[1]) - np.log(b[2]) - b[1] ** 0.5),
    ],
)
def test_any_smooth_function(people, text, function):
    model = lw.fit("y ~ age + z", people, cluster="unit")
    gradient = np.array([function(model.coef + 1e-20j * one).imag * 1e20 for one in np.eye(3)])
    found = model.test(text, level=0.9)
    assert found.estimate == pytest.approx(function(model.coef), rel=1e-12)
    assert found.std_error == pytest.approx(np.sqrt(gradient @ model.covariance @ gradient))
    assert found.conf_high - found.estimate == pytest.approx(1.699127 * found.std_error)  # t(29)


def test_nested_least_squares(people):
    formulas, table = ["y ~ age", "y ~ age + town", "y ~ age * town + z"], people.to_pandas()
    theirs = sm.stats.anova_lm(*(smf.ols(one, table).fit() for one in formulas))
    ours = lw.compare([lw.fit(one, people) for one in formulas[::-1]])
    assert ours["model"].to_list() == [3, 2, 1]
    np.testing.assert_allclose(ours["statistic"][1:], theirs["F"][1:])
    # The variance is the largest model's, and so are its degrees of freedom, as in R.
    expected = scipy.stats.f.sf(theirs["F"], theirs["df_diff"], theirs["df_resid"].min())
    np.testing.assert_allclose(ours["p_value"][1:], expected[1:])


def test_absorbed_effects_are_tested_as_their_dummies(people):
    small = lw.fit("y ~ age", people)
    ours, theirs = (
        lw.compare([small, lw.fit(one, people)]) for one in ("y ~ age | unit", "y ~ age + C(unit)")
    )
    assert ours["statistic"][1] == pytest.approx(theirs["statistic"][1])


def test_likelihood_ratios(people):
    def log_likelihood(terms):
        return smf.logit(f"ill ~ {terms}", people.to_pandas()).fit(disp=0).llf

    small, large = (
        lw.fit(f"ill ~ {it}", people, loss="logistic") for it in ("z", "z + age * town")
    )
    gain = 2 * (log_likelihood("z + age * town") - log_likelihood("z"))
    assert lw.compare([small, large])["statistic"][1] == pytest.approx(gain)
    expected = [
        ("z + age * town", "age * town"),
        ("z + age + town", "z + town"),
        ("z + age + town", "z + age"),
        ("z + age * town", "z + age + town"),
    ]
    np.testing.assert_allclose(
        large.anova(people)["statistic"],
        [2 * (log_likelihood(ours) - log_likelihood(less)) for ours, less in expected],
    )


def test_likelihood_ratios_of_arrays(people):
    x, y = people["age", "z"].to_numpy(), people["visits"].to_numpy()
    theirs = lw.fit("visits ~ age + z", people, loss="poisson").anova(people)
    ours = lw.fit_arrays(x, y, loss="poisson").anova(x, y)
    np.testing.assert_allclose(ours["statistic"], theirs["statistic"])


def test_robust_fits_are_compared_under_their_covariance(people):
    small, large = (lw.fit(one, people, cluster="unit") for one in ("y ~ z", "y ~ town + z"))
    row = lw.compare([small, large]).row(1, named=True)
    assert row["test"] == "Wald F"
    assert row["p_value"] == pytest.approx(large.test("town[T.b] = town[T.c] = 0").p_value)


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        (("y ~ z", {"where": "unit < 15"}), ("y ~ z + age", {"where": "unit >= 15"}), "same rows"),
        (("y ~ z", {}), ("y ~ z + age", {"where": "age > 21"}), "same rows"),
        (("y ~ z", {}), ("y ~ age + town", {}), "not nested"),
        (("y ~ z", {}), ("y ~ z + age", {"weights": "w"}), "differ in 'weights'"),
        (("y ~ z", {}), ("visits ~ z + age", {}), "differ in 'response'"),
    ],
)
def test_what_cannot_be_compared(people, first, second, words):
    with pytest.raises(lw.UsageError, match=words):
        lw.compare([lw.fit(formula, people, **options) for formula, options in (first, second)])


@pytest.mark.parametrize("solver", ["direct", "newton"])
def test_named_tests_of_the_residuals(people, solver):
    peer = smf.ols("y ~ age + z + town", people.to_pandas()).fit()
    pieces = (people[start : start + 7] for start in range(0, people.height, 7))
    found = lw.fit("y ~ age + z + town", people, solver=solver).residual_tests(pieces, lags=9)
    reset = diagnostic.linear_reset(peer, power=3, use_f=True)
    expected = [
        diagnostic.het_breuschpagan(peer.resid, peer.model.exog)[:2],
        (reset.statistic, reset.pvalue),
        diagnostic.acorr_breusch_godfrey(peer, nlags=9)[:2],
    ]
    np.testing.assert_allclose(found["statistic", "p_value"][[0, 1, 3]], expected, rtol=1e-7)
    assert found["statistic"][2] == pytest.approx(stattools.durbin_watson(peer.resid))


def test_the_p_value_of_durbin_and_watson_against_simulation():
    rng = np.random.default_rng(3)
    x, y = np.c_[np.arange(25), rng.normal(size=25).cumsum()], rng.normal(size=25)
    _, _, d, _, _, p_value = lw.fit_arrays(x, y).residual_tests(x, y).row(2)
    basis, noise = np.linalg.qr(np.c_[np.ones(25), x]).Q, rng.normal(size=(25, 200_000))
    simulated = stattools.durbin_watson(noise - basis @ (basis.T @ noise))
    assert p_value == pytest.approx(np.mean(simulated <= d), abs=0.005)


def test_inflation_in_a_classifier_is_that_of_its_information(people):
    model = lw.fit("ill ~ age + z + tool", people, loss="logistic")
    covariance = (
        smf.logit(model.formula, people.to_pandas()).fit(disp=0).cov_params().values[1:, 1:]
    )
    expected = covariance.diagonal() * np.linalg.inv(covariance).diagonal()
    np.testing.assert_allclose(model.vif(people)["vif"], expected, rtol=1e-7)


@pytest.fixture
def models(people):
    data = people.with_columns(g=pl.Series(np.resize(["0", *NASTY], people.height)))
    first = lw.fit("y ~ z:age + g", data.with_columns(pl.col("age") * 1e6))
    return {NASTY[0]: first, NASTY[1]: lw.fit("y ~ age:z + post | unit", data, cluster="unit")}


def test_a_table_has_each_figure_once(models):
    lines = lw.table(list(models.values()), terms=["post", "age:z"]).splitlines()
    second = models[NASTY[1]]
    assert lines[3].split() == ["post", f"{second['post']:.3f}" + "*" * lines[3].count("*")]
    assert lines[4].split() == [f"({second.std_error[0]:.3f})"]
    assert [line.split()[-2:] for line in lines if "unit effects" in line] == [["no", "yes"]]
    assert len([line for line in lines if ":" in line]) == 1


def test_names_stay_text(models):
    class Reader(html.parser.HTMLParser):
        found = ""

        def handle_data(self, data):
            self.found += data

    (reader := Reader()).feed(lw.table(models, "html"))
    assert all(name in reader.found for name in NASTY)
    rows = list(csv.reader(io.StringIO(lw.table(models, "csv", terms={"post": "=A1"}))))
    assert rows[1][0] == "'=A1"
    assert float(rows[1][4]) == models[NASTY[1]]["post"]
    lines = lw.table(models, "markdown").splitlines()[:-2]
    assert {line.replace("\\\\", "").replace("\\|", "").count("|") for line in lines} == {4}
    assert "<b>" not in "".join(lines)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_with_no_package(models, tmp_path):
    body = lw.table(models, "latex", terms={"post": NASTY[3], "age:z": "* é", "g": ""})
    page = f"\\documentclass{{article}}\\begin{{document}}{body}\\end{{document}}"
    (tmp_path / "page.tex").write_text(page, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "page.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout
