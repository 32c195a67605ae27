"""What matters, the oddest rows, and a span, in a real browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service.page.steps import X, Y, expect_open, expect_plot, field, fit, press, store, table, upload

MARKUP = "<img src=x onerror=alert(1)>"


def cells(page, section, column):
    return page.locator(f"{section} td:nth-child({column})")


def test_effects_come_by_importance_and_a_wild_row_by_its_line(page, server, client):
    generator = np.random.default_rng(0)
    idle, x, noise = generator.normal(size=(3, 80)).round(3)
    site = generator.choice(["a", MARKUP], 80)
    y = (3 * x + 2 * (site == "a") + noise / 5).round(3)
    y[20] = 60
    page.goto(server.url)
    upload(page, "matters.csv", table(idle=idle, site=site, x=x, y=y))
    field(page, "family").select_option("robust")
    fit(page, "Kernel ridge")
    expect(cells(page, "#effects", 1)).to_have_text(["xone more", f"site{MARKUP} → a", "idleone more"])
    slope = client.get("/v1/models/matters/effects").json()["items"][2]
    expect(cells(page, "#effects", 2).first).to_have_text("{estimate:.3g}{lower:.3g} to {upper:.3g}".format(**slope))
    expect(page.locator("#effects strong")).to_have_count(2)
    expect(page.locator("#effects meter").first).to_have_js_property("value", slope["importance"])
    press(page, "Effects")
    expect_plot(page, "Effects")

    page.get_by_text("The oddest rows").click()
    expect(cells(page, "#odd", 1)).to_have_count(10)
    expect(cells(page, "#odd", 1).first).to_have_text("22 (wild, so left out)")
    expect(cells(page, "#odd", 2).first).to_have_text("60")


def test_another_version_replaces_them_and_a_refusal_stays_in_its_place(page, server, client):
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [-0.3, 0.6])].tolist()
    store(client, "kinds", estimator={"kind": "nadaraya_watson", "kernel": "uniform", "bandwidth": 0.2})
    store(client, "kinds", data={"x": X.tolist(), "y": labels}, estimator={"kind": "kernel_logistic", "bandwidth": 0.2})
    page.goto(f"{server.url}/#kinds@2")
    expect(cells(page, "#effects", 1)).to_have_text([f"xone more, on {label}" for label in ("high", "low", "mid")])
    page.get_by_text("The oddest rows").click()
    least = min(client.get("/v1/models/kinds/residuals").json()["prediction"])
    expect(cells(page, "#odd", 3).first).to_have_text(f"{least:.0%}")

    page.goto(f"{server.url}/#kinds@1")
    expect(page.locator("#matters").get_by_role("alert")).to_contain_text("the uniform kernel's curve jumps")
    expect(page.locator("#matters td")).to_have_count(0)
    expect(page.locator("#odd")).to_be_hidden()
    expect_plot(page, "Fit")


def test_a_span_is_typed_or_tuned_for_the_local_kinds_alone(page, server, client):
    page.goto(server.url)
    upload(page, "spans.csv", table(x=X, y=Y))
    field(page, "kind").select_option("local_polynomial")
    field(page, "bandwidth").fill("-7")
    field(page, "window").select_option("span")
    expect(field(page, "bandwidth")).to_be_hidden()
    for version, typed in enumerate(["", "0.45"], 1):
        field(page, "span").fill(typed)
        fit(page, "Local polynomial")
        expect_open(page, f"spans@{version}")
    expect(page.locator("#summary")).to_contain_text("span 0.45")
    assert client.get("/v1/models/spans@1").json()["estimator"]["span"] == pytest.approx(0.2, abs=0.15)
    field(page, "kind").select_option("kernel_ridge")
    expect(field(page, "span")).to_be_hidden()
    expect(field(page, "bandwidth")).to_have_value("-7")
