"""The page as Chromium shows it. With BRACT_SCREENSHOTS=FOLDER, the pictures are kept."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bract.audit import audit
from bract.report.page import render

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
MARKUP = '<img src=x onerror="document.title=1">$a^$'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def pages(finished, tmp_path_factory):
    """The small run's, and one of 50 sites and 1,000 rounds that is made up from it."""
    names, random = [MARKUP, "w" * 63, *(f"site-{number}" for number in range(48))], np.random.default_rng(0)
    weights = dict.fromkeys(names[:9], 0.0) | dict.fromkeys(names[9:], 1 / 41)
    rounds = [
        finished.rounds[0].model_copy(
            update={
                "round": number,
                "weights": weights,
                "errors": dict(zip(names, random.uniform(1, 2, 50) * number**-0.3, strict=True)),
                "error": 1.5 * number**-0.3,
                "reasons": {name: f"Its reason is number {place}." for place, name in enumerate(names)},
                "notes": {names[number % 50]: f"left out: {number}"},
            }
        )
        for number in range(1, 1001)
    ]
    sites = {name: finished.summary.sites["trade"].model_copy(update={"weight": weights[name]}) for name in names}
    log = audit(finished.folder).log
    log.checkpoints = [replace(log.checkpoints[0], number=number) for number in range(1, 1002)]
    log.cosignatures, log.witnesses = log.cosignatures[:1] * 1001, log.witnesses[:1] * 1001
    summary = finished.summary.model_copy(update={"sites": sites, "rounds": 1000})
    (large := tmp_path_factory.mktemp("large") / "report.html").write_text(
        render(log, summary, rounds, {}, ""), "utf-8"
    )
    return {"small": finished.folder / "report.html", "large": large}


@pytest.mark.parametrize("size", ["small", "large"])
@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_can_be_read_offline_at_any_size(browser, pages, size, width):
    page, asked = browser.new_context(viewport={"width": width, "height": 800}, offline=True).new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(pages[size].as_uri())
    if folder := os.environ.get("BRACT_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{size}-{width}.png"), full_page=True)
    assert [url for url in asked if not url.startswith("data:")] == [pages[size].as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("document.documentElement.scrollHeight") < 7000
    assert pages[size].stat().st_size < 1e6
    cards = [card.bounding_box() for card in page.locator(".answers section").all()]
    assert len(cards) == 5 and cards[-1]["y"] < (800 if width > 1000 else 1600)
    scales = page.eval_on_selector_all("svg", "all => all.map(each => each.getScreenCTM().a)")
    assert 11 * min(scales) >= 8  # the charts' letters, in pixels
    assert page.locator("img").count() == 0
    assert (MARKUP in page.locator(".answers").inner_text()) == (size == "large")
