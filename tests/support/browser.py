"""A headless browser with no network, for the HTML reports."""
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ("--headless=new", "--disable-dev-shm-usage", "--disable-background-networking",
                 "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, "
                 "EXCLUDE 127.0.0.1"):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root with its sandbox.
    driver_path = shutil.which("chromedriver")
    assert driver_path, "chromedriver is not on PATH; install chromium-driver"
    with webdriver.Chrome(service=Service(driver_path), options=options) as driver:
        yield driver


def find_elements(browser, selector):
    return browser.find_elements(By.CSS_SELECTOR, selector)


def compute_luminance(color):
    """Returns the approximate relative luminance of a CSS rgb() value, from 0 to 1."""
    channels = [int(part) / 255 for part in color[color.index("(") + 1:-1].split(",")[:3]]
    return sum(weight * channel ** 2.2 for weight, channel in zip((0.2126, 0.7152, 0.0722), channels))
