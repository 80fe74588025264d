import numpy as np
import pytest
from oracles import table

import leastwise as lw
from leastwise.report.cells import format_number

MARKUP = "Z<b>A & $B^$</b>"


@pytest.mark.parametrize("length", [1, 25, 50, 120])
def test_the_table_fits_eighty_columns_and_loses_no_name(length):
    name = "n" * length
    text = str(lw.fit(f"y ~ {name} + g", table().assign(**{name: lambda f: f.x * -1e-120})))
    assert max(map(len, text.splitlines())) <= 80
    assert text.replace("\n", "").count(name) >= 2


def test_a_wide_model_prints_its_largest_terms():
    x = np.random.default_rng(0).normal(size=(900, 300))
    text = str(lw.fit_arrays(x, 9 * x[:, 277] + x[:, 5], alpha=0.01))
    assert [line.split()[0] for line in text.splitlines()[6:9]] == ["Intercept", "x277", "x5"]
    assert "20 largest of 301" in text


def test_users_text_stays_text():
    frame = table().replace({"g": {"b": MARKUP, "c": "\x1b[31mred"}})
    model = lw.fit('y ~ C(g, base="a")', frame)
    assert MARKUP in str(model) and "\\x1b[31mred" in str(model) and "\x1b" not in str(model)
    assert "Z&lt;b&gt;A &amp; $B^$&lt;/b&gt;" in model._repr_html_()


def test_a_transformed_response_is_pointed_out():
    assert "Predictions are of 'log(z)'" in str(lw.fit("log(z) ~ x", table()))


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.0, "0"), (1.5, "1.500"), (9.99996, "10.00"), (-123456.7, "-123457"), (2e-9, "2.000e-09")],
)
def test_figures(value, text):
    assert format_number(value) == text
