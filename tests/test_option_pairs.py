"""Options either give together what plain algebra gives, or are refused with a reason."""

import itertools

import numpy as np
import pytest
from plain_algebra import OPTIONS, ROWS, ByAlgebra
from scipy.stats import t

import leastwise as lw

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
PARTS = {
    "response": "y",
    "base": " ~ x + g + gappy",
    "terms": "",
    "absorbed": "",
    "instruments": "",
}
REFUSED = {
    "absorbed": {"fill", "ridge", "constraints", "hc3"},
    "instruments": {"fill", "ridge", "constraints", "hc3", "poisson"},
    "ridge": {"cluster", "strata", "hc3", "newey_west"},
    "cluster": {"hc3", "newey_west"},
    "strata": {"hc3", "newey_west"},
    "poisson": {"original"},
}


def is_refused(chosen):
    return any(REFUSED.get(name, set()) & {*chosen} for name in chosen)


def can_be_written(chosen):
    return not {"hc3", "newey_west"} <= {*chosen}  # both are a cov


def several(count):
    """Sets of three to six options that go together."""
    rng = np.random.default_rng(0)
    drawn = (rng.choice(list(OPTIONS), rng.integers(3, 7), False) for _ in itertools.count())
    fitted = (one.tolist() for one in drawn if can_be_written(one) and not is_refused(one))
    return itertools.islice(fitted, count)


PAIRS = list(filter(can_be_written, itertools.combinations(OPTIONS, 2)))


def fit(chosen):
    options = {key: value for name in chosen for key, value in OPTIONS[name].items()}
    formula = "".join(options.pop(part, usual) for part, usual in PARTS.items())
    return lw.fit(formula, ROWS, **options)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("pair", list(filter(is_refused, PAIRS)), ids="-".join)
def test_a_refusal_has_a_reason_and_a_cure(pair):
    with pytest.raises(lw.UsageError, match=r"^.{20,}\n.{10,}$"):
        fit(pair)


@pytest.mark.parametrize(
    "chosen", [*itertools.filterfalse(is_refused, PAIRS), *several(30)], ids="-".join
)
def test_options_together(chosen, tmp_path):
    fit(chosen).save(tmp_path / "model.json")
    model, exact = lw.load(tmp_path / "model.json"), ByAlgebra(chosen)
    model, rows = model[1] if "by" in chosen else model, exact.rows
    assert (sorted(model.terms), model.n_obs) == (sorted(exact.terms), len(rows))
    order = list(map(exact.terms.index, model.terms))
    assert_close(model.coef, exact.coef[order])
    assert_close(model.predict(rows), exact.mean(exact.scores))
    assert_close(rows.select(model.to_polars())["prediction"], exact.mean(exact.scores))
    effect = model.effects(ROWS).filter(term="x").row(0, named=True)
    slope, gradient = exact.effect_of_x()
    assert_close(effect["estimate"], slope)
    if "ridge" in chosen:
        assert np.isnan(model.std_error).all()
        return
    covariance, df = exact.covariance()
    critical = t.ppf(0.975, df)
    assert_close(model.covariance, covariance[np.ix_(order, order)])
    ends = exact.coef + critical * np.sqrt(covariance.diagonal())
    assert_close(model.tidy()["conf_high"], ends[order])
    if "absorbed" not in chosen:
        assert_close(effect["std_error"], np.sqrt(gradient @ covariance @ gradient))
        margins = critical * np.sqrt(np.sum(exact.x @ covariance * exact.x, axis=1))
        upper = model.predict_interval(rows, "confidence")["upper"]
        assert_close(upper, exact.mean(exact.scores + margins))
