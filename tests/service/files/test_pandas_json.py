"""JSON tables as pandas writes them, and as MLflow's clients send them."""

import pytest

from tests.service.api.helpers import ok, refusal

COLUMNS = {"x": [0.5, None, 2.5, 1.5], "site": ["a", "b", "a", "b"], "y": [1, 2, 4, 3]}
INDEX = [10, 9, 2, 1]
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
DEFAULT = {name: dict(zip(map(str, INDEX), cells, strict=True)) for name, cells in COLUMNS.items()}
SPLIT = {"columns": list(COLUMNS), "index": INDEX, "data": ROWS}
WRAPPED = {
    "default": {"data": DEFAULT},
    "keys in another order": {"data": DEFAULT | {"y": dict(reversed(DEFAULT["y"].items()))}},
    "split": {"data": SPLIT},
    "dataframe_split": {"dataframe_split": {"columns": list(COLUMNS), "data": ROWS}},
    "dataframe_records": {"dataframe_records": [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]},
}
BODIES = WRAPPED | {"default, bare": DEFAULT, "split, bare": SPLIT}
FIT = {"model": "files-pandas", "target": "y", "estimator": {"kind": "nadaraya_watson", "bandwidth": 1}}


@pytest.mark.parametrize("form", BODIES)
def test_each_form_is_the_same_table(client, form):
    assert ok(client.post("/v1/datasets", json=BODIES[form]), 201)["preview"] == COLUMNS
    answers = []
    for body in {"data": COLUMNS}, BODIES[form]:
        ok(client.post("/v1/fits", json=FIT | (body if form in WRAPPED else {"data": COLUMNS})), 201)
        answers.append(ok(client.post("/v1/models/files-pandas/predict", json=body))["predictions"])
    assert answers[0] == answers[1]


def test_a_long_table_s_rows_are_not_taken_for_columns(client):
    body = {"data": {"x": {str(row): row / 7 for row in range(60_000)}}}
    assert ok(client.post("/v1/datasets", json=body), 201)["rows"] == 60_000


def test_columns_may_have_the_names_of_a_split(client):
    table = {"columns": ["a", "b"], "data": [1, 2]}
    assert ok(client.post("/v1/datasets", json={"data": table}), 201)["preview"] == table


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"data": SPLIT | {"columns": ["x", "x", "y"]}}, "each one different"),
        ({"data": SPLIT | {"data": [*ROWS, [1]]}}, "data: row 4 must be a list of 3"),
        ({"data": COLUMNS, "dataframe_split": SPLIT}, "give one of them"),
    ],
)
def test_refusals(client, body, message):
    assert message in refusal(client.post("/v1/datasets", json=body))
