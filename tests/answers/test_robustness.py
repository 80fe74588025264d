import itertools
import json

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.inference.sandwich import jackknife

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
ROW = pl.int_range(pl.len()) + 1
CASES = {
    "plain": ("y ~ {}", {}),
    "weighted": ("y ~ {}", {"weights": "w", "where": "age > 22"}),
    "nested effects": ("y ~ {} | unit", {}),
    "crossed effects": ("y ~ {} | unit + year", {}),
    "instrumented": ("y ~ {} | z ~ tool", {}),
    "logistic": ("ill ~ {}", {"loss": "logistic"}),
    "absorbed counts": ("visits ~ {} | year", {"loss": "poisson"}),
    "median": ("y ~ {}", {"loss": "quantile(0.5)"}),
}


@pytest.mark.parametrize("case", CASES)
def test_every_figure_equals_a_refit(people, case):
    formula, options = CASES[case]

    def fitted(terms="post + age + town", rows=True, **more):
        more = more or {"cluster": "region"}
        return lw.fit(formula.format(terms), people.filter(rows), **options, **more)

    found = fitted().robustness("post", people)
    json.dumps(found.to_dict(), allow_nan=False)
    without = {"age": fitted("post + town")["post"], "town": fitted("post + age")["post"]}
    assert found.without_term == pytest.approx(without, rel=1e-7)
    for region in range(6):
        expected = fitted(rows=pl.col("region") != region)["post"]
        assert found.without_cluster[str(region)] == pytest.approx(expected, rel=1e-7)
    assert found.covariances["hc1"].std_error == pytest.approx(
        fitted(cov="hc1").test("post").std_error
    )
    assert found.covariances["clustered by region"].p_value == pytest.approx(found.p_value)
    if "unit" in formula:
        by_unit = fitted(cluster="unit").test("post").std_error
        assert found.covariances["clustered by unit"].std_error == pytest.approx(by_unit)
    flipped = fitted(rows=~ROW.is_in(found.sign_change.rows))
    assert flipped["post"] == pytest.approx(found.sign_change.estimate, rel=1e-6)
    assert flipped["post"] * found.estimate < 0
    changed = fitted(rows=~ROW.is_in(found.significance_change.rows)).test("post").p_value
    assert changed == pytest.approx(found.significance_change.p_value, rel=1e-5)
    assert (changed < 0.05) != (found.p_value < 0.05)
    assert (found.robustness_value is None) == any("omitted" in one for one in found.left_out)
    assert "'post'" in found.summary()


def test_no_fewer_rows_change_the_sign():
    rng = np.random.default_rng(4)
    x = rng.normal(size=16)
    y = 0.6 * x + rng.normal(size=16)
    found = lw.fit_arrays(x, y).robustness("x0", x, y)
    fewer = itertools.combinations(range(16), found.sign_change.n_rows - 1)
    slopes = [np.polyfit(np.delete(x, gone), np.delete(y, gone), 1)[0] for gone in fewer]
    assert found.sign_change.n_rows > 1
    assert min(np.multiply(slopes, found.estimate)) > 0


def test_a_confounder_of_the_robustness_value_erases_the_coefficient(people):
    share = lw.fit("y ~ z + age", people).robustness("z", people).robustness_value
    ones, rng = np.ones(people.height), np.random.default_rng(0)
    columns = np.c_[ones, people["age", "z", "y"], rng.normal(size=people.height)]
    basis, root = np.linalg.qr(columns)
    treatment, residual, noise = (basis * np.sign(root.diagonal())).T[2:]
    rest = np.sqrt(share) * residual + np.sqrt(1 - share) * noise
    confounder = np.sqrt(share) * treatment + np.sqrt(1 - share) * rest
    model = lw.fit("y ~ z + age + u", people.with_columns(u=confounder))
    assert model["z"] == pytest.approx(0, abs=1e-12)


def test_the_wild_bootstrap_against_refitting_every_draw(people):
    data = people.with_columns(g=pl.col("unit") % 12)
    found = lw.fit("y ~ post + age", data, cluster="g").robustness("post", data)
    x, y, g = np.c_[np.ones(data.height), data["post", "age"]], data["y"].to_numpy(), data["g"]
    signs = np.array(list(itertools.product([1, -1], repeat=12)))[:, g]
    inverse, members = np.linalg.pinv(x), np.eye(12)[g]

    def p_value(null):
        fit = x[:, ::2] @ np.linalg.lstsq(x[:, ::2], y - null * x[:, 1])[0] + null * x[:, 1]
        draws = fit + signs * (y - fit)
        coef = draws @ inverse.T
        errors = np.linalg.norm((draws - coef @ x.T) * inverse[1] @ members, axis=1)
        t = np.abs(coef[:, 1] - null) / errors
        return np.mean(t >= t[0] * (1 - 1e-9))

    drawn = found.wild_bootstrap
    assert drawn.p_value == pytest.approx(p_value(0.0), abs=0.01)
    assert [p_value(drawn.conf_low), p_value(drawn.conf_high)] == pytest.approx(
        [0.05] * 2, abs=0.01
    )


def test_one_treated_cluster(people):
    data = people.with_columns(post=pl.col("post") * (pl.col("unit") == 0))
    found = lw.fit("y ~ post | unit + year", data, cluster="unit").robustness("post", data)
    assert [name for name, value in found.without_cluster.items() if value is None] == ["0"]
    assert found.clusters.effective < 1.2
    assert "no test by clusters is reliable" in " ".join(found.summary().split())


def test_a_lost_baseline_is_no_estimate(people):
    model = lw.fit("ill ~ town + age", people, loss="logistic")
    found = model.robustness("town[T.b]", people, cluster="town").without_cluster
    assert (found["a"], found["b"]) == (None, None)
    assert found["c"] == pytest.approx(model["town[T.b]"], abs=0.1)


def test_a_repeated_term_takes_the_place_of_one_that_goes(people):
    found = lw.fit("y ~ z + age + I(2 * age)", people).robustness("z", people)
    assert list(found.without_term.values()) == pytest.approx([found.estimate] * 2)


def test_arrays_with_clusters(people):
    x, y, region = people["z", "age"].to_numpy(), people["y"], people["town"].to_numpy()
    ours = lw.fit_arrays(x, y, cluster=region).robustness("x0", x, y, cluster=region)
    theirs = lw.fit("y ~ z + age", people, cluster="town").robustness("z", people)
    assert ours.without_cluster == pytest.approx(theirs.without_cluster)


def test_other_rows_are_refused(people):
    with pytest.raises(lw.DataError, match="not the rows"):
        lw.fit("y ~ z", people).robustness("z", people.with_columns(pl.col("y").reverse()))


@pytest.mark.usefixtures("unrendered")
def test_the_commands(people, run, tmp_path):
    people.write_csv(tmp_path / "people.csv")
    run("fit", "y ~ post | unit", "people.csv", "-o", "small.json")
    flags = "-o", "large.json", "--report", "page.html", "--focus", "post"
    run("fit", "y ~ post + town | unit", "people.csv", *flags)
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert page.index('id="focus"') < page.index('id="summary"')
    model, data = lw.load(tmp_path / "large.json"), ("large.json", "people.csv")
    found = json.loads(run("robustness", *data, "--focus", "post", "--json").stdout)
    assert found["without_term"]["town"] == pytest.approx(lw.load(tmp_path / "small.json")["post"])
    found = json.loads(run("effects", *data, "--at", "town=a,b", "--json").stdout)
    assert found["estimate"]["post | town=b"] == pytest.approx(model["post"])
    assert "town[c - b]" in run("effects", *data, "--contrasts", "town").stdout
    found = json.loads(run("test", "large.json", "-post / town[T.b]", "--json").stdout)
    assert found["estimate"] == pytest.approx(-model["post"] / model["town[T.b]"])
    assert json.loads(run("compare", "small.json", "large.json", "--json").stdout)["df"] == [
        None,
        2,
    ]
    assert (
        "\\begin{tabular}" in run("table", "small.json", "large.json", "--format", "latex").stdout
    )


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(("terms", "cluster"), [("C(unit)", "unit"), ("town", "region")])
def test_clusters_taken_one_at_a_time_equal_refits(people, monkeypatch, terms, cluster):
    monkeypatch.setattr(jackknife, "_NARROW", 0)
    monkeypatch.setattr(jackknife, "_CELLS", 40)
    monkeypatch.setattr(jackknife, "_tables", None)
    formula, data = f"y ~ z + {terms}", people.filter(pl.col("unit") < 15)
    found = lw.fit(formula, data, weights="w", cluster=cluster).robustness("z", data)
    assert {int(name) for name in found.without_cluster} == set(data[cluster])
    for name, value in found.without_cluster.items():
        rest = data.filter(pl.col(cluster) != int(name))
        assert value == pytest.approx(lw.fit(formula, rest, weights="w")["z"], rel=1e-9)
