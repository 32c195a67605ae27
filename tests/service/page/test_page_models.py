"""The page in a real browser: versions, aliases and links."""

import re

from playwright.sync_api import expect

from tests.service.page.steps import X, Y, download, expect_open, file, press, store


def test_the_chosen_version_answers_and_nothing_outlives_it(page, server, client):
    for name, level in ("chosen-a", 1), ("chosen-b", 2), ("chosen-b", 3):
        store(client, name, data={"x": [0, 1], "y": [level, level]})
    page.goto(f"{server.url}/#chosen-a")
    page.locator("#rows").set_input_files(file("wrong.csv", "z\n1\n"))
    press(page, "Download CSV")
    expect(page.locator("#predict [role=alert]")).to_contain_text("'x'")

    def answer(ref):
        expect_open(page, ref)
        expect(page.locator("#predict [role=alert]")).to_be_empty()
        expect(page.locator("#answered")).to_be_empty()
        expect(page.locator("#rows")).to_have_value("")
        page.locator("#rows").set_input_files(file("rows.csv", "x\n0\n"))
        return round(float(download(page)[1][0]["prediction"]))

    page.locator("#model").select_option("chosen-b")
    assert answer("chosen-b@2") == 3
    page.get_by_role("link", name="Version 1").click()
    assert answer("chosen-b@1") == 2
    page.go_back()
    assert answer("chosen-b@2") == 3
    page.goto(f"{server.url}/#chosen-b@9")
    expect(page.locator("#page [role=alert]")).to_contain_text("There is no model chosen-b@9")
    expect(page.locator("#predict")).to_be_hidden()


def test_a_double_click_rolls_back_once_and_removals_are_confirmed(page, server, client):
    for _ in range(3):
        store(client, "rolled")
    client.put("/v1/models/rolled/aliases/production", json={"version": 2})
    page.goto(f"{server.url}/#rolled@production")
    expect_open(page, "rolled@2")
    page.get_by_role("link", name="Version 1").click()
    page.get_by_role("button", name="Move alias to version 1").dblclick()
    expect(page.get_by_role("dialog")).to_contain_text("from version 2 to version 1?")
    page.get_by_role("button", name="Move", exact=True).dblclick()
    expect(page.locator("#changed")).to_have_text("production now points at version 1.")
    history = client.get("/v1/models/rolled/aliases/production/history").json()["items"]
    assert [move["version"] for move in history] == [1, 2]

    for action, answer in [
        ("Delete version 3", "Go back"),
        ("Remove production", "Remove"),
        ("Delete version 1", "Delete"),
    ]:
        press(page, action)
        press(page, answer)
        expect(page.locator("#changed")).to_have_text(
            "" if answer == "Go back" else re.compile(f"was {answer.lower()}d")
        )
    expect_open(page, "rolled@3")
    expect(page.locator("#versions a")).to_have_text(["Version 3", "Version 2"])
    press(page, "Delete model")
    press(page, "Delete")
    expect(page.locator("#result")).to_be_hidden()
    assert client.get("/v1/models/rolled").status_code == 404


def test_a_model_of_several_targets_says_which_is_shown(page, server, client):
    store(
        client,
        "several",
        data={"x": X.tolist(), "y": Y.tolist(), "z": (-Y).tolist()},
        target=["y", "z"],
        estimator={"kind": "local_polynomial", "span": 0.5},
    )
    page.goto(f"{server.url}/#several")
    expect(page.locator("#summary")).to_contain_text("2, of which the first is shown")
    expect(page.locator("#summary")).to_contain_text("degree 1, span 0.5")
    expect(page.locator("#verdict")).to_contain_text("was not measured")
    page.locator("#rows").set_input_files(file("rows.csv", "x\n0.5\n9\n"))
    assert "z.prediction" in download(page)[1][0]
    expect(page.locator("#answered")).to_contain_text("2 rows, 1 flagged")


def test_errors_that_cannot_be_compared_are_marked(page, server, client):
    whole, half = (
        client.post("/v1/datasets", json={"data": {"x": X[::step].tolist(), "y": Y[::step].tolist()}}).json()["id"]
        for step in (1, 2)
    )
    for data, scheme in (whole, "loo"), (half, "loo"), (whole, "blocked"), (whole, "loo"):
        store(client, "compared", data=data, cv={"scheme": scheme})
    page.goto(f"{server.url}/#compared")
    reasons = [f"Not comparable with version 4: another {what}." for what in ("scheme", "upload")]
    expect(page.locator("#versions .unlike")).to_have_text(reasons)
