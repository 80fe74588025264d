"""Folds keep clusters whole, and AIC needs rows that have a likelihood."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw


@pytest.fixture
def sites():
    rng, site = np.random.default_rng(0), np.repeat(np.arange(6), 20)
    x, z = rng.normal(size=(2, 6))[:, site] + 0.1 * rng.normal(size=(2, 120))
    y = x + rng.normal(size=6)[site] + rng.normal(size=120)
    return pl.DataFrame({"y": y, "x": x, "z": z, "site": site, "all": 1, "amount": np.exp(y)})


@pytest.mark.parametrize("cluster", ["site", "site^all", "site + all", ["site", "all"]])
@pytest.mark.parametrize("folds", [None, "loo"])
def test_each_cluster_is_predicted_from_the_others(sites, cluster, folds):
    squares = []
    for site in range(6):
        held, rest = (sites.filter(test) for test in (sites["site"] == site, sites["site"] != site))
        line = np.polyfit(rest["x"], rest["y"], 1)
        squares += list((np.polyval(line, held["x"].to_numpy()) - held["y"].to_numpy()) ** 2)
    found = lw.cross_validate("y ~ x", sites, cluster=cluster, folds=folds)
    assert found.scores[0] == pytest.approx(np.mean(squares))


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_so_it_is_in_a_search(sites):
    options = {"method": "forward", "folds": 3}
    first, second = (
        lw.select("y ~ x + z", sites, **options, **{role: "site"}).path["score"].to_list()
        for role in ("cluster", "fold_column")
    )
    assert first == pytest.approx(second)


def test_a_cluster_that_is_a_term_is_split(sites):
    scores = (lw.cross_validate("y ~ C(site)", sites, cluster=it).scores for it in ("site", None))
    assert next(scores) == pytest.approx(next(scores))


def test_one_split_of_the_rows_is_refused(sites):
    with pytest.raises(lw.UsageError, match="split the clusters"):
        lw.cross_validate("y ~ x", sites, cluster="site", holdout=0.2)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("amount", {"loss": "poisson"}),
        ("I(y > 0)", {"weights": "amount"}),
        ("I(y > 0)", {"class_weight": "balanced"}),
    ],
)
def test_bic_is_refused_where_it_would_depend_on_units(sites, response, options):
    with pytest.raises(lw.UsageError, match="depend on their units"):
        lw.select(f"{response} ~ x + z", sites, method="forward", criterion="bic", **options)
