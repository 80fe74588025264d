"""`learn` on text, beside a tuned scikit-learn pipeline: python -m benchmarks.messages DATA

DATA is a folder with the SMS Spam Collection as sms_spam.tsv.
"""

import sys
import time
import warnings
from pathlib import Path

import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import leastwise as lw


def halves(table, count):
    for seed in range(count):
        rows = table.sample(fraction=1.0, shuffle=True, seed=seed)
        yield rows[: len(rows) // 2], rows[len(rows) // 2 :]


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
    found = pl.DataFrame(messages(Path(sys.argv[1])))
    print(pl.concat([found, found.mean()]), "The last row is the mean.")
