"""Any two options either work together through a whole job, or are refused with a reason."""

import contextlib
import itertools

import numpy as np
import polars as pl
import pytest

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
