"""What a report says, for each kind of model."""

import base64
import html
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import scipy.sparse

import leastwise as lw

ODD = "Z<b>A & $B^$</b>"
ESCAPED = "Z&lt;b&gt;A &amp; $B^$&lt;/b&gt;"


class Page:
    def __init__(self, path):
        self.source = path.read_text(encoding="utf-8")
        self.text = html.unescape(re.sub(r"(<[^>]*>|\s)+", " ", self.source))
        images = re.findall(r'alt="([^"]*)".*?base64,([^"]*)"', self.source)
        self.pictures = {
            html.unescape(alt): base64.b64decode(data).decode() for alt, data in images
        }

    def figure_after(self, label):
        return float(re.search(rf"{label} ([\d.e+-]+)", self.text)[1])


@pytest.fixture
def report(tmp_path):
    def report(model, *data):
        model.report(tmp_path / "report.html", *data)
        return Page(tmp_path / "report.html")

    return report


class SquaredHinge(lw.Loss):
    classifies = True

    def value(self, y, scores):
        return np.maximum(1 - (2 * y - 1) * scores, 0) ** 2

    def derivative(self, y, scores):
        return -2 * (2 * y - 1) * np.maximum(1 - (2 * y - 1) * scores, 0)


def test_a_regression_leads_with_words_and_findings(rows, report):
    bent = rows.with_columns(y=pl.col("y") + 3 * pl.col("b") ** 2)
    model = lw.fit("y ~ a + b + g", bent)
    page = report(model, bent)
    headings = ["Summary", "Findings", "Coefficients", "Cross-validated error", "Pictures"]
    assert re.findall("<h2>(.*)</h2>", page.source) == headings
    assert f"accounts for {model.r_squared:.0%} of the variation in 'y' over 120 rows" in page.text
    findings = model.findings(bent)
    assert findings and all(finding.title in page.text for finding in findings)
    tested = lw.cross_validate(model.formula, bent).scores[0]
    assert page.figure_after("On held-out rows") == pytest.approx(tested, rel=1e-3)
    assert page.figure_after("guessing the mean") == pytest.approx(bent["y"].var(0), rel=1e-3)
    assert page.source.count("<figcaption>") == len(page.pictures) == 7


@pytest.mark.usefixtures("unrendered")
def test_the_summary_reads_a_falling_slope_and_odds(rows, report):
    falling = rows.with_columns(a=-pl.col("a"))
    slope = lw.fit("y ~ a", falling).tidy().row(1, named=True)
    low, middle, high = (f"{-slope[key]:.2f}" for key in ("conf_high", "estimate", "conf_low"))
    sentence = f"goes with 'y' lower by {middle} (95% interval {low} to {high})"
    assert sentence in report(lw.fit("y ~ a", falling), falling).text
    model = lw.fit("two ~ a", rows)
    assert f"{np.exp(model.coef[1]):.4g} times the odds of 'yes'" in report(model, rows).text


@pytest.mark.parametrize(
    ("formula", "options", "picture"),
    [
        ("y ~ 1", {}, "Observed against fitted"),
        ("y ~ day + flag + C(k)", {"weights": "w", "cov": "hc3"}, "The effect of day"),
        ("y ~ a + b", {"alpha": 0.1}, "The data and the fitted surface"),
        ("y ~ a", {"solver": "gd"}, "The loss at each iteration"),
        ("three ~ a + b", {}, "The classes and the boundary between them"),
        ("two ~ a + g", {"loss": "exponential"}, "The ROC curve"),
    ],
)
def test_each_kind_of_model_gets_its_pictures(rows, report, formula, options, picture):
    page = report(lw.fit(formula, rows, **options), rows)
    assert picture in page.pictures and len(page.pictures) >= 4
    assert page.figure_after("On held-out rows") > 0
    assert "left out" not in page.text


@pytest.mark.usefixtures("unrendered")
def test_clusters_are_held_out_whole(rows, report):
    grouped = rows.with_columns(site=pl.int_range(120) // 2)
    page = report(lw.fit("y ~ a", grouped, cluster="site"), grouped)
    tested = lw.cross_validate("y ~ a", grouped, fold_column="site", folds=10).scores[0]
    assert page.figure_after("On held-out rows") == pytest.approx(tested, rel=1e-3)


@pytest.mark.usefixtures("unrendered")
def test_a_loss_without_probabilities_gets_what_is_left(rows, report):
    page = report(lw.fit("two ~ a + b", rows, loss=SquaredHinge()), rows)
    assert {"The classes and the boundary between them", "The effect of a"} < set(page.pictures)
    assert not [title for title in page.pictures if "probab" in title or "ROC" in title]


def test_hashed_words_are_spelled_out(rows, report):
    page = report(lw.fit("y ~ words(text, bits=12)", rows, alpha=0.1), rows)
    assert "words(text, bits=12)[“good”]" in page.text
    assert "[“poor”]" in next(
        one for title, one in page.pictures.items() if "coefficients" in title
    )


def test_a_selection_reports_its_own_error(rows, report):
    model = lw.select("y ~ a + b + g + w + k", rows, method="forward")
    page, chosen = report(model, rows), model.path.filter("chosen")
    assert page.figure_after("On held-out rows") == pytest.approx(chosen["score"][0], rel=1e-3)
    assert "The coefficients' paths" in page.pictures
    by_bic = report(lw.select("y ~ a + b + w", rows, method="best", criterion="bic"), rows)
    assert "would flatter them" in by_bic.text and "On held-out rows" not in by_bic.text


@pytest.mark.usefixtures("unrendered")
def test_arrays(rows, report):
    x, y = rows["a", "b", "w"].to_numpy(), rows["y"].to_numpy()
    page = report(lw.fit_arrays(x, y, intercept=False), x, y)
    tested = lw.cross_validate("y ~ 0 + a + b + w", rows).scores[0]
    assert page.figure_after("On held-out rows") == pytest.approx(tested, rel=1e-3)
    sparse = scipy.sparse.csr_array(x)
    assert "not cross-validated" in report(lw.fit_arrays(sparse, y), sparse, y).text


@pytest.mark.usefixtures("unrendered")
def test_other_rows_are_scored_and_not_refitted(rows, report):
    model, unseen = lw.fit("y ~ a + b", rows.head(80)), rows.tail(40)
    error = np.mean((unseen["y"].to_numpy() - model.predict(unseen)) ** 2)
    assert report(model, unseen).figure_after("On these rows") == pytest.approx(error, rel=1e-3)


def test_the_page_says_why_there_is_no_test_error(rows, report):
    with pytest.warns(lw.LeastwiseWarning, match="as many coefficients as rows"):
        model = lw.fit("y ~ 1", rows.head(1))
    page = report(model, rows.head(1))
    assert "could not be measured: there is only 1 row" in page.text
    assert "as many coefficients as rows" in page.text


@pytest.mark.usefixtures("unrendered")
def test_a_stream_gives_the_page_that_a_frame_does(rows, report):
    model = lw.fit("y ~ a", rows)
    assert report(model, rows.iter_slices(50)).text == report(model, rows).text


def test_names_stay_text(rows, report):
    odd = rows.rename({"a": ODD}).with_columns(pl.col("g").replace({"q": f"q{ODD}", "p": "\x07"}))
    model = lw.fit(f"y ~ `{ODD}` + g", odd)
    page = report(model, odd)
    for source in (page.source, model._repr_html_(), page.pictures["The coefficients"]):
        assert f"g[T.q{ESCAPED}]" in source and "<b>" not in source
    assert "\x07" not in page.source + "".join(page.pictures.values())


def test_the_page_of_a_large_file_is_small(report):
    random = np.random.default_rng(0)
    a, b, noise = random.standard_t(3, (3, 100_000))
    many = {"a": a, "b": b, "y": a + b + noise}
    page = report(lw.fit("y ~ a + b", many), many)
    assert len(page.source.encode()) < 2_000_000 and len(page.pictures) == 8
    assert "of the 100,000 are drawn" in page.text


def test_a_failure_leaves_an_earlier_report_as_it_was(rows, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(lw.LeastwiseError, match="'a'"):
        lw.fit("y ~ a", rows).report(path, rows.drop("a"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_only_pictures_import_matplotlib_and_never_pyplot(penguins):
    script = f"""
import sys, leastwise as lw
model = lw.fit("body_mass_g ~ sex", {penguins!r})
model.summary(), model._repr_html_()
assert "matplotlib" not in sys.modules
model.plot.coefficients()._repr_png_()
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
