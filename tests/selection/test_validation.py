"""Every route of `cross_validate` against fitting and predicting fold by fold."""

import json
import warnings

import mpmath
import numpy as np
import polars as pl
import pytest
from clusters import local_client

import leastwise as lw
from leastwise.selection.folds import Holdout, Shuffled
from leastwise.sources import Chunk


def table(rows=90, seed=0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(3, 2, rows), rng.normal(1000, 50, rows)
    g = rng.choice(["a", "b", "c"], rows)
    y = 1 + x - 0.1 * x**2 + (z - 1000) / 50 + (g == "b") + rng.normal(size=rows)
    noisy = y + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "y": y,
            "w": rng.uniform(0.5, 3, rows),
            "two": np.where(noisy > 3, "yes", "no"),
            "three": np.array(["low", "mid", "top"])[np.digitize(noisy, [2, 4])],
            "text": [f"w{round(value)} and {label}" for value, label in zip(noisy, g, strict=True)],
            "site": rng.choice(["e", "n", "s", "w"], rows, p=[0.15, 0.2, 0.3, 0.35]),
        }
    )


def folds_of(dealer, rows):
    return dealer.of(Chunk(pl.DataFrame({"x": np.zeros(rows)}), "the data", 0, 0))


def errors_by_hand(formula, data, folds, scored=None, **options):
    """Each row's error under the fit without its fold; NaN where it is not scored."""
    errors, folds = np.full(len(data), np.nan), np.asarray(folds)
    scored = np.ones(len(data), dtype=bool) if scored is None else scored
    response = formula.split()[0]
    with warnings.catch_warnings(action="ignore"):
        for fold in np.unique(folds[scored]):
            model = lw.fit(formula, data.filter(folds != fold), **options)
            held = (folds == fold) & scored
            truth, guess = data[response].to_numpy()[held], model.predict(data.filter(held))
            errors[held] = truth != guess if model.classes else (truth - guess) ** 2
    return errors


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + g", {}),
        ("y ~ 0 + x + g", {"weights": "w"}),
        ("y ~ 1", {}),
        ("y ~ poly(x, 3) * g + scale(z)", {"alpha": 0.01, "standardize": False}),
        ("y ~ center(x):z", {}),
        ("y ~ 0 + poly(x, 2)", {}),
        ("y ~ bs(x, 5) + g", {"weights": "w"}),
        ("y ~ I(center(x)^2)", {}),
        ("y ~ x + z + g", {"alpha": 0.5, "weights": "w"}),
        ("y ~ x + z + g", {"alpha": 0.2, "l1_ratio": 1}),
        ("y ~ poly(x, 2) + z", {"alpha": 0.2, "l1_ratio": 0.4, "standardize": False}),
        ("y ~ x + z", {"solver": "lbfgs"}),
        ("y ~ words(text, bits=8) + x", {"alpha": 0.1}),
        ("two ~ x + z", {"weights": "w"}),
        ("two ~ x + z", {"loss": "squared"}),
        ("two ~ x + z", {"loss": "exponential"}),
        ("three ~ x + g", {"alpha": 0.01}),
    ],
)
def test_scores_equal_refitting_fold_by_fold(formula, options):
    data = table()
    site = data["site"].to_numpy()
    errors = errors_by_hand(formula, data, site, **options)
    weights = data["w"].to_numpy() if "weights" in options else np.ones(len(data))
    score = np.average(errors, weights=weights)
    totals = np.array([weights[site == one].sum() for one in "ensw"])
    means = np.array([(weights * errors)[site == one].sum() for one in "ensw"]) / totals

    metric = "mse" if formula[0] == "y" else "error"
    result = lw.cross_validate(
        formula, data, fold_column="site", batch_rows=32, metric=metric, **options
    )
    assert result.scores == pytest.approx([score], rel=1e-7)
    spread = np.average((means - score) ** 2, weights=totals)
    assert result.std_errors == pytest.approx([np.sqrt(spread / 3)], rel=1e-6)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ poly(x, 2) * g + z", {}),
        ("y ~ x + z", {"weights": "w"}),
        ("y ~ center(x):z", {}),
        ("y ~ x + z", {"alpha": 0.3}),
        ("two ~ x", {}),
    ],
)
def test_leave_one_out_equals_refitting_row_by_row(formula, options):
    data = table(30)
    errors = errors_by_hand(formula, data, np.arange(30), **options)
    metric = None if formula[0] == "y" else "error"
    result = lw.cross_validate(formula, data, folds="loo", batch_rows=11, metric=metric, **options)
    weights = data["w"] if "weights" in options else None
    assert result.scores[0] == pytest.approx(np.average(errors, weights=weights), rel=1e-9)
    if weights is None:
        assert result.std_errors[0] == pytest.approx(errors.std(ddof=1) / np.sqrt(30))


def test_leave_one_out_needs_no_refits_but_refuses_too_many():
    data = table(20_000)
    x = np.column_stack([np.ones(20_000), data["x"], data["z"]])
    q = np.linalg.qr(x)[0]
    residuals = data["y"].to_numpy() - q @ (q.T @ data["y"].to_numpy())
    press = np.mean((residuals / (1 - (q**2).sum(axis=1))) ** 2)
    assert lw.cross_validate("y ~ x + z", data, folds="loo").scores[0] == pytest.approx(
        press, 1e-10
    )
    with pytest.raises(lw.UsageError, match="--folds 10"):
        lw.cross_validate("two ~ x", data, folds="loo")


def test_a_row_of_leverage_one_is_left_out_for_every_formula():
    data = table(25).with_columns(spike=pl.int_range(25) == 4)
    with pytest.warns(lw.LeastwiseWarning, match="1 row of leverage 1"):
        result = lw.cross_validate(["y ~ x", "y ~ x + I(2 * spike)"], data, folds="loo")
    errors = errors_by_hand("y ~ x", data, np.arange(25))
    assert result.scores[0] == pytest.approx(np.delete(errors, 4).mean())


@pytest.mark.parametrize("share", [0.2, 0.33, 0.75])
def test_holdout(share):
    data = table(200)
    is_held = folds_of(Holdout(share, 3), 200) == 1
    assert abs(is_held.sum() - 200 * share) <= 1
    errors = errors_by_hand("y ~ bs(x, 4) + g", data, is_held, is_held)[is_held]
    result = lw.cross_validate("y ~ bs(x, 4) + g", data, holdout=share, seed=3, batch_rows=70)
    assert result.scores[0] == pytest.approx(errors.mean())
    assert result.std_errors[0] == pytest.approx(errors.std(ddof=1) / np.sqrt(len(errors)))
    trained = data.filter(~is_held)
    mse = lw.fit("y ~ bs(x, 4) + g", trained).score(trained)["mse"]
    assert result.train_errors[0] == pytest.approx(mse)


def test_folds_are_balanced_and_depend_on_seed_and_position_alone(tmp_path):
    folds = folds_of(Shuffled(7, 1), 90)
    assert np.ptp(np.bincount(folds)) <= 1
    assert not np.array_equal(folds, folds_of(Shuffled(7, 2), 90))
    data = table().with_columns(pl.when(pl.int_range(90) % 9 > 0).then("z").alias("z"))
    is_complete = data["z"].is_not_null().to_numpy()
    errors = errors_by_hand("y ~ x", data.filter(is_complete), folds[is_complete])
    data[:40].write_csv(tmp_path / "a.csv")
    data[40:].write_csv(tmp_path / "b.csv")
    for source, batch_rows in (data, None), (data, 3), (str(tmp_path / "*.csv"), 13):
        result = lw.cross_validate(
            ["y ~ x", "y ~ x + z"], source, folds=7, seed=1, batch_rows=batch_rows
        )
        assert result.scores[0] == pytest.approx(errors.mean(), rel=1e-12)
        assert (result.n_obs, result.n_dropped, result.best) == (80, 10, "y ~ x + z")


@pytest.mark.parametrize("options", [{}, {"solver": "cg"}, {"alpha": 0.1}])
@pytest.mark.parametrize("term", ["g", 'C(g, base="_")'])
def test_a_level_in_one_fold_is_scored_for_no_formula(options, term):
    data = table()
    is_rare = ((data["site"] == "n") & (data["x"] > 3)).to_numpy()
    data = data.with_columns(g=np.where(is_rare, "_", data["g"].to_numpy().astype(str)))
    with pytest.warns(lw.LeastwiseWarning, match=f"'_' in one fold only.\n.* {is_rare.sum()} rows"):
        result = lw.cross_validate(
            ["y ~ x", f"y ~ x + {term}"], data, fold_column="site", **options
        )
    expected = [
        np.nanmean(errors_by_hand(formula, data, data["site"], ~is_rare, **options))
        for formula in ("y ~ x", "y ~ x + g")
    ]
    assert result.scores == pytest.approx(expected)


def test_a_class_in_one_fold_counts_as_errors():
    data = table()
    is_rare = ((data["site"] == "n") & (data["x"] > 3)).to_numpy()
    data = data.with_columns(two=np.where(is_rare, "maybe", data["two"].to_numpy().astype(str)))
    with pytest.warns(lw.LeastwiseWarning, match="class 'maybe' in one fold only"):
        result = lw.cross_validate("two ~ x", data, fold_column="site", alpha=0.01, metric="error")
    errors = errors_by_hand("two ~ x", data, data["site"], alpha=0.01)
    assert result.scores[0] == pytest.approx(errors.mean())
    with pytest.warns(lw.LeastwiseWarning, match=f"leaves out {is_rare.sum()} rows"):
        result = lw.cross_validate("two ~ x", data, fold_column="site", alpha=0.01)
    assert result.error_rates[0] == pytest.approx(errors[~is_rare].mean())
    lopsided = data.with_columns(two=pl.Series(is_rare))
    with pytest.warns(lw.LeastwiseWarning, match="one fold only"):
        result = lw.cross_validate(
            "two ~ z", lopsided, fold_column="site", alpha=100, metric="error"
        )
    assert result.scores[0] == pytest.approx(is_rare.mean())


def test_a_column_that_is_zero_without_one_fold_is_named():
    data = table().with_columns(v=pl.col("x") * (pl.col("site") == "s"))
    with pytest.warns(lw.LeastwiseWarning, match="where 'site' is 's': dropped 'v'"):
        result = lw.cross_validate("y ~ z + v", data, fold_column="site")
    assert result.scores[0] == pytest.approx(errors_by_hand("y ~ z + v", data, data["site"]).mean())


@pytest.mark.parametrize("folds", [4, "loo"])
def test_precision_is_raised_for_collinear_columns_and_tiny_residuals(folds):
    rng = np.random.default_rng(5)
    x = 50 + rng.integers(0, 4096, 24) / 1024
    y = (x - 52) ** 3 + 1e-6 * rng.normal(size=24)
    places = np.arange(24) if folds == "loo" else folds_of(Shuffled(4, 0), 24)
    with mpmath.workdps(80):
        rows = [[mpmath.mpf(value) ** power for power in range(6)] for value in x]
        total = 0
        for fold in np.unique(places):
            kept = np.flatnonzero(places != fold)
            coef = mpmath.lu_solve([rows[i] for i in kept], y[kept].tolist())
            for i in np.flatnonzero(places == fold):
                total += (y[i] - mpmath.fdot(rows[i], coef)) ** 2
    result = lw.cross_validate("y ~ poly(x, 5, raw=True)", {"x": x, "y": y}, folds=folds)
    assert result.scores[0] == pytest.approx(float(total / 24), rel=1e-9, abs=0)


def test_groups_stay_whole_however_many_there_are():
    def twins(groups):
        rng = np.random.default_rng(1)
        return pl.DataFrame({"id": np.arange(groups), "y": rng.normal(size=groups)})[
            np.tile(np.arange(groups), 2)
        ]

    data = twins(300)
    exact = np.var(data["y"].to_numpy()) * (300 / 299) ** 2
    assert lw.cross_validate("y ~ 1", data, fold_column="id").scores[0] == pytest.approx(exact)
    with pytest.warns(lw.LeastwiseWarning, match="dealt whole into 10 folds"):
        assert "10 folds" in lw.cross_validate("y ~ 1", twins(12_000), fold_column="id").method
    # Were a pair ever split, each would have its level in two folds and could be predicted.
    paired = twins(40).with_columns(label=pl.col("id").cast(pl.String) + "x")
    with pytest.raises(lw.DataError, match="no held-out row can be predicted"):
        lw.cross_validate("y ~ label", paired, fold_column="id", folds=5)


@pytest.mark.parametrize("dtype", [pl.Boolean, pl.Int8, pl.Date, pl.String])
def test_a_fold_column_may_be_of_any_kind_and_is_no_predictor(dtype):
    data = table()["y", "x"].with_columns(k=(pl.int_range(90) % 2).cast(dtype))
    expected = errors_by_hand("y ~ x", data, np.arange(90) % 2).mean()
    assert lw.cross_validate("y ~ .", data, fold_column="k").scores[0] == pytest.approx(expected)


def test_a_category_too_wide_for_summaries_of_every_fold(monkeypatch):
    data = table()
    expected = lw.cross_validate("y ~ poly(x, 2) * g", data, alpha=0.1).scores
    monkeypatch.setattr("leastwise.selection.summaries.SUMMED_CELLS", 100)
    assert lw.cross_validate("y ~ poly(x, 2) * g", data, alpha=0.1).scores == pytest.approx(
        expected
    )


def test_on_a_cluster(tmp_path):
    data = table()
    for part in range(3):
        data[30 * part : 30 * (part + 1)].write_csv(tmp_path / f"{part}.csv")
    files, formulas = str(tmp_path / "*.csv"), ["y ~ poly(x, 2) + g", "y ~ bs(x, 4)"]
    with local_client() as client:
        for some in formulas[:1], formulas:
            there = lw.cross_validate(some, files, folds=3, client=client).scores
            assert there == pytest.approx(lw.cross_validate(some, data, folds=3).scores)
        chosen = lw.select("y ~ x + z + w", files, method="best", client=client)
    here = lw.select("y ~ x + z + w", data, method="best")
    assert chosen.path["score"].to_list() == pytest.approx(here.path["score"].to_list())


@pytest.mark.parametrize(
    ("formulas", "options", "message"),
    [
        ("y ~ x", {"folds": 91}, "more folds"),
        ("y ~ x", {"folds": 10**12}, "more folds"),
        ("y ~ x", {"folds": 1}, "2 or more"),
        ("y ~ x", {"folds": "site"}, "--fold-column"),
        ("y ~ x", {"holdout": 1}, "between 0 and 1"),
        ("y ~ x", {"holdout": 0.0}, "between 0 and 1"),
        ("y ~ x", {"holdout": 0.2, "folds": 5}, "one or the other"),
        ("y ~ x", {"holdout": 1e-5}, "one side"),
        ("y ~ x", {"fold_column": "sight"}, "'site'"),
        (["y ~ x", "log(w) ~ x"], {}, "different responses"),
        ([], {}, "no formula"),
        ("y ~ x + site", {"fold_column": "site"}, "no held-out row"),
        ("y ~ poly(I(x > 9), 1)", {"folds": 3}, "constant"),
    ],
)
def test_refusals(formulas, options, message):
    with pytest.raises(lw.LeastwiseError, match=message):
        lw.cross_validate(formulas, table(), **options)


def test_the_command_ranks_and_gives_json(run, tmp_path):
    table().write_csv(tmp_path / "t.csv")
    long = "y ~ " + " + ".join(f"I(x^{power})" for power in range(1, 8)) + " + z + g"
    found = json.loads(run("cv", "y ~ 1", "t.csv", "--vs", long, "--json").stdout)
    result = lw.cross_validate(["y ~ 1", long], table())
    assert found["scores"] == pytest.approx(result.scores)
    assert (found["metric"], found["best"]) == ("mse", result.best)
    assert max(map(len, str(result).splitlines())) <= 80
    assert "train error  test error  std error" in str(result)
