import shutil

import pytest

from benchmarks.report import BROWSER_FLAGS


@pytest.fixture(scope="module")
def browser(need):
    need("chromium")
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
