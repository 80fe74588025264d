"""`learn` beside a tuned line and boosted trees: python -m benchmarks.learning DATA [TABLE ...]

DATA is a folder with california_housing.csv, ames.csv and spambase.csv. All three methods are
fitted to the same random 80% of a table, and scored on the rest: numbers by the RMSE, counts by
Poisson's deviance, and classes by the log loss.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import leastwise as lw
from benchmarks.tables import KEPT_ASIDE, TRIED

CLEAR_GAP = 0.04


def split(frame):
    rows = frame.sample(fraction=1.0, shuffle=True, seed=0)
    return rows[len(rows) // 5 :], rows[: len(rows) // 5]


def error(table, truth, predicted):
    if table.kind == "classes":
        classes, chances = predicted
        return metrics.log_loss(truth, chances, labels=classes)
    if table.kind == "count":
        return metrics.mean_poisson_deviance(truth, predicted)
    return metrics.root_mean_squared_error(truth, predicted)


def peers_inputs(table, rows):
    """A date is given as its number, weekday, day of the year and hour."""
    parts = []
    for name in rows.select(pl.selectors.temporal()).columns:
        moment = pl.col(name).cast(pl.Datetime).dt
        parts += [
            moment.epoch("s").alias(name),
            moment.weekday().cast(str).alias(f"{name} weekday"),
        ]
        parts += [moment.ordinal_day().alias(f"{name} day"), moment.hour().alias(f"{name} hour")]
    return rows.drop(table.response).with_columns(parts).to_pandas()


def line(table, texts):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
        remainder=make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()),
    )
    if table.kind == "classes":
        strengths = np.logspace(-3, 2, 6)
        last = linear_model.LogisticRegressionCV(
            Cs=strengths, scoring="neg_log_loss", solver="newton-cholesky"
        )
    elif table.kind == "count":
        poisson = linear_model.PoissonRegressor(solver="newton-cholesky")
        last = GridSearchCV(poisson, {"alpha": np.logspace(-4, 1, 6)})
    else:
        last = linear_model.RidgeCV(np.logspace(-2, 4, 30))
    return make_pipeline(columns, last)


def boosting(table, texts):
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255
    )
    options = {"max_iter": 500, "learning_rate": 0.05, "early_stopping": True, "random_state": 0}
    options["categorical_features"] = list(range(len(texts))) or None
    if table.kind == "classes":
        trees = ensemble.HistGradientBoostingClassifier(**options)
    else:
        loss = "poisson" if table.kind == "count" else "squared_error"
        trees = ensemble.HistGradientBoostingRegressor(loss=loss, **options)
    return make_pipeline(make_column_transformer((codes, texts), remainder="passthrough"), trees)


def by_peer(make, table, train, test):
    x, new = peers_inputs(table, train), peers_inputs(table, test)
    peer = make(table, list(x.select_dtypes(exclude=["number", "bool"])))
    start = time.perf_counter()
    peer.fit(x, train[table.response].to_numpy())
    seconds = time.perf_counter() - start
    predicted = (
        (peer.classes_, peer.predict_proba(new)) if table.kind == "classes" else peer.predict(new)
    )
    return error(table, test[table.response], predicted), seconds


def by_learn(table, train, test):
    """With the error that the model stated, in the same measure."""
    start = time.perf_counter()
    model = lw.learn(
        f"{table.response} ~ .", train, loss="poisson" if table.kind == "count" else "auto"
    )
    seconds, stated = time.perf_counter() - start, model.test_error
    stated = stated | {stated["metric"]: stated["value"]}
    if table.kind == "classes":
        classes = [str(one) for one in model.classes]
        predicted, claim = (classes, model.predict_proba(test)), stated["log_loss"]
    else:
        predicted = model.predict(test)
        claim = stated["deviance"] if table.kind == "count" else stated["mse"] ** 0.5
    return error(table, test[table.response], predicted), seconds, claim


def compare(name, table, folder):
    train, test = split(table.read(folder))
    ours, seconds, stated = by_learn(table, train, test)
    straight, (trees, their_seconds) = (
        by_peer(line, table, train, test)[0],
        by_peer(boosting, table, train, test),
    )
    has_gap = trees < (1 - CLEAR_GAP) * straight
    return {
        "table": name,
        "rows": len(train),
        "line": straight,
        "boosting": trees,
        "learn": ours,
        "stated": stated,
        "gap closed": (straight - ours) / (straight - trees) if has_gap else None,
        "seconds": seconds,
        "boosting's": their_seconds,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tables = TRIED | KEPT_ASIDE
    found = pl.DataFrame(
        compare(name, tables[name], Path(sys.argv[1])) for name in sys.argv[2:] or tables
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=4):
        print(found)
    print(f"Median share of the gap closed: {found['gap closed'].median() or np.nan:.0%}.")
    print(f"Worst error beside the line's: {(found['learn'] / found['line']).max():.3f} times.")
    ours, theirs = found.select("seconds", "boosting's").sum().row(0)
    print(f"Time in all: {ours:.1f} s, against {theirs:.1f} s for boosting.")
