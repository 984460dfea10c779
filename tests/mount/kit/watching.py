"""Asking a node what it shows, with or without credentials, and a browser to do so."""

import json
import os
import shutil
from urllib.parse import urlencode

import pytest

from kit.cluster import curl

SECRET, TOKEN = "the-secret", "the-view-token"


def credential_flags(folder):
    (folder / "secret").write_text(SECRET + "\n")
    (folder / "token").write_text(TOKEN + "\n")
    return "--secret-file", folder / "secret", "--view-token-file", folder / "token"


def get(node, path, bearer=None, *options):
    credential = ("--oauth2-bearer", bearer) if bearer else ()
    return curl(f"http://{node.flags[1]}{path}", *credential, *options)


def watch(node, bearer=None, **query):
    code, body = get(node, f"/v1/status?{urlencode(query)}", bearer)
    assert code == 200, body
    return json.loads(body)


def start_browser(folder):
    """Headless Chromium, which can reach nothing but loopback."""
    webdriver = pytest.importorskip("selenium.webdriver")
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not browser or not driver:
        pytest.skip("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.ignore_local_proxy_environment_variables()
    for argument in (
        "--headless=new",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
        f"--user-data-dir={folder}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ):
        options.add_argument(argument)
    service = webdriver.chrome.service.Service(executable_path=driver)
    started = webdriver.Chrome(service=service, options=options)
    started.set_page_load_timeout(30)
    return started
