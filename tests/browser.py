import contextlib
import os
import shutil

from selenium import webdriver

from helpers import needs

_QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")


@contextlib.contextmanager
def chromium():
    needs(shutil.which("chromium") and shutil.which("chromedriver"), "no Chromium and its driver")
    os.environ["SE_AVOID_STATS"] = os.environ["SE_OFFLINE"] = "true"
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["headless", "no-first-run", "window-size=1400,900", *(f"disable-{e}" for e in _QUIET)]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        yield browser


def address_of(process):
    for line in process.stderr:
        if "The live page is at" in line:
            return line.split()[-1]
    raise AssertionError("the run printed no address")
