"""What a user does on the page."""

import csv

import numpy as np
from playwright.sync_api import expect

X = np.linspace(0, 1, 40).round(3)
Y = (np.sin(5 * X) + np.arange(40) % 3 / 9).round(4)
QUICK = {"kind": "nadaraya_watson", "bandwidth": 0.1}


def table(**columns):
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


def file(name, content):
    return {"name": name, "mimeType": "text/csv", "buffer": content.encode() if isinstance(content, str) else content}


def upload(page, name, content):
    page.locator("#file").set_input_files(file(name, content))
    expect(page.locator("#file-name")).to_have_text(name)
    expect(page.locator("#shape")).not_to_have_text("Reading…")


def field(page, name):
    """Of the fit's form, with its settings unfolded."""
    if page.locator("#more").get_attribute("open") is None:
        page.get_by_text("Groups, time and settings").click()
    return page.locator(f"#fit-form [name={name}]")


def feature(page, name):
    return page.locator("#features").get_by_label(name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fit(page, estimator="Nadaraya-Watson"):
    field(page, "kind").select_option(label=estimator)
    page.locator("#start").click()


def expect_open(page, ref):
    expect(page.get_by_role("heading", name=f"{ref} predicts")).to_be_visible()


def expect_plot(page, name):
    picture = page.get_by_alt_text(f"{name} plot of")
    expect(picture).to_be_visible()
    expect(picture).not_to_have_js_property("naturalWidth", 0)


def download(page):
    """The file's name and rows."""
    with page.expect_download() as started:
        press(page, "Download CSV")
    return started.value.suggested_filename, list(csv.DictReader(started.value.path().read_text().splitlines()))


def store(client, name, **request):
    """A version, made without the page."""
    body = {"model": name, "data": {"x": X.tolist(), "y": Y.tolist()}, "target": "y", "estimator": QUICK} | request
    reply = client.post("/v1/fits", json=body)
    assert reply.status_code == 201, reply.text
    return reply.json()["result"]
