"""Pages in a real browser."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

MARKUP = '<script>document.title="ran"</script><img id="injected" src="x"> &amp; </td></table><b>굵게</b>'
"""A sentence that must come out of a page as the same text."""


@contextmanager
def new_page(width=1200, **options):
    """A playwright page in Chromium."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not executable:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser.new_page(viewport={"width": width, "height": 900}, **options)


@contextmanager
def open_page(path, width=1200):
    """The file in Chromium. Fails if the page logs an error or asks for any other file."""
    address = Path(path).resolve().as_uri()
    errors, requests = [], []
    with new_page(width, offline=True) as page:
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        yield page
        assert page.locator("script, #injected").count() == 0
    assert errors == []
    assert requests == [address]
