"""Headless Chromium, with the few questions that the tests ask of a page."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server"
)
_HIDDEN = """
const width = document.documentElement.clientWidth;
return [...document.querySelectorAll("html, .table, td, tbody th")]
  .filter((one) => one.getBoundingClientRect().right > width + 1 || one.scrollWidth > one.clientWidth + 1)
  .map((one) => one.innerText.slice(0, 200));
"""


class Browser(webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        for flag in _FLAGS.split() + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        super().__init__(options, Service(shutil.which("chromedriver") or "chromedriver"))

    def show(self, url, width=1200):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.get(url)

    def text(self, selector):
        """Empty for an element that is absent or hidden."""
        script = (
            "const e = document.querySelector(arguments[0]); return e?.checkVisibility() ? e.innerText : ''"
        )
        return self.execute_script(script, selector)

    def texts(self, selector):
        return self.execute_script(
            "return [...document.querySelectorAll(arguments[0])].map((one) => one.innerText)", selector
        )

    def follow(self, selector):
        self.get(self.execute_script("return document.querySelector(arguments[0]).href", selector))

    def hidden_cells(self):
        """Whatever the reader would have to scroll sideways for."""
        return self.execute_script(_HIDDEN)
