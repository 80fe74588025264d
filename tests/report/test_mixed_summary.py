"""What is printed of random effects and smooths."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import leastwise as lw


@pytest.fixture(scope="module")
def plots():
    """Balanced, so that the variances and the df are those of the analysis of variance."""
    rng, g = np.random.default_rng(1), np.repeat(np.arange(12), 10)
    x = rng.uniform(0, 6, 120)
    y = 2 * rng.normal(size=12)[g] + rng.normal(size=120)
    columns = {"g": g, "x": x, "y": y, "curved": y + 2 * np.sin(x), "half": g % 2}
    return pl.DataFrame(columns).with_columns(site=pl.format("<b>{}", "g"), won=y > 0)


def cells(text, name):
    return next(line for line in text.splitlines() if line.startswith(name + " ")).split()[1:]


def test_the_groupings_have_a_table_and_the_terms_their_df(plots):
    by_group = plots["y"].to_numpy().reshape(12, 10)
    within = by_group.var(axis=1, ddof=1).mean()
    between = by_group.mean(axis=1).var(ddof=1) - within / 10
    text = lw.fit("y ~ (1 | g)", plots).summary()
    assert "Variances by REML." in text
    assert cells(text, "term")[3] == "df"
    assert cells(text, "Intercept")[2] == "11"
    levels, _, sd, share = cells(text, "g")
    assert (levels, share) == ("12", f"{between / (between + within):.1%}")
    assert float(sd) == pytest.approx(between**0.5, rel=1e-3)
    assert float(cells(text.split("grouping")[1], "residual")[0]) == pytest.approx(
        within**0.5, 1e-3
    )


def test_it_names_the_criterion(plots):
    text = lw.fit("y ~ (1 | g)", plots, reml=False).summary()
    assert "by maximum likelihood." in text
    assert "restricted" not in text
    assert "Laplace" in lw.fit("won ~ (1 | g)", plots).summary()


def test_a_smooth_has_one_row_and_its_basis_no_tests(plots):
    model = lw.fit("curved ~ half + s(x)", plots)
    for text in model.summary(), model._repr_html_():
        assert "s(x)[" not in text
        assert f"{model.smooths['s(x)']['edf']:.2f}" in text
        assert not re.search(r"\d\.\d{5,} df", text)
    tested = model.tidy().drop_nulls("p_value")
    assert tested["term"].to_list() == ["Intercept", "half"]
    assert model.tidy()["conf_low"].count() == 2


def test_each_group_shows_its_sds_and_edf(plots):
    groups = lw.fit("curved ~ s(x) + (1 | g)", plots, by="half")
    text = groups.summary()
    assert "s(x)[" not in text
    sds = re.findall(r"sd of Intercept \| g +(\S+)", text)
    expected = [one.random_sd["g"]["Intercept"] for one in groups.values()]
    assert list(map(float, sds)) == pytest.approx(expected, rel=1e-3)
    assert text.count("edf of s(x)") == 2


def test_probes_are_owned_up_to(plots):
    fit = lw.fit("y ~ (1 | g)", plots)._fit
    probed = replace(fit.mixed.groupings[0], probe_errors=np.array([0.0123]))
    text = lw.Model(replace(fit, mixed=replace(fit.mixed, groupings=(probed,)))).summary()
    assert "0.012" in cells(text, "g")
    assert "random probes" in " ".join(text.split())


def test_the_name_of_a_grouping_stays_text(plots):
    html = lw.fit("y ~ (1 | `<i>`)", plots.rename({"g": "<i>"}))._repr_html_()
    assert "<i>" not in html
    assert html.count("<table>") == 2
