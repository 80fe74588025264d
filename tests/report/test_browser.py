"""A report, written by the command, in a real browser."""

import shutil

import polars as pl
import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
ODD = "Z<b>A & $B^$</b>"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on the PATH")

# For each picture, the share of its pixels that are not white.
INKED = """images => Promise.all(images.map(async image => {
    await image.decode();
    const canvas = new OffscreenCanvas(300, 200).getContext("2d");
    canvas.drawImage(image, 0, 0, 300, 200);
    const bytes = canvas.getImageData(0, 0, 300, 200).data;
    return bytes.filter((byte, at) => at % 4 == 0 && byte < 250 && bytes[at + 3]).length / 60000;
}))"""


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM)
        yield browser
        browser.close()


@pytest.mark.long
@pytest.mark.parametrize("response", ["y", "two"])
def test_the_report_in_a_browser(browser, rows, run, tmp_path, response):
    unbroken = "very_long_" * 12
    odd = rows.rename({"a": ODD, "b": unbroken}).with_columns(pl.col("g").replace({"q": "東京"}))
    formula = f"{response} ~ `{ODD}` + {unbroken} + g"
    run("fit", formula, "-", "--report", "report.html", input=odd.write_csv())
    address = (tmp_path / "report.html").as_uri()

    page, complaints, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)

    inked = page.locator("img").evaluate_all(INKED)
    assert len(inked) >= 4 and min(inked) > 0.02
    assert page.locator("h1").inner_text() == formula
    assert page.get_by_role("rowheader", name=ODD, exact=True).is_visible()
    assert page.locator("b, script").count() == 0
    policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    assert policy.startswith("default-src 'none'")

    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    spare = "tables => tables.map(one => one.clientWidth - one.scrollWidth)"
    assert page.locator(".scroller").evaluate_all(spare) == [0, 0]
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [address]


@pytest.mark.long
def test_a_phone_keeps_the_figures_of_a_mixed_model(browser, rows, run, tmp_path):
    run("fit", "y ~ s(a, k=5) + b + (1 | g)", "-", "--report", "page.html", input=rows.write_csv())
    page = browser.new_page(offline=True, viewport={"width": 375, "height": 700})
    page.goto((tmp_path / "page.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert min(page.locator("#shapes img").evaluate_all(INKED)) > 0.02
    shown = page.locator("#coefficients thead th:visible").all_inner_texts()
    assert shown[:4] == ["term", "estimate", "std error", "p"]
    assert "sd" in shown
