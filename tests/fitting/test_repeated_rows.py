"""Where few rows are distinct, a fit of many passes counts each once."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import leastwise as lw
from leastwise import tuning
from leastwise.dataset import repeats
from leastwise.dataset.tables import TableCoder


@pytest.fixture(autouse=True)
def _small_data_counts_too(monkeypatch):
    monkeypatch.setattr(tuning, "MANY_ROWS", 100)


@pytest.fixture
def visits():
    rng, rows = np.random.default_rng(0), 3_000
    kind, dose = rng.choice(list("abc"), rows), rng.integers(0, 4, rows)
    return pl.DataFrame(
        {
            "kind": kind,
            "dose": dose,
            "site": rng.integers(0, 6, rows),
            "copies": rng.integers(1, 3, rows),
            "count": np.minimum(rng.poisson(np.exp(0.2 * dose - (kind == "b"))), 3),
        }
    )


@pytest.fixture
def coded_rows(monkeypatch):
    rows, batch = [], TableCoder.batch
    monkeypatch.setattr(
        TableCoder, "batch", lambda *it, **more: rows.append(len(it[1])) or batch(*it, **more)
    )
    return rows


@pytest.mark.filterwarnings("ignore:there are only 5 clusters")
@pytest.mark.parametrize("batch_rows", [None, 170])
@pytest.mark.parametrize("cov", [{}, {"cov": "hc0"}, {"cluster": "site"}])
@pytest.mark.parametrize("frequency", [None, "copies"])
def test_the_fit_is_that_of_all_rows(visits, coded_rows, batch_rows, cov, frequency):
    formula, options = "count ~ kind + dose", {"frequency": frequency, "batch_rows": batch_rows}
    model = lw.fit(formula, visits, loss="poisson", where="site != 2", **cov, **options)
    rows = visits.filter(pl.col("site") != 2).to_pandas()
    rows = rows.loc[rows.index.repeat(rows["copies"])] if frequency else rows
    kind = {"cov_type": "HC0"} if "cov" in cov else {}
    if "cluster" in cov:
        kind = {"cov_type": "cluster", "cov_kwds": {"groups": rows["site"]}}
    peer = smf.glm(formula, rows, family=sm.families.Poisson()).fit(tol=1e-13, **kind)
    assert max(coded_rows) <= 3 * 4 * 5 * 2 * 4
    assert model.n_obs == len(rows)
    np.testing.assert_allclose([model.coef, model.std_error], [peer.params, peer.bse], rtol=1e-7)
    assert model.log_likelihood == pytest.approx(peer.llf)


def test_gaps_are_counted_and_a_bad_cell_is_found_in_its_own_file(visits, tmp_path):
    visits[5, "dose"] = visits[2_000, "dose"] = None
    assert lw.fit("count ~ kind + dose", visits, loss="poisson").n_dropped == 2
    visits[2_344, "count"] = -1
    for number, part in enumerate(visits.iter_slices(1_000)):
        part.write_csv(tmp_path / f"{number}.csv")
    with pytest.raises(lw.DataError, match=r"row 345 of .*2\.csv"):
        lw.fit("count ~ kind + dose", tmp_path / "*.csv", loss="poisson", batch_rows=150)


def test_too_many_distinct_rows_are_fitted_as_they_are(visits, coded_rows, monkeypatch):
    expected = lw.fit("count ~ kind + dose", visits, loss="poisson")
    monkeypatch.setattr(repeats, "_MOST_DISTINCT", 20)
    model = lw.fit("count ~ kind + dose", visits, loss="poisson", batch_rows=1_000)
    assert coded_rows[-1] == 1_000
    np.testing.assert_allclose(model.coef, expected.coef, rtol=1e-9)


def test_a_repeated_text_counts_each_time_for_its_words():
    texts = ["good film", "bad film", "good"] * 100 + ["bad secret secret"] * 9
    rows = {"text": texts, "liked": ["good" in one for one in texts]}
    model = lw.fit("liked ~ words(text)", rows, alpha=0.01)
    assert set(model.to_dict()["words"].values()) == {"good", "bad", "film"}
