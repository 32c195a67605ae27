import csv
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.running import Server

MARKUP = "<img src=x onerror=alert(1)> $a$"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
X = np.linspace(0, 1, 40).round(3)
TABLE = f"{MARKUP},y\n" + "".join(f"{x},{np.sin(5 * x) + row % 3 / 9:.4f}\n" for row, x in enumerate(X))

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "The page's tests need chromium on PATH. `make test` installs it."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*OFFLINE, "--disable-sync"])


@pytest.fixture
def page(browser):
    """Fails the test if a script breaks, an alert opens, or anything is asked of another host."""
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        opened, faults = context.new_page(), []
        opened.on("pageerror", faults.append)
        opened.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        opened.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield opened
    assert not faults


def file(name, text):
    return {"name": name, "mimeType": "text/csv", "buffer": text.encode()}


def fit(page, estimator="Nadaraya-Watson"):
    page.get_by_label("Estimator").select_option(label=estimator)
    page.get_by_role("button", name="Fit", exact=True).first.press("Enter")


def expect_plot(page, name):
    picture = page.get_by_alt_text(f"{name} plot of")
    expect(picture).to_be_visible()
    expect(picture).not_to_have_js_property("naturalWidth", 0)


def download(page):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").click()
    return list(csv.DictReader(started.value.path().read_text().splitlines()))


def test_from_a_file_to_predictions(page, server, client):
    page.goto(server.url)
    page.locator("#file").set_input_files(file("page test.csv", f"A title\n\n{TABLE}"))
    expect(page.locator("#shape")).to_have_text("40 rows, 2 columns")
    expect(page.locator("#read-notices")).to_contain_text("A title")
    expect(page.locator("#preview th").first).to_have_text(f"{MARKUP}number")
    fit(page, "Best of all")
    expect(page.get_by_role("heading", name="page-test@1 predicts y")).to_be_focused()
    expect_plot(page, "Fit")
    for view in "Cross-validation", "Residuals":
        page.get_by_role("button", name=view).press("Enter")
        expect_plot(page, view)
    page.get_by_text("Cross-validation table").click()
    error = client.get("/v1/models/page-test").json()["cv"]["mse"]
    expect(page.locator("#candidates [aria-current=true]")).to_contain_text(f"{error:.4g}")

    page.get_by_label("Interval").select_option("prediction")
    rows = download(page)
    expected = client.post("/v1/models/page-test/predict?interval=prediction", json={"X": X.tolist()}).json()
    assert [float(row["prediction"]) for row in rows] == expected["predictions"]
    assert [float(row["upper"]) for row in rows] == expected["upper"]
    assert page.locator("main img").count() == 1

    page.locator("#scheme").select_option("forward")
    page.get_by_label("In the order of").select_option(MARKUP)
    fit(page)
    expect(page.locator("#result-title")).to_contain_text("page-test@2")
    expect(page.locator("#summary")).to_contain_text("forward")
    page.get_by_role("button", name="Open 1").click()
    expect(page.locator("#result-title")).to_contain_text("page-test@1")
    page.get_by_role("button", name="Move alias").click()
    expect(page.locator("#versions [aria-current=true]")).to_contain_text("production")
    assert client.get("/v1/models/page-test@production").json()["version"] == 1

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_dropped_file_that_is_ambiguous_can_be_settled(page, server):
    page.goto(server.url)
    dropped = page.evaluate_handle("""() => {
        const transfer = new DataTransfer();
        transfer.items.add(new File(["day,y\\n03/04/2026,1\\n"], "days.csv"));
        return transfer;
    }""")
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#data [role=alert]")).to_contain_text("dates=dmy or dates=mdy")
    page.get_by_role("combobox", name="Dates").select_option(label="Day first")
    expect(page.locator("#preview td").first).to_have_text("2026-04-03")
    page.get_by_role("checkbox").uncheck()
    fit(page)
    expect(page.locator("#fit [role=alert]")).to_contain_text("at least one feature")


def test_a_key_is_asked_for_and_a_fit_can_be_cancelled(page, tmp_path):
    """With no workers the fit stays queued, however fast the machine is."""
    key = "a-long-enough-key-for-the-page"
    with Server(tmp_path / "data", api_keys=key, fit_workers=0) as server:
        page.goto(server.url)
        for typed, hint in ("wrong", "close this tab"), (key, "was refused"):
            expect(page.locator("#key-hint")).to_contain_text(hint)
            page.get_by_label("API key").fill(typed)
            page.keyboard.press("Enter")
        page.locator("#file").set_input_files(file("it's.csv", TABLE))
        fit(page)
        expect(page.locator("#state")).to_have_text("Queued")
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("Cancelled")

        command = page.locator("#data pre").text_content()
        assert key not in command
        (tmp_path / "it's.csv").write_text(TABLE)
        environment = {"PATH": os.environ["PATH"], "KEY": key}
        answer = subprocess.run(["sh", "-c", command], cwd=tmp_path, env=environment, capture_output=True, check=True)
        assert re.search(rb'"rows": ?40', answer.stdout)


def test_rows_to_predict_are_not_read_as_the_table_was(page, server, client):
    page.goto(server.url)
    days = "".join(f"{day:02}/04/2026,{day % 5}\n" for day in range(1, 13))
    page.locator("#file").set_input_files(file("april.csv", f"day,y\n{days}"))
    page.locator("#data").get_by_role("combobox", name="Dates").select_option(label="Day first")
    fit(page)
    expect_plot(page, "Fit")
    page.locator("#rows").set_input_files(file("new.csv", "day\n04/03/2026\n"))
    page.get_by_role("button", name="Download CSV").click()
    expect(page.locator("#predict [role=alert]")).to_contain_text("dates=dmy or dates=mdy")
    page.locator("#predict").get_by_role("combobox", name="Dates").select_option(label="Month first")
    expected = client.post("/v1/models/april/predict", json={"data": {"day": ["2026-04-03"]}}).json()
    assert [float(row["prediction"]) for row in download(page)] == expected["predictions"]
