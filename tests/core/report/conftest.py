import shutil

import numpy as np
import pyarrow as pa
import pytest

import freeride

# Playwright adds --no-sandbox and a new profile. These keep the browser off the network.
BROWSER_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=BROWSER_FLAGS)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a result's report, or a file. Any page error or network request fails the test."""
    errors = []
    contexts = []

    def open_page(source, ready_selector="body[data-ready]", width=1280):
        if isinstance(source, freeride.Result):
            source.report(tmp_path / "report.html")
            source = tmp_path / "report.html"
        is_phone, viewport = width < 640, {"width": width, "height": 844}
        contexts.append(
            browser.new_context(
                offline=True, viewport=viewport, is_mobile=is_phone, has_touch=is_phone
            )
        )
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on(
            "request", lambda request: request.url == source.as_uri() or errors.append(request.url)
        )
        page.goto(source.as_uri())
        page.wait_for_selector(ready_selector)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture(scope="session")
def rules():
    baskets = [["bread", "jam"]] * 4 + [["bread"], ["tea"], ["tea", "jam"]] + [["tea", "milk"]] * 3
    return freeride.run("fpgrowth", baskets, min_count=1, target="rules", min_confidence=0.1)


@pytest.fixture(scope="session")
def tree():
    """A tree that reaches its maximum depth of five."""
    random = np.random.default_rng(0)
    x, y = random.random((2, 2000))
    labels = np.where(x + 0.3 * y + random.normal(0, 0.5, 2000) > 0.6, "high", "low")
    table = pa.table({"x": x, "y": y, "kind": labels})
    return freeride.run("spies", table, label="kind", max_depth=5, min_leaf=20, holdout=0.25)


@pytest.fixture(scope="session")
def clusters():
    points = pa.table({"age": [1.0, 3, 2, 50, 52], "flat": [0.1] * 5, "pay": [9.0, 9, 9, 1, 3]})
    return freeride.run("kmeans", points, init=np.array([[50.0, 0, 0], [0, 0, 0]]))
