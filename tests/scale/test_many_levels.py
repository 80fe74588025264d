"""Work and memory that must not outgrow the classes, the terms or the levels."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import leastwise as lw
from leastwise import tuning
from leastwise.diagnostics import measures
from leastwise.formula import design
from leastwise.inference.sandwich import cells, clustered, jackknife
from leastwise.losses.multinomial import Multinomial
from leastwise.results import outcomes

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")


def classes(count, rows):
    random = np.random.default_rng(count)
    x = random.normal(size=rows)
    ranks = np.argsort(np.argsort(x + random.logistic(size=rows)))
    return pl.DataFrame({"x": x, "y": ranks * count // rows})


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("loss", "alpha"), [("multinomial", 0), ("multinomial", 0.01), ("ordinal", 0)]
)
def test_the_gradient_of_the_probabilities_is_that_of_differences(loss, alpha):
    fit = lw.fit("y ~ x", classes(5, 100), loss=loss, alpha=alpha)._fit
    scores = fit.coef[:, 0] + np.outer([-2.0, 0.3, 3.0], fit.coef[:, 1])
    steps = 1e-5 * np.eye(len(fit.coef))
    slopes = [
        fit.loss.probabilities(scores + h) - fit.loss.probabilities(scores - h) for h in steps
    ]
    assert_allclose(outcomes.gradient(fit, scores), np.stack(slopes, axis=2) / 2e-5, atol=1e-9)


def test_effects_work_out_the_probabilities_no_more_often_for_more_classes(monkeypatch):
    calls, probabilities = [], Multinomial.probabilities
    for count in (3, 12):
        model = lw.fit("y ~ x", data := classes(count, 200), loss="multinomial")
        with monkeypatch.context() as patch:
            calls.append(own := [])
            patch.setattr(
                Multinomial,
                "probabilities",
                lambda self, scores, own=own: own.append(1) or probabilities(self, scores),
            )
            model.effects(data)
    assert len(calls[0]) == len(calls[1]) > 0


def test_effects_hold_no_table_of_all_rows_by_classes_squared(monkeypatch):
    model = lw.fit("y ~ x", data := classes(30, 1_500), loss="ordinal")
    whole = model.effects(data)
    monkeypatch.setattr(tuning, "POOL_CELLS", 2**16)
    assert peak_bytes(lambda: model.effects(data)) < 8 * 1_500 * 30**2
    assert_allclose(model.effects(data)["std_error"], whole["std_error"], rtol=1e-8)


def test_influence_needs_only_the_cut_points_round_a_row(monkeypatch):
    model = lw.fit("y ~ x", data := classes(8, 120), loss="ordinal")
    found = model.diagnose(data)
    monkeypatch.setattr(measures, "_in_scores_used", lambda *tables: tables)
    assert_allclose(found.to_numpy(), model.diagnose(data).to_numpy(), rtol=1e-9)


def test_effects_list_the_terms_once_for_all_inputs(monkeypatch):
    data = pl.DataFrame(np.random.default_rng(0).normal(size=(60, 31)))
    model, made, term = lw.fit("column_0 ~ .", data), [], design.Term
    monkeypatch.setattr(design, "Term", lambda *fields: made.append(1) or term(*fields))
    model.effects(data)
    assert len(made) <= 3 * 30


def test_few_treated_clusters_are_warned_of_in_a_wide_fit(monkeypatch):
    monkeypatch.setattr(tuning, "SMALL_GRAM_COLUMNS", 2)
    random, group = np.random.default_rng(0), np.arange(400) % 40
    data = pl.DataFrame({"g": group, "x": random.normal(size=400), "y": random.normal(size=400)})
    model = lw.fit("y ~ x + treated", data.with_columns(treated=pl.col("g") < 2), cluster="g")
    assert "few_effective_clusters" in [one.kind for one in model._fit.warnings]


def test_the_jackknife_takes_clusters_of_one_size_together(monkeypatch):
    random = np.random.default_rng(0)
    group = np.r_[np.repeat(np.arange(90), 1 + np.arange(90) % 3), [90] * 30, [91] * 30]
    x, y = random.normal(size=(2, len(group)))
    table = np.column_stack([np.ones(len(x)), x, group == 4])
    fits = [np.linalg.lstsq(table[group != it], y[group != it])[0][:2] for it in range(-1, 92)]
    expected = np.sqrt(91 / 92 * np.sum((np.array(fits[1:]) - fits[0]) ** 2, axis=0))
    calls, eigh = [], np.linalg.eigh
    monkeypatch.setattr(jackknife, "_CELLS_IF_NARROW", 0)
    monkeypatch.setattr(np.linalg, "eigh", lambda tables: calls.append(1) or eigh(tables))
    data = pl.DataFrame({"y": y, "x": x, "own": table[:, 2], "g": group})
    found = lw.fit("y ~ x + own", data, cluster="g", cov="jackknife").tidy()["std_error"]
    assert_allclose(found, [*expected, np.nan], rtol=1e-9)
    assert 4 <= len(calls) < 20


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + few + own", {"cluster": "g", "weights": "w"}),
        ("y ~ x + few", {"cluster": ["g", "h"], "batch_rows": 70}),
        ("kind ~ x + few", {"cluster": "g"}),
    ],
)
def test_clusters_that_are_too_many_to_hold_give_the_same_errors(monkeypatch, formula, options):
    random, group = np.random.default_rng(0), np.arange(300) % 60
    data = pl.DataFrame(
        {"g": group, "few": group < 3, "own": group == 9, "h": random.integers(20, size=300)}
        | {name: random.uniform(1, 2, 300) for name in "xyw"}
        | {"kind": np.array(list("pqr"))[np.arange(300) // 60 % 3]}
    )
    held, sizes, meat = lw.fit(formula, data, **options), [], clustered._Way.of
    monkeypatch.setattr(cells, "_FEW_DUMMIES", -9)
    monkeypatch.setattr(tuning, "POOL_CELLS", 150)
    monkeypatch.setattr(clustered._Way, "of", lambda *of: sizes.append(len(of[2])) or meat(*of))
    dealt = lw.fit(formula, data, **options)
    assert_allclose(dealt.covariance, held.covariance, rtol=1e-8, atol=1e-14)
    assert dealt.warnings == held.warnings != []
    assert 0 < max(sizes) < 60
