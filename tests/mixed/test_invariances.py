"""What must not change a fit with random effects or smooths."""

import functools

import numpy as np
import polars as pl
import pytest
from mixed.dense import quietly, rows, sds_of
from numpy.testing import assert_allclose

MODELS = {
    "slopes": ("y ~ x + z + (x | a) + (1 | b)", {}),
    "curves": ("y ~ z + s(t, k=8) + ti(t, x, k=4) + (1 | a/c)", {"weights": "w"}),
    "classes": ("yes ~ z + s(t, k=6) + (1 | a)", {}),
    "counts": ("count ~ z + x + (1 | a)", {"loss": "negative_binomial"}),
    "gamma": ("time ~ z + s(t, k=6)", {"loss": "gamma"}),
    "lifetimes": ("Surv(time, died) ~ z + s(t, k=6)", {}),
}
each_model = pytest.mark.parametrize("name", MODELS)


def figures(name, data, shown=None, unit=1.0, **options):
    formula, own = MODELS[name]
    model, shown = quietly(formula, data, **own | options), data if shown is None else shown
    assert model.converged
    row = model.tidy().row(by_predicate=pl.col("term") == "z", named=True)
    fitted = model.contributions(shown).drop("base").sum_horizontal().to_numpy() / unit
    tests = [one["statistic"] for one in (model.smooths or {}).values()]
    return np.r_[model.edf, row["statistic"], np.log(row["p_value"]), tests, fitted - fitted[0]]


@functools.cache
def expected(name):
    return figures(name, rows())


@each_model
def test_units_and_origins(name):
    unit = 1e-9 if name == "slopes" else 1e8
    data = rows().with_columns(
        (pl.col("x", "z", "t") + 1e4) / unit, (pl.col("y") - 1e5) * unit, pl.col("w") * unit
    )
    found = figures(name, data, unit=unit if MODELS[name][0].startswith("y ") else 1.0)
    assert_allclose(found, expected(name), rtol=1e-5, atol=1e-5)


@each_model
def test_the_order_of_rows_the_batches_and_the_spelling_of_levels(name):
    def spelled(data):
        return data.with_columns(
            pl.format("level {}", 7 - pl.col("a")).alias("a"), b=pl.col("b") / -4
        )

    data = spelled(rows().sort("a", "b"))
    found = figures(name, data, spelled(rows()), batch_rows=41)
    assert_allclose(found, expected(name), rtol=1e-5, atol=1e-5)


@each_model
def test_a_frequency_is_so_many_copies(name):
    copies = rows()[np.repeat(np.arange(len(rows())), rows()["f"])]
    found = figures(name, rows(), frequency="f")
    assert_allclose(found, figures(name, copies, rows()), rtol=1e-5, atol=1e-5)


def test_a_grouping_may_be_written_in_other_ways():
    data = rows().with_columns(cell=3 * pl.col("a") + pl.col("c"))
    for first, second in (
        ("(1 | a/c)", "(1 | a) + (1 | cell)"),
        ("(x || a)", "(1 | a) + (0 + x | a)"),
        ("(1 | a) + (1 | b)", "(1 | b) + (1 | a)"),
    ):
        ours, theirs = (quietly(f"y ~ x + {one}", data) for one in (first, second))
        assert_allclose(sorted(sds_of(ours)), sorted(sds_of(theirs)), rtol=1e-6)
        assert_allclose(ours.log_likelihood, theirs.log_likelihood, rtol=1e-10)
