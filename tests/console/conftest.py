import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE = 120_000  # milliseconds
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PROGRAMS = {"chromium": ("chromium", "chromium-browser"), "firefox": ("firefox",)}


@pytest.fixture(scope="module")  # while Playwright runs, no other test could start an event loop
def playwright():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="module")
def browser(playwright, request):
    """Chromium, unless a test names another. Firefox is the stock one, driven by WebDriver BiDi."""
    name = getattr(request, "param", "chromium")
    if not (program := next(filter(None, map(shutil.which, PROGRAMS[name])), None)):
        pytest.skip(f"{name} is not on PATH")
    options = {"args": QUIET} if name == "chromium" else {"channel": "moz-firefox"}
    with getattr(playwright, name).launch(executable_path=program, **options) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A new visitor's tab. A script error, or anything that the content security policy blocks, fails the test."""
    faults = []
    with browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE)
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error.message))
        tab.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        tab.on("dialog", lambda dialog: dialog.accept())
        yield tab
    assert not faults
