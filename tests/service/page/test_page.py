"""The page in a real browser: from a file to a model and its answers."""

import io
import re

import numpy as np
import pytest
import xlsxwriter
from playwright.sync_api import expect

from tests.service.page.steps import (
    X,
    Y,
    download,
    expect_open,
    expect_plot,
    feature,
    field,
    file,
    fit,
    press,
    store,
    table,
    upload,
)

MARKUP = "<img src=x onerror=alert(1)> $a$"
NOISE = np.random.default_rng(0).normal(size=40).round(3)


@pytest.fixture(autouse=True)
def home(page, server):
    page.goto(server.url)


def test_from_a_file_to_predictions(page, client):
    upload(page, "page test.csv", "A title\n\n" + table(**{MARKUP: X, "y": Y}))
    expect(page.locator("#shape")).to_have_text("40 rows, 2 columns")
    expect(page.locator("#read-notices")).to_contain_text("A title")
    expect(page.locator("#preview th").first).to_have_text(f"{MARKUP}number")
    fit(page, "Automatic")
    expect(page.get_by_role("heading", name="page-test@1 predicts y")).to_be_focused()
    version = client.get("/v1/models/page-test").json()
    rmse, r2 = (version["held_out"]["rows"][name] for name in ("rmse", "r2"))
    expect(page.locator("#verdict p").first).to_have_text(
        f"On new rows like these, y is typically off by {rmse:.3g}, against {Y.std():.3g} for guessing their mean. "
        f"The model explains {r2:.0%} of the variance."
    )
    expect_plot(page, "Fit")
    for view in "Cross-validation", "Residuals":
        page.get_by_role("button", name=view).press("Enter")
        expect_plot(page, view)
    page.get_by_text("Cross-validation table").click()
    expect(page.locator("#candidates [aria-current=true]")).to_contain_text(f"{version['cv']['mse']:.4g}")
    expect(page.locator("#settings")).to_contain_text(f"{MARKUP}{version['bandwidths'][MARKUP]:.3g}0 to 1")

    page.get_by_label("Interval").select_option("prediction")
    page.get_by_label("Level").fill("80")
    page.get_by_label("Quantiles").fill("0.25, 0.5")
    name, rows = download(page)
    query = "interval=prediction&level=0.8&quantiles=0.25"
    expected = client.post(f"/v1/models/page-test/predict?{query}", json={"X": X.tolist()}).json()
    assert name == "page-test-v1-predictions-80pct-prediction-interval.csv"
    columns = {"y": Y.tolist(), "prediction": expected["predictions"], "upper": expected["upper"]}
    for column, values in (columns | {"quantile_0.25": expected["quantiles"]["0.25"]}).items():
        assert [float(row[column]) for row in rows] == pytest.approx(values)
    assert page.locator("main img").count() == 1

    page.reload()
    assert [row["prediction"] for row in download(page)[1]] == [row["prediction"] for row in rows]


def test_noise_is_called_noise_even_with_a_typed_bandwidth_and_a_file_is_scored(page):
    upload(page, "noise.csv", table(x=X, y=NOISE))
    field(page, "kind").select_option("nadaraya_watson")
    field(page, "bandwidth").fill("0.5")
    fit(page)
    expect(page.locator("#verdict")).to_contain_text("no better than that guess")
    press(page, "Score")
    expect(page.locator("#predict-notices")).to_contain_text("fitted on these rows")
    page.locator("#rows").set_input_files(file("test.csv", 'note,x,y\n"a,\nb",0.5,101\nc,7,99\n'))
    press(page, "Score")
    expect(page.locator("#answered")).to_contain_text(re.compile("On the 2 rows of test.csv, y is .* off by (99|100)"))
    download(page)
    expect(page.locator("#answered")).to_contain_text("2 rows, 1 flagged (1 outside the training range)")


def test_groups_and_the_future_get_their_own_errors(page):
    steps, subjects = np.tile(np.arange(10), 4), np.repeat([11, 12, 13, 14], 10)
    upload(page, "panel.csv", table(week=steps, chick=subjects, y=steps + subjects + NOISE))
    field(page, "group").select_option("chick")
    field(page, "time").select_option("week")
    expect(feature(page, "chick")).to_be_disabled()
    fit(page)
    expect(page.locator("#verdict")).to_contain_text(re.compile("For a new chick, y is.*Up to 1 ahead in week, y is"))


def test_an_exposure_is_no_feature(page, client):
    years = np.arange(40) % 5 + 1
    upload(page, "claims.csv", table(x=X, years=years, claims=np.random.default_rng(0).poisson(years * (1 + X))))
    field(page, "exposure").select_option("years")
    fit(page, "Kernel ridge")
    expect(page.locator("#summary")).to_contain_text("NoisepoissonExposureyears")
    assert client.get("/v1/models/claims").json()["features"] == ["x"]


def test_a_wild_row_is_named_as_in_its_file(page):
    upload(page, "wild.csv", table(x=X, y=np.where(np.arange(40) == 20, 500, Y + NOISE / 9)))
    fit(page, "Automatic")
    expect(page.locator("#fit-notices")).to_contain_text(re.compile(r": 22\b.*set Noise to Gaussian"))


@pytest.mark.parametrize(
    ("labels", "saved", "meaning"),
    [(2, "probability-of-1", "that kind is 1"), (3, "predictions", "of the likeliest label")],
)
def test_a_classifier_says_what_its_probabilities_are_of(page, labels, saved, meaning):
    upload(page, f"classes{labels}.csv", table(x=X, kind=np.arange(40) * labels // 40))
    field(page, "categories").last.check()
    fit(page, "Automatic")
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"right \d+% of the time.*against .* for guessing"))
    expect_plot(page, "Fit")
    name, rows = download(page)
    assert name == f"classes{labels}-v1-{saved}.csv"
    assert rows[-1]["label"] == rows[-1]["kind"]
    assert rows[-1][f"probability_{labels - 1}"] == rows[-1]["prediction"]
    expect(page.locator("#answered")).to_contain_text(f"the probability {meaning}")


def test_choices_survive_a_new_reading_a_new_target_and_a_reload(page, client):
    upload(page, "kept.csv", table(a=Y, leak=Y, site=np.arange(40) % 4, x=X, b=NOISE))
    feature(page, "leak").uncheck()
    field(page, "model").fill("my-name")
    field(page, "group").select_option("site")
    field(page, "target").select_option("a")
    page.locator("#data").get_by_text("How to read it").click()
    with page.expect_response("**/v1/datasets?*"):
        page.locator("#data").get_by_label("Decimal mark").select_option("point")
    expect(page.locator("#fit")).to_be_visible()
    page.reload()
    fit(page)
    expect_open(page, "my-name@1")
    version = client.get("/v1/models/my-name").json()
    assert (version["target"], version["features"], version["request"]["group"]) == ("a", ["site", "x", "b"], "site")

    upload(page, "kept.csv", table(renamed=Y, leak=Y, site=np.arange(40) % 4, x=X, b=NOISE))
    expect(page.locator("#choice-notices")).to_contain_text("no longer has a.")
    expect(field(page, "target")).to_have_value("")


def test_an_id_does_not_stop_a_fit_of_some_features(page, client):
    upload(page, "ids.csv", table(**{"it's id": [f"p{row}" for row in range(40)]}, x=X, other=NOISE, y=Y))
    press(page, "None")
    fit(page)
    expect(page.locator("#fit [role=alert]")).to_contain_text("at least one feature")
    press(page, "All")
    feature(page, "other").uncheck()
    fit(page)
    expect_open(page, "ids@1")
    expect(page.locator("#choice-notices")).to_contain_text("looks like an id")
    expect(feature(page, "it's id")).not_to_be_checked()
    assert client.get("/v1/models/ids").json()["features"] == ["x"]


def test_a_refusal_comes_into_view(page):
    upload(page, "text.csv", table(x=X, word=[f"w{row}" for row in range(40)], y=Y))
    field(page, "target").select_option("word")
    fit(page, "Automatic")
    expect(page.locator("#fit [role=alert]")).to_contain_text("40 classes")
    expect(page.locator("#fit [role=alert]")).to_be_in_viewport(ratio=1)


def test_first_choices_and_the_preview(page):
    names = []
    for name in "売上.csv", "気温.csv":
        upload(page, name, "x,y,empty\n1,23456789.12,\n2,0.1234567891,\n")
        names.append(field(page, "model").input_value())
    assert names[0] != names[1]
    assert all(re.fullmatch(r"table-\w+", name) for name in names)
    expect(field(page, "target")).to_have_value("y")
    expect(page.locator("#preview td:nth-child(2)")).to_have_text(["23456789.12", "0.1234567891"])


def test_two_sheets_are_asked_about_as_a_choice(page):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for rows, name in enumerate(["Sales", "Ann's, 2026"], 2):
            sheet = book.add_worksheet(name)
            for row, cells in enumerate([("x", "y"), *[(at, at / 4) for at in range(rows)]]):
                sheet.write_row(row, 0, cells)
    upload(page, "book.xlsx", content.getvalue())
    expect(page.locator("#data [role=alert] button")).to_have_text(["Sales", "Ann's, 2026"])
    press(page, "Ann's, 2026")
    expect(page.locator("#shape")).to_have_text("3 rows, 2 columns")


def test_each_file_is_asked_about_its_own_dates(page, client):
    days = table(day=[f"{day:02}/04/2026" for day in range(1, 13)], y=np.arange(12) % 5)
    dropped = page.evaluate_handle(
        "text => { const files = new DataTransfer(); files.items.add(new File([text], 'april.csv')); return files }",
        days,
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#data [role=alert] button")).to_have_text(["Day first", "Month first"])
    expect(page.locator("#data [role=alert]")).not_to_contain_text("dates=")
    press(page, "Day first")
    expect(page.locator("#preview td").first).to_have_text("2026-04-01")
    fit(page)
    expect_open(page, "april@1")
    page.locator("#rows").set_input_files(file("new.csv", "day\n04/03/2026\n"))
    press(page, "Download CSV")
    with page.expect_download() as started:
        press(page, "Month first")
    [expected] = client.post("/v1/models/april/predict", json={"data": {"day": ["2026-04-03"]}}).json()["predictions"]
    assert f"04/03/2026,{expected}," in started.value.path().read_text()


def test_a_phone_shows_the_errors_and_a_plot_that_can_be_read(page, server, client):
    store(client, "phone", data={"x": X.tolist(), "other": NOISE.tolist(), "y": Y.tolist()}, cv={})
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{server.url}/#phone")
    expect_plot(page, "Fit")
    expect(page.locator("#verdict")).to_be_in_viewport(ratio=1)
    assert page.locator("#plot").evaluate("plot => plot.width / plot.naturalWidth") > 0.79
    page.get_by_text("Cross-validation table").click()
    for error in page.locator("#candidates td").first, page.locator("#versions strong"):
        box = error.bounding_box()
        assert box["x"] + box["width"] < 390
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
