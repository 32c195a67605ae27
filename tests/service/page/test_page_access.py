"""The page in a real browser: keys, unfinished fits, and a path prefix with PostgreSQL behind it."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.service.cluster.programs import Postgres, started
from tests.service.page.steps import X, Y, download, expect_open, expect_plot, fit, press, table, upload
from tests.service.proxy import stripping_proxy
from tests.service.running import Server

KEY, READ_KEY = "a-long-enough-key-for-the-page", "a-key-that-may-only-read"
TABLE = table(x=X, y=Y)


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    """With no workers a fit stays queued, however fast the machine is."""
    with Server(tmp_path_factory.mktemp("idle"), api_keys=KEY, read_keys=READ_KEY, fit_workers=0) as server:
        yield server


def enter(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def run(command, folder, key):
    environment = {"PATH": os.environ["PATH"], "KEY": key}
    return subprocess.run(["sh", "-c", command], cwd=folder, env=environment, capture_output=True)


def test_a_key_can_be_declined_refused_and_changed(page, idle, tmp_path):
    page.goto(idle.url)
    page.get_by_label("API key").press("Escape")
    expect(page.get_by_role("alert")).to_contain_text("needs a key")
    expect(page.locator("#models")).to_be_hidden()
    press(page, "Enter a key")
    enter(page, "wrong")
    expect(page.locator("#key-hint")).to_contain_text("was refused")
    enter(page, READ_KEY)
    upload(page, "it's.csv", TABLE)
    expect(page.get_by_role("alert")).to_contain_text("This key may only read")
    press(page, "Change key")
    enter(page, KEY)
    expect(page.locator("#shape")).to_have_text("40 rows, 2 columns")
    expect(page.get_by_role("alert")).to_have_count(0)

    command = page.locator("#data pre").text_content()
    assert KEY not in command
    (tmp_path / "it's.csv").write_text(TABLE)
    assert re.search(rb'"rows": ?40', run(command, tmp_path, KEY).stdout)


def test_a_fit_is_found_again_and_can_be_cancelled(page, idle):
    page.goto(idle.url)
    enter(page, KEY)
    upload(page, "first.csv", TABLE)
    fit(page)
    fits = page.locator("#jobs [role=status]")
    expect(fits).to_have_text("Queued: first")
    expect(page.locator("#start")).to_be_disabled()
    page.context.set_offline(True)
    expect(fits).to_have_text("Reconnecting: first")
    page.context.set_offline(False)
    expect(fits).to_have_text("Queued: first")
    page.goto(f"{idle.url}/healthz")
    page.go_back()
    expect(fits).to_have_text("Queued: first")

    upload(page, "second.csv", TABLE)
    fit(page)
    expect(fits).to_have_text(["Queued: first", "Queued: second"])
    page.get_by_role("button", name="Cancel").last.click()
    expect(page.locator("#state")).to_have_text("Cancelled")

    page.evaluate("sessionStorage.clear()")  # As in a new tab.
    page.reload()
    enter(page, KEY)
    expect(fits).to_have_text("Queued: first (started elsewhere)")
    press(page, "Cancel")
    press(page, "Cancel the fit")
    expect(fits).to_have_count(0)
    with idle.client(KEY) as client:
        assert [each["state"] for each in client.get("/v1/fits").json()["items"]] == ["cancelled"] * 2


def test_under_a_prefix_with_postgresql(page, tmp_path, pytestconfig):
    settings = {"root_path": "/team", "api_keys": KEY, "fit_workers": 1, "storage_url": (tmp_path / "files").as_uri()}
    settings["database_url"] = started(Postgres, pytestconfig).new_database()
    with Server(tmp_path / "data", **settings) as server, stripping_proxy(server, "/team") as url:
        page.goto(f"{url}/")
        enter(page, KEY)
        upload(page, "shared.csv", TABLE)
        page.route("**/v1/fits/*", lambda route: route.abort())  # So that it ends unseen.
        fit(page)
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.goto(f"{url}/healthz")
        page.unroute("**/v1/fits/*")
        page.go_back()
        expect_open(page, "shared@1")
        expect_plot(page, "Fit")
        assert page.url == f"{url}/#shared@1"
        assert len(download(page)[1]) == 40

        command = page.locator("#result pre").text_content()
        assert run(command, tmp_path, "wrong").returncode
        assert not (tmp_path / "fit.svg").exists()
        run(command, tmp_path, KEY)
        assert "<svg" in (tmp_path / "fit.svg").read_text()
