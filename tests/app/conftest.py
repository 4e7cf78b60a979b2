"""One server and one browser for all the tests of the page."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest
from app_help import Visitor, running_app


@pytest.fixture(scope="package")
def app(tmp_path_factory):
    with running_app(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium)
        yield launched.new_context(viewport={"width": 1366, "height": 700})
        launched.close()


@pytest.fixture
def new_visitor(app, browser, tmp_path):
    """Open a tab. Whatever the test does in it, no script may fail or ask anyone else."""
    pages, faults = [], []
    rng = np.random.default_rng(0)
    pd.DataFrame(
        {
            "tube": [f"T{number}" for number in range(240)],
            "date": np.repeat(pd.date_range("2024-06-03", periods=10, freq="7D"), 24),
            "zone": ["north", "south"] * 120,
            "count": rng.integers(5, 50, 240),
            "virus": np.where(rng.random(240) < 0.2, "positive", "negative"),
        }
    ).to_csv(tmp_path / "traps.csv", index=False)

    def note_outside(request):
        if not request.url.startswith((app.address, "data:")):
            faults.append(request.url)

    def visit():
        pages.append(page := browser.new_page())
        page.on("request", note_outside)
        page.on("pageerror", faults.append)
        page.goto(app.address)
        visitor = Visitor(page, tmp_path)
        visitor.wait()
        return visitor

    yield visit
    for page in pages:
        page.close()
    assert faults == []


@pytest.fixture
def visitor(new_visitor):
    return new_visitor()
