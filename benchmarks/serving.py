"""Predicting one row from a loaded model."""

import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.harness import call

NUMBERS = [f"x{j}" for j in range(10)]
CURVES = [f"ns({name}, 20)" for name in NUMBERS]
PAIRS = [f"ns(x{j}, 5):ns(x{j + 1}, 5)" for j in range(8)]
MODELS = {
    "10 numbers and a category": [*NUMBERS, "g"],
    "10 splines, 8 products of splines and a category": [*CURVES, *PAIRS, "g"],
}


def one_row(count=5000):
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({name: rng.normal(size=count) for name in (*NUMBERS, "y")})
    rows = rows.with_columns(g=rng.choice(list("abcde"), count))
    forms = {"dict": rows.row(0, named=True), "Polars": rows[:1], "pandas": rows[:1].to_pandas()}
    for title, terms in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.json")
            lw.fit(f"y ~ {' + '.join(terms)}", rows, fill=True, alpha=0.01).save(path)
            model = lw.load(path)
        expected, start = model.predict(rows)[0], time.perf_counter()
        model.predict(forms["dict"])
        yield f"{title}: the first call takes {1000 * (time.perf_counter() - start):.0f} ms"
        for name, row in forms.items():
            run = call(lambda model=model, row=row: model.predict(row), 2000)()
            error = abs(run.answer[0] - expected)
            yield f"  {name:7}{1000 * run.seconds:7.3f} ms, {error:.0e} from the table's prediction"
