"""Headless Chromium, which can reach nothing but the file that it is given."""

import shutil
from contextlib import contextmanager

from batchyard.report.render import render

# Debian's package of that name. The full browser would also load its own toolbar for each page.
PROGRAM = "chromium-headless-shell"
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "device_scale_factor": 2}


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        no_names = "--host-resolver-rules=MAP * ~NOTFOUND"
        yield driver.chromium.launch(executable_path=shutil.which(PROGRAM), args=[no_names])


def saved(report, path):
    path.write_bytes(render(report).encode())
    return path


@contextmanager
def opened(browser, path, **settings):
    """A page whose script has run. `page.troubles` has its errors, and each request for anything else."""
    with browser.new_context(offline=True, **(LAPTOP | settings)) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.troubles = []
        page.on("pageerror", lambda error: page.troubles.append(error.message))
        page.on("console", lambda said: said.type != "error" or page.troubles.append(said.text))
        page.on("request", lambda request: request.url == path.as_uri() or page.troubles.append(request.url))
        page.goto(path.as_uri())
        if settings.get("java_script_enabled", True) and page.locator("#timeline").count():
            page.locator("#shown:not(:empty)").wait_for()
        yield page
