"""Headless Chromium."""

import os

from selenium import webdriver

from tests.support.programs import require

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-dev-shm-usage"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


def open_browser(width=1400, height=1000):
    options = webdriver.ChromeOptions()
    options.binary_location = require("chromium", "chromium-browser", "google-chrome")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    as_root = ("--no-sandbox",) if os.geteuid() == 0 else ()
    for flag in (*_FLAGS, *as_root, f"--window-size={width},{height}"):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(require("chromedriver")))
