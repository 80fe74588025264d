"""`select` against brute force, refits fold by fold, scikit-learn and a published table."""

import itertools
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore:.*rank the candidates differently")
SHARED = Path(__file__).parents[3] / "shared" / "data"
TERMS = ["a", "b", "proxy", "g", "poly(c, 2)", "noise"]
RIGHT = " + ".join(TERMS)


def table(rows=80, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c, noise = rng.normal(size=(4, rows))
    g = rng.choice(list("pqrs"), rows)
    y = 5 + a + b + 0.3 * c**2 + 0.6 * (g == "q") + 0.7 * rng.normal(size=rows)
    return pl.DataFrame(
        {
            "a": 100 + 10 * a,
            "b": b,
            "proxy": a + b + 0.5 * rng.normal(size=rows),
            "c": c,
            "noise": noise,
            "g": g,
            "y": y,
            "label": np.where(y + 2 * rng.normal(size=rows) > 5.5, "up", "down"),
            "w": rng.uniform(0.5, 2, rows),
            "site": np.arange(rows) % 3,
        }
    )


def numbers(rows, columns, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    y = signal * x @ (rng.normal(size=columns) / np.arange(1, columns + 1)) + rng.normal(size=rows)
    return x, y, pl.DataFrame(x, schema=[f"x{j}" for j in range(columns)]).with_columns(y=y)


def fit_of(response, terms, data, **options):
    return lw.fit(f"{response} ~ {' + '.join(terms) or '1'}", data, **options)


def squares(x, y):
    x = np.column_stack([np.ones(len(y)), x])
    return np.sum((y - x @ np.linalg.lstsq(x, y)[0]) ** 2)


@pytest.mark.parametrize(("response", "terms"), [("y", TERMS), ("label", TERMS[:5])])
def test_searches_equal_brute_force(response, terms):
    data, sizes = table(), range(len(terms) + 1)
    if response == "label":  # a likelihood of classes has whole weights
        data = data.with_columns(pl.col("w").ceil())
    subsets = [s for size in sizes for s in itertools.combinations(terms, size)]
    fits = {frozenset(subset): fit_of(response, subset, data, weights="w") for subset in subsets}

    def search(method, **options):
        return lw.select(
            f"{response} ~ {' + '.join(terms)}", data, method=method, weights="w", **options
        )

    def likeliest(subsets):
        return max(subsets, key=lambda subset: fits[subset].log_likelihood)

    for criterion in "aic", "bic":
        model = search("best", criterion=criterion)
        least = [
            min(getattr(fit, criterion) for subset, fit in fits.items() if len(subset) == size)
            for size in sizes
        ]
        assert model.path["score"].to_list() == pytest.approx(least)
        assert getattr(model, criterion) == pytest.approx(min(least))

    best = [likeliest(subset for subset in fits if len(subset) == size) for size in sizes]
    forward, backward = [frozenset()], [frozenset(terms)]
    for _ in terms:
        forward.append(likeliest(forward[-1] | {t} for t in terms if t not in forward[-1]))
        backward.insert(0, likeliest(backward[0] - {t} for t in backward[0]))
    for method, path in ("best", best), ("forward", forward), ("backward", backward):
        assert list(map(frozenset, search(method, folds=2).path["terms"].to_list())) == path


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", ["cv", "bic"])
def test_the_search_equals_brute_force(monkeypatch, seed, criterion):
    monkeypatch.setattr("leastwise.selection.subsets._UNSORTED_TERMS", 9 - seed)
    x, y, data = numbers(40, 7, seed, signal=0.3)
    blocks = {f"x{j}": x[:, [j]] for j in range(7)}
    blocks["poly(x0, 3, raw=True)"] = x[:, [0]] ** [1, 2, 3]  # its first column repeats x0
    blocks["poly(I(x1 * x2), 2)"] = (x[:, [1]] * x[:, [2]]) ** [1, 2]
    blocks["I(x3 - x4)"] = x[:, [3]] - x[:, [4]]
    price = np.log(40) * (criterion == "bic")

    def cost(terms):
        columns = np.hstack([x[:, :0], *(blocks[term] for term in terms)])
        return 40 * np.log(squares(columns, y)) + price * columns.shape[1]

    with warnings.catch_warnings(action="ignore"):
        formula = f"y ~ {' + '.join(blocks)}"
        folds = 2 if criterion == "cv" else None
        path = lw.select(formula, data, method="best", criterion=criterion, folds=folds).path
    least = [min(map(cost, itertools.combinations(blocks, size))) for size in range(11)]
    assert list(map(cost, path["terms"].to_list())) == pytest.approx(least, rel=1e-9)


def test_a_small_size_is_searched_exactly_among_many_terms():
    x, y, data = numbers(50, 60, signal=0.2)
    pair = min(itertools.combinations(range(60), 2), key=lambda pair: squares(x[:, pair], y))
    model = lw.select("y ~ .", data, method="best", size=2, criterion="aic")
    assert model.terms == ["Intercept", *(f"x{j}" for j in pair)]


@pytest.mark.long
@pytest.mark.parametrize(
    ("response", "right", "method", "options"),
    [
        ("y", RIGHT, "best", {"weights": "w"}),
        ("y", "0 + a + b + proxy", "backward", {}),
        ("y", "bs(a, 4) + b + proxy", "forward", {}),
        ("y", RIGHT, "pcr", {}),
        ("y", RIGHT, "ridge", {"alphas": [3, 0.1]}),
        ("y", RIGHT, "ridge", {"alphas": [3, 0.1], "standardize": False}),
        ("y", "0 + a + b + g", "ridge", {"alphas": [3, 0.1]}),
        ("y", RIGHT, "lasso", {"alphas": [0.3, 0.02], "weights": "w"}),
        ("y", RIGHT, "enet", {"alphas": [0.3, 0.02], "l1_ratio": 0.3, "standardize": False}),
        ("y", "words(g, bits=6) + b", "lasso", {"alphas": [0.3, 0.02]}),
        ("label", "a + b + proxy + g", "forward", {}),
        ("label", RIGHT, "lasso", {"alphas": [0.1, 0.01]}),
        ("g", "a + y", "ridge", {"alphas": [1, 0.01]}),
    ],
)
def test_the_search_is_repeated_without_each_fold(response, right, method, options):
    data, formula = table(), f"{response} ~ {right}"
    metric = None if data[response].dtype.is_float() else "error"
    path = lw.select(
        formula, data, method=method, fold_column="site", metric=metric, **options
    ).path
    weights = data["w"].to_numpy() if "weights" in options else np.ones(len(data))

    def errors(model, rows):
        truth, guess = rows[response].to_numpy(), model.predict(rows)
        return truth != guess if model.classes else (truth - guess) ** 2

    assert path.height > 1
    for row in path.iter_rows(named=True):
        one = {"size": row["size"]} if row["alpha"] is None else {"alphas": [row["alpha"]]}
        choices, held = options | one | {"method": method, "folds": 2}, np.zeros(len(data))
        with warnings.catch_warnings(action="ignore"):
            for site in range(3):
                model = lw.select(formula, data.filter(pl.col("site") != site), **choices)
                held[site::3] = errors(model, data[site::3])
            trained = errors(lw.select(formula, data, **choices), data)
        assert row["score"] == pytest.approx(np.average(held, weights=weights), rel=1e-6)
        assert row["train_error"] == pytest.approx(np.average(trained, weights=weights), rel=1e-6)


def test_the_lasso_agrees_with_scikit_learn():
    linear = pytest.importorskip("sklearn.linear_model")
    x, y, data = numbers(120, 12)
    folds = np.arange(120) % 4
    model = lw.select(
        "y ~ .", data.with_columns(k=folds), method="lasso", fold_column="k", standardize=False
    )
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(4)]
    alphas = model.path["alpha"].to_numpy()
    peer = linear.LassoCV(alphas=alphas, cv=splits, tol=1e-13, max_iter=10**5).fit(x, y)
    assert model.path["score"].to_numpy() == pytest.approx(peer.mse_path_.mean(axis=1))
    assert model.coef == pytest.approx([peer.intercept_, *peer.coef_], abs=1e-8)
    assert model.path["size"][:2].to_list() == [0, 1]


def test_components_agree_with_the_singular_value_decomposition():
    x, y, data = numbers(60, 6)
    scaled = (x - x.mean(axis=0)) / x.std(axis=0)
    left, roots, right = np.linalg.svd(scaled, full_matrices=False)
    slopes = right[:3].T @ (y @ left / roots)[:3] / x.std(axis=0)
    model = lw.select("y ~ .", data, method="pcr", size=3)
    assert model.coef == pytest.approx([y.mean() - x.mean(axis=0) @ slopes, *slopes])
    assert model.r_squared == pytest.approx(model.score(data)["r_squared"])


def test_the_rules():
    data = numbers(100, 10)[2]
    for method in "forward", "ridge", "lasso", "pcr":
        least = lw.select("y ~ .", data, method=method).path
        simple = lw.select("y ~ .", data, method=method, rule="1se").path
        at = least["score"].arg_min()
        assert least["chosen"].arg_max() == at
        is_close = least["score"] <= least["score"][at] + least["std_error"][at]
        assert simple["chosen"].arg_max() == is_close.arg_max() <= at


@pytest.mark.parametrize("method", ["forward", "lasso", "ridge", "pcr"])
def test_pure_noise_is_not_predicted_better_than_chance(method):
    ratios = []
    for seed in range(4):
        _, y, data = numbers(40, 60, seed, signal=0.0)
        with warnings.catch_warnings(action="ignore"):
            path = lw.select("y ~ .", data, method=method, folds=4).path
        assert path["train_error"][-1] < 0.1 * y.var()
        assert path["score"][-1] > y.var()
        ratios.append(path["score"].min() / y.var())
    # The least of many noisy scores is a little lucky, but nothing like the training error.
    assert np.mean(ratios) > 0.9


def test_an_exact_fit_takes_no_needless_term():
    x, _, data = numbers(50, 6)
    model = lw.select("y ~ .", data.with_columns(y=1 + 2 * x[:, 1] - x[:, 4]), method="best")
    assert model.terms == ["Intercept", "x1", "x4"]


@pytest.mark.parametrize("method", ["best", "ridge", "lasso", "pcr"])
def test_the_choice_is_an_ordinary_model(tmp_path, method):
    data = table()
    model = lw.select(f"y ~ {RIGHT}", data, method=method)
    model.save(tmp_path / "model.json")
    loaded = lw.load(tmp_path / "model.json")
    assert loaded.predict(data) == pytest.approx(model.predict(data), rel=1e-15)
    assert loaded.path.equals(model.path)
    assert len(loaded.to_dict()["path"]) == len(model.path)
    assert max(map(len, str(loaded).splitlines())) <= 80
    assert ("ignore the selection" in str(loaded)) == (method == "best")


def test_a_subset_keeps_the_rows_needs_only_its_columns_and_can_be_updated():
    data, more, formula = table(), table(seed=1), "y ~ noise + a + g + poly(c, 2) + b"
    gappy = data.with_columns(pl.when(pl.int_range(80) >= 5).then("noise").alias("noise"))
    model = lw.select(formula, gappy, method="best", size=2, cov="hc3")
    plain = lw.fit("y ~ a + b", data[5:], cov="hc3")
    assert (model.terms, model.n_obs, model.n_dropped) == (plain.terms, 75, 5)
    assert model.std_error == pytest.approx(plain.std_error)
    assert model.predict(more["a", "b"]) == pytest.approx(plain.predict(more))
    with pytest.warns(lw.LeastwiseWarning, match="kept fixed"):
        updated = lw.select(formula, gappy, method="best", size=2).update(more["y", "a", "b"])
    assert updated.coef == pytest.approx(lw.fit("y ~ a + b", pl.concat([data[5:], more])).coef)


def test_a_size_needs_no_folds():
    model = lw.select("y ~ a + b + proxy", table(8), method="best", size=1)
    assert model.path["score"].null_count() == len(model.path) == 4
    assert lw.select("y ~ a + b", table(), method="forward", size=0).terms == ["Intercept"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + g", {"method": "best", "size": 3}, "no more than 2 terms"),
        ("y ~ a + g", {"method": "pcr", "size": 5}, "no more than 4 components"),
        ("y ~ a", {"method": "ridge", "size": 1}, "keeps every term"),
        ("y ~ a", {"method": "laso"}, "'lasso'"),
        ("y ~ a", {"method": "best", "rule": "1se", "criterion": "aic"}, "1se"),
        ("y ~ a", {"method": "lasso", "alpha": 0.1}, "--alphas"),
        ("y ~ a", {"method": "lasso", "alphas": [0.1, -1]}, "positive"),
        ("y ~ a", {"method": "lasso", "l1_ratio": 0.5}, "enet"),
        ("y ~ a", {"method": "ridge", "cov": "hc3"}, "no standard errors"),
        ("y ~ 1", {"method": "best"}, "no terms"),
        ("label ~ a", {"method": "pcr"}, "least squares"),
        ("label ~ a", {"method": "ridge", "criterion": "aic"}, "--criterion cv"),
        ("y ~ words(g)", {"method": "forward"}, "lasso"),
        ("label ~ (a + b + c + w + noise)^2", {"method": "best"}, "could not finish"),
        ("y ~ (a + b + c + w + noise + proxy)^4", {"method": "best"}, "(?s)forward.*lasso"),
        ("y ~ (a + b + c + w + noise + proxy + g)^3", {"method": "backward"}, "forward"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lw.UsageError, match=message):
        lw.select(formula, table(), **options)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the prostate data")
@pytest.mark.parametrize(
    ("options", "published"),
    [
        ({"method": "best", "size": 8}, 0.521),
        ({"method": "best", "size": 2}, 0.492),
        ({"method": "pcr", "size": 7, "standardize": False}, 0.449),
    ],
)
def test_the_prostate_errors_of_hastie_tibshirani_and_friedman(options, published):
    model = lw.select("lpsa ~ .", SHARED / "prostate_std_train.csv", **options)
    with warnings.catch_warnings(action="ignore"):
        assert round(model.score(SHARED / "prostate_std_test.csv")["mse"], 3) == published
