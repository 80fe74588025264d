"""`lag` against a fit to columns that pandas has shifted."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from clusters import local_client

import leastwise as lw

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"y": RNG.normal(size=60), "x": RNG.uniform(1, 9, 60), "g": RNG.choice([*"abc"], 60), "w": 1.0}
)
FRAME.loc[[10, 30], "x"] = FRAME.loc[20, "y"] = np.nan
FRAME.loc[40, "w"] = 0
LAGGED = "y ~ lag(y) + lag(log(x), 2) + scale(lag(lag(x, k=3), 4)) + lag(g)"
PLAIN = "y ~ y1 + log(x2) + scale(x7) + g1"
SHIFTED = FRAME.assign(
    y1=FRAME.y.shift(1), x2=FRAME.x.shift(2), x7=FRAME.x.shift(7), g1=FRAME.g.shift(1)
)


def assert_as_shifted(model, **options):
    peer = lw.fit(PLAIN, SHIFTED, **options)
    assert (model.n_obs, model.n_dropped) == (peer.n_obs, peer.n_dropped)
    np.testing.assert_allclose([model.coef, model.std_error], [peer.coef, peer.std_error], 1e-9)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Some have fewer rows than the lag reaches back, and one has its text as codes."""
    folder, ends = tmp_path_factory.mktemp("parts"), [0, 2, 20, 23, 23, 24, 60]
    for number in range(6):
        part = FRAME[ends[number] : ends[number + 1]]
        part.astype({"g": "category"} if number == 2 else {}).to_parquet(
            folder / f"{number}.parquet", index=False
        )
    return str(folder / "*.parquet")


@pytest.mark.parametrize("batch_rows", [None, 1, 5])
def test_rows_are_shifted_before_any_is_dropped(batch_rows):
    assert_as_shifted(lw.fit(LAGGED, FRAME, weights="w", batch_rows=batch_rows), weights="w")


def test_across_files_and_a_stream(files):
    assert_as_shifted(lw.fit(LAGGED, files))
    assert_as_shifted(lw.fit(LAGGED, (FRAME[at : at + 4] for at in range(0, 60, 4))))


@pytest.mark.long
def test_across_workers(files):
    with local_client() as client:
        for data in files, FRAME, dd.from_pandas(FRAME, npartitions=12):
            assert_as_shifted(lw.fit(LAGGED, data, client=client))
        ours = lw.cross_validate(LAGGED, files, client=client)
    assert ours.scores[0] == pytest.approx(held_out(PLAIN, SHIFTED))


def held_out(formula, data, **options):
    return lw.cross_validate(formula, data, **options).scores[0]


def test_a_saved_model_shifts_new_rows(files, tmp_path):
    lw.fit(LAGGED, FRAME).save(tmp_path / "model.json")
    model, peer = lw.load(tmp_path / "model.json"), lw.fit(PLAIN, SHIFTED)
    assert model.terms[1:3] == ["lag(y)", "lag(log(x), 2)"]
    predicted = model.predict(files)
    np.testing.assert_allclose(predicted, peer.predict(SHIFTED))
    assert np.isnan(predicted[:7]).all()
    assert np.isfinite(predicted[20])  # a forecast: its own y is not known
    assert model.score(files) == pytest.approx(peer.score(SHIFTED))


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1, "l1_ratio": 1}, {"holdout": 0.3}])
def test_folds_are_dealt_after_the_shift(options):
    ours = held_out(LAGGED, FRAME, batch_rows=7, **options)
    assert ours == pytest.approx(held_out(PLAIN, SHIFTED, **options))


def test_a_change_as_the_response():
    data = FRAME[["y", "x"]]
    known = data.assign(y=data.y.diff()).dropna()
    model = lw.fit("y - lag(y) ~ .", data)
    np.testing.assert_allclose(model.coef, np.polyfit(known.x, known.y, 1)[::-1])


def test_a_finding_spells_the_lag_as_a_formula_does():
    x = np.random.default_rng(1).uniform(-2, 2, 300)
    data = {"x": x, "y": np.roll(x, 1) ** 2 + np.sin(np.arange(300) ** 2) / 10}
    advice = "\n".join(map(str, lw.fit("y ~ lag(x)", data).findings(data)))
    assert "Try: y ~ s(lag(x))" in advice


def test_clusters_are_refused_until_the_lag_is_a_column():
    with pytest.raises(lw.UsageError, match=r"'lag\(y\)' cannot be used with clusters.*\n.*column"):
        lw.fit("y ~ lag(y)", FRAME, cluster="g")
    with pytest.warns(lw.LeastwiseWarning, match="clusters"):
        assert lw.fit("y ~ y1", SHIFTED, cluster="g").n_obs == 57


def test_pooling_is_refused_until_the_lag_is_a_column():
    model = lw.fit("y ~ lag(x)", FRAME[:30])
    for pool in lambda: model.update(FRAME[30:]), lambda: lw.merge([model, model]):
        with pytest.raises(lw.UsageError, match=r"to update or merge.*\n.*a column of the data"):
            pool()
    updated = lw.fit("y ~ x2", SHIFTED[:30]).update(SHIFTED[30:])
    np.testing.assert_allclose(updated.coef, lw.fit("y ~ lag(x, 2)", FRAME).coef)
