import shutil

import pytest
from hypothesis import settings

from tests.support import ROOT, skip_or_fail

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

BROWSERS = ("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def real_data():
    """The directory of public inputs. They belong to their publishers, and are not committed."""
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real inputs are not beside this checkout")
    return directory


@pytest.fixture
def open_page():
    """Open an HTML file in Chromium. A script error or a network request fails the test."""
    from playwright.sync_api import sync_playwright

    executable = next(filter(None, map(shutil.which, BROWSERS)), None)
    if executable is None:
        skip_or_fail("no Chromium on the PATH")
    errors = []

    def abort_request(route):
        errors.append(f"request to {route.request.url}")
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-quic"])

        def open_file(path):
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(180_000)
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.route("http*://**", abort_request)
            page.goto(path.as_uri())
            return page

        yield open_file
        browser.close()
    assert errors == []


def pytest_itemcollected(item):
    """Mark each test with the tier that its directory names."""
    for tier in {"unit", "integration"}.intersection(item.path.relative_to(ROOT).parts):
        item.add_marker(tier)
