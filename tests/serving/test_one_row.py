"""One row has a short way to its prediction, which must end where the general one does."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import leastwise as lw
from leastwise.export.one_row import one_row_scores

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
INJECTION = "'+str(1/0)+'{0}\n"


def table(count=200):
    rng, start = np.random.default_rng(0), datetime.datetime(2024, 1, 1)
    x = rng.uniform(1, 9, count)
    return pl.DataFrame(
        {
            "x": x,
            "z": rng.normal(size=count),
            "k": rng.integers(0, 4, count),
            "g": rng.choice(["yes", "no", "Total", "007", INJECTION.strip()], count),
            "b": rng.random(count) < 0.5,
            "t": [start + datetime.timedelta(hours=int(it)) for it in rng.integers(0, 9000, count)],
            "y": np.exp(0.2 * x + rng.normal(size=count)),
            "n": rng.poisson(x / 2),
        }
    )


ROWS = table()
MODELS = [
    ("y ~ ns(x, 4) * bs(z, 4) + g * b + C(k):g + z:g", {"alpha": 0.1}),
    ("log(y) ~ log(x) + cut(z, 3) + g + C(k) + b + t", {"fill": True, "original_scale": True}),
    ("y ~ t + C(weekday(t)) + hour(t) + month(t) + C(g, min_count=38)", {}),
    ('y ~ ifelse(g == "no", sqrt(x), z^2) + I(1 / z) + I(k %in% [1, 2]) + round(x)', {}),
    ("y ~ x + I(k == 1) + I(k != 1) + I(k > 0) + I(k * 1 == 2) + I(k * 1 == 3)", {}),
    ("n ~ z + offset(log(x)) | g + k", {"loss": "poisson"}),
    ("n ~ z | x", {"loss": "hurdle_poisson"}),
    ("b ~ poly(x, 3) + g", {"loss": "probit"}),
    ("g ~ x + b", {}),
    ("k ~ x + z", {"loss": "ordinal"}),
    ("Surv(y, b) ~ x", {}),
]
ODD_CELLS = {
    "x": [None, float("nan"), float("inf"), 0, -1.0, 1e6, "3", "a", True, 10**400, np.float32(2.1)],
    "z": [None, 0.0],
    "k": [None, 2.0, 1.5, 4, 2**60, "1"],
    "g": [None, "", " yes", "true", "new", "7", 7, "NA", "Total", "(other)", "(missing)", "007"],
    "b": [None, 1, "true", np.True_],
    "t": [
        *(None, "2024-03-04", "2024-03-04T05:00:00", "2024-13-01", "2024-03-04 24:00:00", 3.0),
        *(datetime.date(2024, 3, 4), datetime.date(1990, 1, 1)),
        datetime.datetime(2024, 3, 4, 5, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
    ],
}


def outcome(call, data, **options):
    """The answer or the refusal, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = call(data, **options)
            found = (found.dtype, found.shape, *found.ravel().tolist())
        except lw.LeastwiseError as fault:
            found = (type(fault), str(fault))
    return [*found, *(str(one.message) for one in caught)]


def assert_as_in_general(call, data, **options):
    """A list of frames never takes the short way."""
    expected = outcome(call, [data], **options)
    close = [pytest.approx(it, 1e-11, nan_ok=True) if type(it) is float else it for it in expected]
    assert outcome(call, data, **options) == close, data


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_the_same_answers_refusals_and_warnings(formula, options):
    model, rows = lw.fit(formula, ROWS, **options), ROWS.filter(pl.col("g") != "Total")
    assert one_row_scores(model._fit, rows.row(0, named=True), "auto") is not None
    found = np.concatenate([model.predict(row) for row in rows.iter_rows(named=True)])
    expected = model.predict(rows)
    assert list(found) == (list(expected) if model.classes else pytest.approx(expected, rel=1e-11))
    row = rows.row(0, named=True)
    for name in model._fit.design.inputs:
        for cell in ODD_CELLS[name]:
            assert_as_in_general(model.predict, row | {name: cell})
    for unseen in "error", "null", "mistyped":
        assert_as_in_general(model.predict, row | {"g": "new"}, unseen=unseen)
    assert_as_in_general(model.predict, row, threshold=0.01)
    assert_as_in_general(model.predict_proba, row)


@pytest.mark.parametrize("zone", ["UTC", "Europe/Paris"])
def test_a_time_with_a_zone(zone):
    rows = ROWS.with_columns(pl.col("t").dt.replace_time_zone("UTC").dt.convert_time_zone(zone))
    model = lw.fit("y ~ t + hour(t) + weekday(t)", rows, fill=True)
    alone = [one_row_scores(model._fit, row, "auto")[0] for row in rows.iter_rows(named=True)]
    assert alone == pytest.approx(model.predict(rows), rel=1e-11)
    for cell in ODD_CELLS["t"]:
        assert_as_in_general(model.predict, {"t": cell})
    assert_as_in_general(model.predict, rows[:1])


def test_the_forms_of_a_row():
    model, frame = lw.fit("y ~ x + C(k) + g + b", ROWS), ROWS.filter(g="no")[:1]
    row = frame.row(0, named=True)
    short = [
        frame,
        frame.to_pandas(),
        frame.to_dict(as_series=False),
        frame.cast({"g": pl.Categorical, "k": pl.Int8}),
        row | {"g": "no "},
        {name.upper(): cell for name, cell in row.items()},
    ]
    assert all(one_row_scores(model._fit, data, "auto") is not None for data in short)
    others = [
        row | {"unused": [1, 2]},
        row | {"x": [2.0], "unused": []},
        row | {" x": 2.0},
        {"x": 2.0},
        frame.cast({"x": pl.Float32}),
        frame.to_pandas().astype({"x": "float32"}),
        pd.Series(row),
    ]
    for data in short + others:
        assert_as_in_general(model.predict, data)
    assert pickle.loads(pickle.dumps(model)).predict(row) == model.predict(row)


def test_a_single_precision_level_in_a_frame_of_numbers():
    rows = pl.DataFrame({"dose": [0.1, 0.2] * 3, "x": range(6), "y": [1.0, 5, 2, 7, 2, 6]})
    model = lw.fit("y ~ I(dose > 0.1) + x", rows)
    single = rows[:1].cast({"dose": pl.Float32})
    for data in single, single.to_pandas():
        assert_as_in_general(model.predict, data)


@pytest.mark.parametrize("formula", ["y ~ hash(g)", "y ~ I(k %% 0.1)", "y ~ lag(x, 1)", "y ~ 1"])
def test_a_model_with_no_exact_expression_takes_the_general_way(formula):
    model = lw.fit(formula, ROWS.drop("t"), alpha=0.1)
    assert_as_in_general(model.predict, {"x": 2.0, "k": 1, "g": "no"})
