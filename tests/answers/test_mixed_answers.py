"""Tests, comparisons, averages and tables of fits with random effects or smooths."""

import json

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import leastwise as lw
from leastwise.cli.commands import commands


@pytest.fixture(scope="module")
def field():
    """A balanced split plot: 6 blocks × 3 varieties in plots × 4 doses within each."""
    rng = np.random.default_rng(3)
    block, variety, dose = np.indices((6, 3, 4)).reshape(3, -1)
    noise = 2 * rng.normal(size=6)[block] + 1.5 * rng.normal(size=(6, 3))[block, variety]
    return pl.DataFrame(
        {
            "block": block,
            "variety": np.array(list("abc"))[variety],
            "dose": np.array(list("pqrs"))[dose],
            "y": variety + 0.3 * dose + noise + rng.normal(size=72),
        }
    )


@pytest.fixture(scope="module")
def split_plot(field):
    return lw.fit("y ~ variety * dose + (1 | block/variety)", field)


@pytest.fixture(scope="module")
def panel():
    """Unbalanced, with a random slope in z and a curve in x."""
    rng, n = np.random.default_rng(5), 160
    g = np.sort(rng.integers(0, 16, n))
    z, x, c = rng.normal(size=n) + g / 16, rng.uniform(0, 6, n), rng.choice(["a", "b"], n)
    score = rng.normal(size=16)[g] + (0.5 + 0.7 * rng.normal(size=16)[g]) * z
    y = score + rng.normal(size=n)
    columns = {"g": g, "z": z, "x": x, "c": c, "y": y, "curved": y + 2 * np.sin(x)}
    return pl.DataFrame(columns | {"count": rng.poisson(np.exp(score / 2)), "kind": g % 2})


def mean_squares(field):
    """Of varieties, whole plots' error, doses, and the error within plots."""
    y = field["y"].to_numpy().reshape(6, 3, 4)
    plots, cells = y.mean(axis=2), y.mean(axis=0)
    between = plots - plots.mean(axis=0) - plots.mean(axis=1, keepdims=True) + y.mean()
    within = y - plots[..., None] - cells + cells.mean(axis=1, keepdims=True)
    of_varieties, of_doses = 24 * plots.mean(axis=0).var(ddof=1), 18 * cells.mean(0).var(ddof=1)
    return of_varieties, 4 * (between**2).sum() / 10, of_doses, (within**2).sum() / 45


def deviance(y, x, g, reml=False):
    """−2 log L of a random intercept, at its least and at a variance of 0. Taking a share of each
    group's mean out of its rows makes them independent."""
    df = len(y) - (x.shape[1] if reml else 0)
    sizes, both = np.bincount(g), np.column_stack([x, y])
    means = np.column_stack([np.bincount(g, one) / sizes for one in both.T])

    def at(ratio):
        left = both - (means * (1 - (1 + ratio * sizes[:, None]) ** -0.5))[g]
        wx, wy = left[:, :-1], left[:, -1]
        squares = ((wy - wx @ np.linalg.lstsq(wx, wy)[0]) ** 2).sum()
        value = np.log1p(ratio * sizes).sum() + df * (1 + np.log(2 * np.pi * squares / df))
        return value + (np.linalg.slogdet(wx.T @ wx)[1] if reml else 0.0)

    return optimize.minimize_scalar(at, bounds=(0, 10), options={"xatol": 1e-6}).fun, at(0.0)


@pytest.mark.parametrize("kind", [1, 2, 3])
def test_a_split_plot_has_the_classical_tests(field, split_plot, kind):
    varieties, plots, doses, error = mean_squares(field)
    found = split_plot.anova(type=kind)
    assert found["df_denominator"].to_list() == pytest.approx([10, 45, 45], rel=1e-4)
    assert found["statistic"][:2].to_list() == pytest.approx(
        [varieties / plots, doses / error], 1e-4
    )


def test_contrasts_in_a_split_plot_have_the_error_of_their_stratum(field, split_plot):
    _, plots, _, error = mean_squares(field)
    for column, variance, df in ("variety", 2 * plots / 24, 10), ("dose", 2 * error / 18, 45):
        first = split_plot.contrasts(field, column).row(0, named=True)
        assert (first["std_error"], first["df"]) == pytest.approx((variance**0.5, df), rel=1e-4)
        assert first["groups"] == "typical"
    pooled = plots + 3 * error
    first = split_plot.contrasts(field, "variety", at={"dose": "p"}).row(0, named=True)
    assert first["df"] == pytest.approx(pooled**2 / (plots**2 / 10 + 9 * error**2 / 45), rel=1e-4)


def test_a_plot_keeps_its_effect_under_another_variety(field, split_plot):
    rows = field.filter(pl.col("block") == 0)
    typical, these = (
        split_plot.contrasts(rows, "variety", groups=one)["estimate"].to_list()
        for one in ("typical", "these")
    )
    assert these == pytest.approx(typical)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    ("formula", "loss"),
    [
        ("y ~ z + c + (z + c || g)", "squared"),
        ("count ~ z + c + (z | g)", "poisson"),
        ("y ~ z + c + (I(z^2) | g)", "squared"),
    ],
)
def test_effects_are_the_changes_in_the_predictions(panel, formula, loss):
    model = lw.fit(formula, panel, loss=loss)
    for groups, rows in ("these", panel), ("typical", panel.with_columns(g=99)):

        def mean(rows=rows, **columns):
            return model.predict(rows.with_columns(**columns)).mean()

        slope = (mean(z=pl.col("z") + 1e-5) - mean(z=pl.col("z") - 1e-5)) / 2e-5
        at_a, at_b = mean(c=pl.lit("a")), mean(c=pl.lit("b"))
        found = dict(model.effects(panel, groups=groups)["term", "estimate"].rows())
        assert found == pytest.approx({"z": slope, "c[T.b]": at_b - at_a}, rel=1e-6)
        means = model.means(panel, "c", groups=groups)["estimate"].to_list()
        assert means == pytest.approx([at_a, at_b])


def test_one_group_has_its_own_slope_and_no_error(panel):
    model = lw.fit("y ~ z + (z | g)", panel)
    own = model.random_effects().filter(level="3", term="z")["effect"].item()
    with pytest.warns(lw.LeastwiseWarning, match="one group"):
        found = model.effects(panel, at={"g": 3}, groups="these")
    assert found["estimate", "std_error"].row(0) == (pytest.approx(model["z"] + own), None)
    with pytest.raises(lw.UsageError, match="typical group"):
        model.effects(panel, at={"g": 3})
    with pytest.raises(lw.UsageError, match="never saw"):
        model.effects(panel, at={"g": 99}, groups="these")
    with pytest.raises(lw.UsageError, match="with random effects"):
        lw.fit("y ~ z", panel).effects(panel, groups="these")


def test_likelihood_ratios_and_profiles_are_of_maximum_likelihood(panel):
    model = lw.fit("y ~ z + c + (1 | g)", panel)
    y, g, z = (panel[name].to_numpy() for name in "ygz")
    x = np.column_stack([np.ones(len(y)), z, panel["c"] == "b"])
    least = deviance(y, x, g)[0]
    gains = [deviance(y, np.delete(x, j, axis=1), g)[0] - least for j in (1, 2)]
    for kind in 2, 3:
        found = model.anova(panel, type=kind)["statistic"].to_list()
        assert found == pytest.approx(gains, abs=1e-5)
    for end in model.intervals(panel, of="z")["conf_low", "conf_high"].row(0):
        rise = deviance(y - end * z, x[:, [0, 2]], g)[0] - least
        assert rise == pytest.approx(stats.chi2.isf(0.05, 1), rel=1e-3)


def test_a_variance_is_tested_at_its_boundary(panel):
    formulas = "y ~ z + (z | g)", "y ~ z", "y ~ z + (1 | g)"
    found = lw.compare([lw.fit(one, panel) for one in formulas])
    x = np.column_stack([np.ones(panel.height), panel["z"]])
    mixed, plain = deviance(panel["y"].to_numpy(), x, panel["g"].to_numpy(), reml=True)
    assert found["model"].to_list() == [2, 3, 1]
    assert found["log_likelihood"][:2].to_list() == pytest.approx([-plain / 2, -mixed / 2])
    _, first, second = found["statistic"]
    tails = stats.chi2.sf(first, 1) / 2, stats.chi2.sf(second, [1, 2]).mean()
    assert found["p_value"][1:].to_list() == pytest.approx(tails, rel=1e-8, abs=0)


def test_reml_never_compares_different_terms(panel):
    formulas = "y ~ z + (1 | g)", "y ~ z + c + (1 | g)"
    with pytest.raises(lw.UsageError, match="reml=False"):
        lw.compare([lw.fit(one, panel) for one in formulas])
    with pytest.raises(lw.UsageError, match="some by maximum"):
        lw.compare([lw.fit(formulas[0], panel), lw.fit("y ~ z + (z | g)", panel, reml=False)])
    with pytest.raises(lw.UsageError, match="not nested"):
        lw.compare([lw.fit(formulas[0], panel), lw.fit("y ~ z + (0 + z | g)", panel)])
    small, large = (lw.fit(one, panel, reml=False) for one in formulas)
    gain = 2 * (large.log_likelihood - small.log_likelihood)
    assert lw.compare([small, large])["p_value"][1] == pytest.approx(stats.chi2.sf(gain, 1))


def test_a_smooth_is_one_row_with_its_own_test(panel):
    model = lw.fit("curved ~ c + s(x) + z", panel)
    own = model.smooths["s(x)"]
    for kind in 1, 2, 3:
        row = model.anova(type=kind).filter(term="s(x)").row(0, named=True)
        assert (row["df"], row["p_value"], row["type"]) == (own["df"], own["p_value"], "III")
    plain = model.anova(type=3).filter(term="z")["statistic"].item()
    assert plain == pytest.approx(model.tidy().filter(term="z")["statistic"].item() ** 2)
    assert model.test("s(x) = 0").p_value == own["p_value"]
    for hypothesis in "s(x), z", "s(x)[2]":
        with pytest.raises(lw.UsageError, match="penalised basis"):
            model.test(hypothesis)


def test_a_smooth_does_not_stand_in_for_a_held_intercept(panel):
    model = lw.fit("curved ~ s(x, k=6)", panel)
    found, wald = model.intervals(panel), model.tidy().row(0, named=True)
    assert found["term"].to_list() == ["Intercept"]
    assert found["conf_low"][0] == pytest.approx(wald["conf_low"], abs=0.1 * wald["std_error"])


def test_smooths_are_compared_by_their_degrees_of_freedom(panel):
    line, curve = lw.fit("curved ~ x", panel), lw.fit("curved ~ s(x)", panel)
    row = lw.compare([curve, line]).row(1, named=True)
    df = curve.smooths["s(x)"]["df"] - 1
    f = (line.deviance - curve.deviance) / df / curve.sigma**2
    assert (row["model"], row["df"], row["statistic"]) == pytest.approx((1, df, f))
    straight = panel.with_columns(x=pl.int_range(pl.len()) // 2).with_columns(
        y=pl.col("x") + (-1.0) ** pl.int_range(pl.len())
    )
    found = lw.compare([lw.fit("y ~ x", straight), lw.fit("y ~ s(x)", straight)])
    assert found["p_value"][1] > 0.99


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("has_singleton", [False, True])
def test_hausman_is_the_test_of_the_groups_means(panel, has_singleton):
    """Mundlak's regression, by least squares under the random effects' own covariance."""
    if has_singleton:
        panel = pl.concat([panel, panel[:1].with_columns(g=pl.lit(50, pl.Int64))])
    random, absorbed = (lw.fit(f"y ~ z + x + kind {end}", panel) for end in ("+ (1 | g)", "| g"))
    means = panel.select(pl.col("z", "x").mean().over("g")).to_numpy()
    x = np.column_stack([means, panel["z", "x", "kind"].to_numpy(), np.ones(panel.height)])
    g, ratio = panel["g"].to_numpy(), (random.random_sd["g"]["Intercept"] / random.sigma) ** 2
    weighted = np.linalg.solve(np.eye(len(g)) + ratio * (g[:, None] == g), x).T
    inverse = np.linalg.inv(weighted @ x)
    coef = (inverse @ weighted @ panel["y"].to_numpy())[:2]
    expected = coef @ np.linalg.solve(inverse[:2, :2], coef) / absorbed.sigma**2
    row = lw.compare([absorbed, random]).row(1, named=True)
    assert (row["test"], row["df"]) == ("Hausman", 2)
    assert row["statistic"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_hausman_leaves_out_slopes_that_absorbing_confounds(people):
    rows = people.with_columns(age=pl.col("year") - 1970 + pl.col("unit") % 7)
    for terms in "z + C(year)", "z + age + C(year)":
        pair = [lw.fit(f"y ~ {terms} {end}", rows) for end in ("+ (1 | unit)", "| unit")]
        assert lw.compare(pair)["df"][1] == 1
    with pytest.raises(lw.UsageError, match="same terms"):
        lw.compare([pair[0], lw.fit("y ~ z | unit", rows)])
    with pytest.raises(lw.UsageError, match="classical errors"):
        lw.compare([pair[0], lw.fit(f"y ~ {terms} | unit", rows, cluster="unit")])


def test_a_table_has_sds_levels_and_edf_but_no_basis(panel):
    model = lw.fit("curved ~ z + s(x) + (z | g)", panel)
    text = lw.table([lw.fit("curved ~ z", panel), model], "csv")
    rows = dict(pl.read_csv(text.encode(), infer_schema=False)["term", "estimate (2)"].rows())
    assert not [name for name in rows if "[" in name]
    assert float(rows["sd of z | g"]) == model.random_sd["g"]["z"]
    assert float(rows["edf of s(x)"]) == model.smooths["s(x)"]["edf"]
    assert float(rows["Restricted log-likelihood"]) == model.log_likelihood
    assert (rows["Levels of g"], rows["Log-likelihood"]) == ("16", None)


def test_what_takes_rows_as_independent_is_refused(panel):
    model = lw.fit("y ~ z + (1 | g)", panel)
    with pytest.raises(lw.UsageError, match="share a random effect"):
        model.intervals(panel, method="bootstrap")
    with pytest.raises(lw.UsageError, match="independent"):
        model.robustness("z", panel)
    with pytest.raises(lw.UsageError, match="no joint test"):
        lw.fit("c(y, curved) ~ z + (1 | g)", panel).anova()
    with pytest.raises(lw.UsageError, match="constraint"):
        lw.fit("y ~ c + s(z, monotone='increasing', k=5)", panel).anova(panel)


def test_the_cure_for_overdispersion_is_one_that_random_effects_take(panel):
    rows = panel.with_columns(pl.col("count") * 6)
    with pytest.warns(lw.LeastwiseWarning, match="loss='negative_binomial'"):
        lw.fit("count ~ z + (1 | g)", rows, loss="poisson")


def test_the_commands_answer_from_saved_models(panel, tmp_path):
    def run(*words):
        found = CliRunner().invoke(commands, list(map(str, words)), catch_exceptions=False)
        return found.stdout

    small, large, rows = (tmp_path / name for name in ("small.json", "large.json", "rows.csv"))
    lw.fit("curved ~ z + s(x) + (1 | g)", panel).save(small)
    (model := lw.fit("curved ~ z + s(x) + (z | g)", panel)).save(large)
    panel.write_csv(rows)
    assert "for a typical group" in run("effects", large, rows)
    found = json.loads(run("effects", large, rows, "--groups", "these", "--json"))
    assert found["groups"] == "these"
    assert found["estimate"]["z"] == pytest.approx(model.effects(panel, groups="these")[0, 1])
    found = json.loads(run("anova", large, "--json"))
    assert found["p_value"]["s(x)"] == model.smooths["s(x)"]["p_value"]
    for text in run("compare", small, large), run("anova", large), run("anova", large, rows):
        assert max(map(len, text.splitlines())) <= 80
