"""Headless Chromium, restricted to the loopback address."""

import os
import shutil
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

EXECUTABLE_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
NOT_FOUND_MESSAGE = (
    "no Chromium was found: `apt install chromium`, or `.venv/bin/playwright install chromium`, "
    "or set CHROMIUM to the program's path"
)


def find_chromium(playwright_executable):
    configured_path = os.environ.get("CHROMIUM")
    executables = filter(
        None,
        map(
            shutil.which,
            [configured_path] if configured_path else [*EXECUTABLE_NAMES, playwright_executable],
        ),
    )
    executable = next(executables, None)
    assert executable, NOT_FOUND_MESSAGE
    return Path(executable)


@contextmanager
def launch_chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=find_chromium(playwright.chromium.executable_path),
            args=["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        with closing(browser):
            yield browser
