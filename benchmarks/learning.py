"""Test errors of `learn` beside tuned scikit-learn pipelines: python -m benchmarks.learning DATA

DATA is a folder with De Cock's Ames sales as ames.csv, and the SMS Spam Collection as sms_spam.tsv.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import leastwise as lw


def halves(table, count):
    for seed in range(count):
        rows = table.sample(fraction=1.0, shuffle=True, seed=seed)
        yield rows[: len(rows) // 2], rows[len(rows) // 2 :]


def prepared(table):
    texts = table.select(pl.selectors.string()).columns
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )


def houses(folder):
    table = pl.read_csv(folder / "ames.csv", infer_schema_length=None).drop("Order", "PID")
    for train, test in halves(table, 5):
        start = time.perf_counter()
        model = lw.learn("log(SalePrice) ~ .", train)
        seconds, ours = time.perf_counter() - start, model.predict(test)
        x, new = (part.drop("SalePrice").to_pandas() for part in (train, test))
        peer = make_pipeline(prepared(train), RidgeCV(np.logspace(-2, 4, 30)))
        theirs = np.exp(peer.fit(x, np.log(train["SalePrice"])).predict(new))
        truth = test["SalePrice"].to_numpy()
        row = {"seconds": seconds}
        for name, guess in ("ours", ours), ("RidgeCV", theirs):
            row[f"RMSE of log, {name}"] = np.sqrt(np.mean(np.log(guess / truth) ** 2))
            row[f"RMSE, {name}"] = np.sqrt(np.mean((guess - truth) ** 2))
        yield row


def messages(folder):
    table = pl.read_csv(folder / "sms_spam.tsv", separator="\t", quote_char=None)
    for train, test in halves(table, 3):
        start = time.perf_counter()
        model = lw.learn("label ~ words(text, ngrams=2)", train)
        seconds = time.perf_counter() - start
        tuned = LogisticRegressionCV(Cs=13, scoring="neg_log_loss", max_iter=2_000)
        peer = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), tuned)
        theirs = peer.fit(train["text"], train["label"]).predict_proba(test["text"])
        yield {
            "seconds": seconds,
            "log loss, ours": model.score(test)["log_loss"],
            "log loss, tf-idf": log_loss(test["label"], theirs),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for job in houses, messages:
        if job.__name__ in (sys.argv[2:] or [job.__name__]):
            found = pl.DataFrame(job(Path(sys.argv[1])))
            print(job.__name__, pl.concat([found, found.mean()]), "The last row is the mean.")
