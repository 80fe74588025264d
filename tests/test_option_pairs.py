"""Any two options either work together through a whole job, or are refused with a reason."""

import contextlib
import itertools

import numpy as np
import polars as pl
import pytest
from scipy.optimize import lsq_linear

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
RANDOM = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        **dict(zip("xzo", RANDOM.normal(size=(3, 240)) / 2, strict=True)),
        "g": RANDOM.choice(list("abc"), 240),
        "site": RANDOM.integers(12, size=240),
        "half": RANDOM.integers(2, size=240),
        "n": RANDOM.integers(1, 4, 240),
        "w": RANDOM.uniform(0.5, 2, 240),
    }
).with_columns(
    e=pl.col("z") + RANDOM.normal(size=240) / 4,
    y=(pl.col("x").exp() * 3 + RANDOM.poisson(2, 240)).ceil(),
    gappy=pl.when(pl.col("w") > 0.7).then(RANDOM.normal(size=240)),
)
OPTIONS = {
    "offset": {"terms": " + offset(o)"},
    "absorbed": {"absorbed": " | site"},
    "instruments": {"instruments": " | e ~ z"},
    "poisson": {"loss": "poisson"},
    "weights": {"weights": "w"},
    "frequency": {"frequency": "n"},
    "cluster": {"cluster": "site"},
    "by": {"by": "half"},
    "where": {"where": "o > -0.5"},
    "fill": {"fill": True},
    "ridge": {"alpha": 0.1, "coding": "full"},
    "constraints": {"constraints": "x <= 0.2, . >= 0"},
    "original": {"response": "log(y)", "original_scale": True},
}
PARTS = {
    "response": "y",
    "base": " ~ x + g + gappy",
    "terms": "",
    "absorbed": "",
    "instruments": "",
}


def fitted(rows, **options):
    formula = "".join(options.pop(part, usual) for part, usual in PARTS.items())
    return lw.fit(formula, rows, **options)


def written_out(options):
    """The same fit, with `where`, `by` and `frequency` applied to the rows by hand."""
    options, rows = dict(options), ROWS
    if options.pop("where", None):
        rows = rows.filter(pl.col("o") > -0.5)
    if options.pop("by", None):
        rows = rows.filter(half=1)
    if options.pop("frequency", None):
        rows = rows[np.repeat(np.arange(len(rows)), rows["n"])]
    return fitted(rows, **options), rows


def columns_of(rows, pair):
    """The column of each term, by its name."""
    gappy, has = rows["gappy"].to_numpy(), rows["gappy"].is_not_null().to_numpy()
    columns = {} if "absorbed" in pair else {"Intercept": np.ones(len(rows))}
    mark, levels = ("", "abc") if "ridge" in pair else ("T.", "bc")
    columns |= {f"g[{mark}{level}]": rows["g"] == level for level in levels}
    columns["x"] = rows["x"]
    columns["gappy"] = np.where(has, gappy, gappy[has].mean())
    if "fill" in pair:
        columns["missing(gappy)"] = ~has
    if "instruments" in pair:
        columns["e"] = rows["e"]
    return {name: np.array(column, dtype=float) for name, column in columns.items()}


def by_algebra(rows, pair):
    """Each coefficient, by Newton's steps on the mean loss + alpha/2 Σ (sd b)² within bounds."""
    rows = rows if "fill" in pair else rows.drop_nulls("gappy")
    w = rows["w"].to_numpy() if "weights" in pair else np.ones(len(rows))
    w, y = w / w.sum(), (rows["y"].log() if "original" in pair else rows["y"]).to_numpy()
    offset = rows["o"].to_numpy() if "offset" in pair else 0
    columns = columns_of(rows, pair)
    names, x = list(columns), np.column_stack([*columns.values()])
    if "absorbed" in pair:
        x = np.c_[x, rows["site"].to_dummies()]
    if "instruments" in pair:
        at, first = names.index("e"), x.copy()
        first[:, at] = rows["z"]
        x[:, at] = first @ np.linalg.solve(first.T * w @ first, first.T * w @ x[:, at])
    low, high = np.full((2, x.shape[1]), [[-np.inf], [np.inf]])
    if "constraints" in pair:
        low[1:], high[names.index("x")] = 0, 0.2
    alpha = OPTIONS["ridge"]["alpha"] if "ridge" in pair else 0
    ridge = np.diag(np.sqrt(alpha * w @ (x - w @ x) ** 2))

    def solved(target, weights):
        system = np.r_[x * weights[:, None] ** 0.5, ridge]
        right = np.r_[(target - offset) * weights**0.5, np.zeros(len(ridge))]
        return lsq_linear(system, right, (low, high), "bvls", tol=1e-14).x

    coef = solved(np.log(y) if "poisson" in pair else y, w)
    for _ in range(8 if "poisson" in pair else 0):
        mean = np.exp(x @ coef + offset)
        coef = solved(np.log(mean) + y / mean - 1, w * mean)
    return dict(zip(names, coef[: len(names)], strict=True))


@contextlib.contextmanager
def refusable():
    try:
        yield
    except lw.UsageError as refusal:
        reason, cure = str(refusal).split("\n")
        assert len(reason) > 20 < len(cure) + 10


@pytest.mark.parametrize("pair", list(itertools.combinations(OPTIONS, 2)), ids="-".join)
def test_a_pair(pair, tmp_path):
    options, model = OPTIONS[pair[0]] | OPTIONS[pair[1]], None
    with refusable():
        fitted(ROWS, **options).save(tmp_path / "model.json")
        model = lw.load(tmp_path / "model.json")
    if model is None:
        is_later = bool({"absorbed", "instruments"} & {*pair})
        assert (is_later and {"fill", "ridge", "poisson", "constraints"} & {*pair}) or pair in [
            ("cluster", "ridge"),
            ("poisson", "original"),
        ]
        return
    model, (plain, rows) = model[1] if "by" in pair else model, written_out(options)
    coef = dict(zip(model.terms, model.coef, strict=True))
    assert coef == pytest.approx(by_algebra(rows, pair), rel=1e-7, abs=1e-9)
    np.testing.assert_allclose([model.coef, model.std_error], [plain.coef, plain.std_error], 1e-7)
    expected = plain.predict(rows, unseen="null")
    np.testing.assert_allclose(model.predict(rows, unseen="null"), expected, rtol=1e-7)
    np.testing.assert_allclose(rows.select(model.to_polars())["prediction"], expected, rtol=1e-7)
    if "original" in pair:
        weights, ratios = rows["w"] ** int("weights" in pair), rows["y"] / expected
        assert (weights * ratios).fill_nan(None).sum() == pytest.approx(
            weights.filter(ratios.is_finite()).sum()
        )
    ours, theirs = model.effects(ROWS), plain.effects(rows)
    np.testing.assert_allclose(ours["estimate", "std_error"], theirs["estimate", "std_error"], 1e-5)
