"""Chromium, and a JupyterLab on loopback for it to drive."""

import contextlib
import json
import os
import shutil

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.processes import PATIENCE, jupyter_server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
SETTINGS = {
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
}

expect.set_options(timeout=1000 * PATIENCE / 3)


@contextlib.contextmanager
def chromium():
    if (path := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


@contextlib.contextmanager
def watched_page(browser, width=1400, height=1000, **options):
    """A page on which any error in the console, and any request that leaves this machine, is a failure."""
    problems = []
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        page = context.new_page()
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("console", lambda message: problems.append(message.text) if message.type == "error" else None)
        local = ("file:", "data:", "blob:", "http://127.0.0.1:")
        page.on("request", lambda request: None if request.url.startswith(local) else problems.append(request.url))
        yield page
        assert problems == []


class Lab:
    def __init__(self, folder, url, token):
        self.folder, self.url, self.token = folder, url, token

    def open(self, page, name, cells):
        """Opens a new notebook of these cells, once its kernel is ready."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, self.folder / name)
        page.goto(f"{self.url}lab/tree/{name}?reset&token={self.token}")
        page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
        page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)


def command(page, name, **arguments):
    page.evaluate("([name, args]) => jupyterapp.commands.execute(name, args).then(() => null)", [name, arguments])


def run_cell(page, number):
    """Runs a cell to its end, and gives its output area."""
    page.evaluate("number => { jupyterapp.shell.currentWidget.content.activeCellIndex = number }", number)
    command(page, "notebook:run-cell")
    return page.locator(".jp-Notebook .jp-Cell").nth(number).locator(".jp-OutputArea")


@contextlib.contextmanager
def jupyterlab(folder, settings=SETTINGS):
    home = folder / ".jupyter"
    for plugin, values in settings.items():
        path = home / "lab" / "user-settings" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with jupyter_server(folder, folder, "--expose-app-in-browser") as (url, token):
        yield Lab(folder, url, token)
