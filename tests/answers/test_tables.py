import io

import numpy as np
import polars as pl
import pytest

import leastwise as lw


def estimates(models, **options):
    table = pl.read_csv(io.StringIO(lw.table(models, "csv", **options)))
    return {
        name: [it and float(it) for it in row]
        for name, *row in table[:, [0, *range(1, table.width, 3)]].rows()
        if "[" in name or ":" in name
    }


def test_levels_with_colons_keep_their_own_rows():
    s = np.resize(["0:0", "1:2", "2:1"], 30)
    y = 5.0 * (s == "2:1") - 4.0 * (s == "1:2") + np.resize([1, -1], 30)
    model = lw.fit("y ~ i(s, ref='0:0')", {"s": s, "y": y})
    found = estimates([model])
    assert [found[term][0] for term in model.terms[1:]] == pytest.approx([-4, 5])
    assert estimates([model], terms=model.terms[2:]) == {model.terms[2]: [pytest.approx(5)]}


def test_a_level_against_two_baselines_has_two_rows(people):
    means = dict(people.group_by("town").agg(pl.col("y").mean()).rows())
    found = estimates(
        [lw.fit("y ~ town", data) for data in (people, people.filter(pl.col("town") != "a"))]
    )
    assert found["town[T.c] vs a"] == [pytest.approx(means["c"] - means["a"]), None]
    assert found["town[T.c] vs b"] == [None, pytest.approx(means["c"] - means["b"])]


def test_an_interaction_has_one_row_in_either_order(people):
    [(ours, theirs)] = estimates([lw.fit(it, people) for it in ("y ~ age:z", "y ~ z:age")]).values()
    assert ours == pytest.approx(theirs)


def test_text_shows_as_it_prints(people):
    model, groups = lw.fit("y ~ z", people), lw.fit("y ~ z", people, by="town")
    for text in (model.summary(), groups.summary(), lw.table([model]), lw.table([model], "latex")):
        assert isinstance(text, str)
        assert repr(text) == text


def test_the_errors_of_a_quantile_fit_are_not_called_hc0(people):
    assert "hc0" not in lw.table([lw.fit("y ~ z", people, loss="quantile(0.5)")]).lower()
