"""A file that meets a model: read by the model's types, and answered row for row."""

import csv
import io
import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.service.api.helpers import ok, refusal
from tests.service.files.helpers import parquet, workbook

CSV = {"Accept": "text/csv"}
SMOOTHER = {"kind": "nadaraya_watson", "bandwidth": 0.01}


def fitted(client, name, data):
    ok(client.post("/v1/fits", json={"model": name, "data": data, "target": "y", "estimator": SMOOTHER}), 201)
    return f"/v1/models/{name}"


def lines(reply):
    assert reply.status_code == 200, reply.text
    return list(csv.DictReader(io.StringIO(reply.text)))


@pytest.fixture(scope="module")
def houses(client):
    states = ["good", "average", "poor"]
    data = {"state": states * 3, "area": [50] * 3 + [60] * 3 + [70] * 3, "y": [3, 2, 1, 6, 5, 4, 9, 8, 7]}
    return fitted(client, "files-houses", data)


@pytest.mark.parametrize(
    "labels",
    [["1.1", "1.10", "1.2"], ["01234", "1234", "001234"], ["NA", "EU", "null"], ["TRUE", "true", "1/2/2026"]],
    ids=str,
)
def test_labels_are_read_as_the_model_has_them(client, labels):
    model = fitted(client, "files-labels", {"code": [*labels * 9, "other"], "y": [*[0, 5, 10] * 9, 20]})
    frame = pl.DataFrame({"Code": labels, "when": ["03/04/2026"] * 3})
    for body in frame.write_csv(), parquet(frame), workbook({"Data": [frame.columns, *frame.rows()]}):
        reply = ok(client.post(f"{model}/predict", content=body))
        assert (reply["predictions"], reply["flags"]) == (pytest.approx([0, 5, 10]), {})
    scored = frame.with_columns(y=pl.Series([0, 5, 10])).write_csv()
    assert ok(client.post(f"{model}/score", content=scored))["mse"] == pytest.approx(0)


def test_codes_that_pandas_wrote_as_floats_are_the_same_labels(client):
    model = fitted(client, "files-codes", {"code": ["1", "2", "a"] * 9, "y": [0, 5, 10] * 9})
    reply = ok(client.post(f"{model}/predict", content="code,n\n2.0,1\n,1\n1.0,1\n"))
    assert reply["predictions"] == pytest.approx([5, None, 0])


def test_a_column_with_no_name_serves_as_it_did_in_training(client):
    model = fitted(client, "files-unnamed", {"column_1": ["1", "2", "a"] * 9, "y": [0, 5, 10] * 9})
    assert ok(client.post(f"{model}/predict", content=",n\n1,7\n2,7\n"))["predictions"] == pytest.approx([0, 5])


def test_a_title_that_names_the_feature_is_not_the_header(client):
    model = fitted(client, "files-title", {"x": [1, 2], "y": [5, 10]})
    assert ok(client.post(f"{model}/predict", content="Varied,x\nx,z\n1,2\n"))["predictions"] == [5]
    assert "for files" in refusal(client.post(f"{model}/predict?missing=2", json={"X": [2]}))


def test_zeros_do_not_make_labels_of_a_model_s_numbers(client, houses):
    assert ok(client.post(f"{houses}/predict", content="state,area\ngood,060\n"))["predictions"] == pytest.approx([6])


def test_every_row_gets_a_line(client, houses):
    body = "Houses\nstate,area\n,\ngood,50\n\npoor,70\nSubtotal,120\nstate,area\ngood,60\naverage,60\n"
    found = lines(client.post(f"{houses}/predict?keep=state", content=body.replace("state,area\ng", "g"), headers=CSV))
    assert list(found[0]) == ["state", "prediction", "flags", "row"]
    assert [(line["row"], line["state"], line["prediction"][:1], line["flags"]) for line in found] == [
        ("3", "", "", "missing_input"),
        ("4", "good", "3", ""),
        ("5", "", "", "missing_input"),
        ("6", "poor", "7", ""),
        ("7", "Subtotal", "", "not_data"),
        ("8", "good", "6", ""),
        ("9", "average", "5", ""),
    ]
    reply = ok(client.post(f"{houses}/predict", content=body))
    assert reply["predictions"] == pytest.approx([None, 3, None, 7, None, None, 6, 5])
    assert reply["flags"] == {"missing_input": [0, 2], "not_data": [4, 5]}


def test_kept_columns_are_as_they_were_written(client, houses):
    body = 'id,state,area,prediction,=note\n007,good,50.0,"-1,50",=1+1\n12345678901234567891,poor,7e1,n/a,@a\n'
    assert client.post(f"{houses}/predict?keep=*", content=body, headers=CSV).text.splitlines() == [
        "id,state,area,input_prediction,'=note,prediction,flags,row",
        '007,good,50.0,"-1,50",\'=1+1,3.0,,2',
        "12345678901234567891,poor,7e1,n/a,'@a,7.0,,3",
    ]


def test_columns_are_kept_from_any_source(client, houses):
    frame = pl.DataFrame({"id": [7, 2**53 - 1], "state": ["good", "poor"], "area": [50, 70], "tag": ["=a", None]})
    dataset = ok(client.post("/v1/datasets", json={"data": frame.to_dicts()}), 201)["id"]
    for sent in (
        {"content": parquet(frame.cast({"tag": pl.Categorical}))},
        {"content": workbook({"Data": [frame.columns, *frame.rows()]}, strings_to_formulas=False)},
        {"json": {"data": frame.to_dicts()}},
        {"json": {"data": dataset}},
    ):
        found = lines(client.post(f"{houses}/predict?keep=ID,tag", headers=CSV, **sent))
        assert [(line["id"], line["tag"]) for line in found] == [("7", "'=a"), (str(2**53 - 1), "")]


def test_keep_is_refused_where_it_cannot_be_done(client, houses):
    body = "state,area\ngood,50\n"
    assert "Did you mean 'area'" in refusal(client.post(f"{houses}/predict?keep=arae", content=body, headers=CSV))
    assert "Accept: text/csv" in refusal(client.post(f"{houses}/predict?keep=area", content=body))


@pytest.mark.parametrize("rows", [30, 200_000])
def test_an_error_names_the_row_of_the_file(client, houses, rows):
    """A large table is checked by the worker alone."""
    areas = np.arange(rows).astype(str).tolist()
    areas[20] = "abt 3"
    body = "Title\nstate,area,y\n" + "".join(f"good,{area},1\n" + "\n" * (area == "5") for area in areas)
    dataset = ok(client.post("/v1/datasets", content=body), 201)
    assert "'abt 3' in row 24" in str(dataset["notices"])
    fit = {"data": dataset["id"], "target": "y", "features": ["area"], "estimator": SMOOTHER}
    assert "row 24 " in refusal(client.post("/v1/fits", json=fit))
    tested = fit | {"data": {"area": [1, 2, 3], "y": [1, 2, 4]}, "test": dataset["id"]}
    assert "row 24 of test" in refusal(client.post("/v1/fits", json=tested))
    for action in "predict", "score":
        for sent in {"content": body}, {"json": {"data": dataset["id"]}}:
            assert "row 24" in refusal(client.post(f"{houses}/{action}", **sent))


@pytest.mark.parametrize(("end", "rows"), [(",\n", 2), (",\r\n", 2), ("\n", 1), (",\n,\n,\n", 1), ("Total,50\n", 1)])
def test_where_the_table_ends(client, houses, end, rows):
    reply = ok(client.post(f"{houses}/predict", content=f"state,area\ngood,50\n{end}"))
    assert reply["predictions"] == [3, None][:rows]


LABELS = ["1.1", "1.10", "007", "7", "NA", "average", "Total", "subtotal", "# 1", "a b", 'a,"b"', "-", "end", "1/2/26"]


@pytest.mark.parametrize("seed", range(30))
def test_every_format_of_the_same_rows_gives_the_same_predictions(client, seed):
    random = np.random.default_rng(seed)
    levels = random.choice(LABELS, 4, replace=False).tolist()
    makers = {
        "kind": lambda: str(random.choice(levels)),
        "size": lambda: round(float(random.normal(0, 500)), int(random.choice([0, 1, 3, 10]))),
        "count": lambda: int(random.integers(0, 3000)),
        "day": lambda: date(2026, 1, 1) + timedelta(int(random.integers(0, 400))),
    }
    names = random.permutation(list(makers))[: random.integers(1, 5)].tolist()
    training = {name: [makers[name]() for _ in range(60)] for name in names} | {"y": random.normal(size=60).tolist()}
    estimator = {"kind": "kernel_ridge", "bandwidth": 1, "ridge": 0.1}
    request = {"model": "files-formats", "data": training, "target": "y", "estimator": estimator}
    ok(client.post("/v1/fits", content=json.dumps(request, default=str)), 201)
    for count in 1, 2, 5, 300:
        gaps = random.random((count, len(names))) < random.choice([0, 0.1, 0.5])
        gaps[-1, 0] = False  # A workbook cannot end in an empty row.
        rows = [[None if gap else makers[name]() for name, gap in zip(names, row, strict=True)] for row in gaps]
        frame = pl.DataFrame(rows, schema=names, orient="row", infer_schema_length=None)
        path = "/v1/models/files-formats/predict"
        expected = ok(client.post(path, content=json.dumps({"data": frame.to_dicts()}, default=str)))
        for query, body in [
            ("", frame.write_csv()),
            ("?decimal=comma", frame.write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")),
            ("", workbook({"Data": [names, *rows]})),
            ("", parquet(frame)),
            ("", frame.write_ipc(None).getvalue()),
        ]:
            reply = ok(client.post(path + query, content=body))
            assert (reply["predictions"], reply["flags"]) == (expected["predictions"], expected["flags"]), body
