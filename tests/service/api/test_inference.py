"""The Open Inference Protocol, through tritonclient with its defaults and as plain JSON."""

import json
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.service.api.helpers import fit, ok, predict

X = np.random.default_rng(0).normal(size=(40, 2))
QUERIES = np.array([[0.5, -0.25], [1, 0], [9, 9]])
MIXED = {
    "day": ["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"],
    "site": ["nord", "süd", "nord", "süd"],
    "open": [True, False, False, True],
    "size": [1, 2, 3, 4],
}


@pytest.fixture(scope="module")
def inference(server, client):
    for y in (X[:, 0] ** 2, X[:, 1]):
        fit(client, "plane", data={"a": X[:, 0].tolist(), "b": X[:, 1].tolist(), "y": y.tolist()})
    ok(client.put("/v1/models/plane/aliases/stable", json={"version": 1}))
    fit(client, "mixed", data=MIXED | {"y": [1, 5, 2, 7]})
    with closing(triton.InferenceServerClient(f"127.0.0.1:{server.port}")) as connected:
        yield connected


def tensor(name, values, binary=True):
    values = np.array(values, dtype=object) if isinstance(values[0], str) else np.array(values)
    return triton.InferInput(name, values.shape, np_to_triton_dtype(values.dtype)).set_data_from_numpy(values, binary)


def test_health_and_metadata(inference):
    assert inference.is_server_live()
    assert inference.is_server_ready()
    assert inference.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert [inference.is_model_ready("plane", version) for version in ("", "1", "3")] == [True, True, False]
    metadata = inference.get_model_metadata("plane")
    assert metadata["versions"] == ["1", "2"]
    assert metadata["inputs"] == [{"name": "X", "datatype": "FP64", "shape": [-1, 2]}]
    assert metadata["outputs"][0] == {"name": "predictions", "datatype": "FP64", "shape": [-1]}
    inputs = inference.get_model_metadata("mixed", "1")["inputs"]
    assert [(entry["name"], entry["datatype"]) for entry in inputs][1::2] == [("site", "BYTES"), ("size", "FP64")]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(("version", "number"), [("", 2), ("1", 1), ("stable", 1)])
def test_the_same_numbers_as_v1(client, inference, binary, version, number):
    wanted = predict(client, f"plane@{number}", X=QUERIES.tolist())["predictions"]
    forms = [
        [tensor("X", QUERIES, binary)],
        [tensor("input-0", QUERIES.astype(np.float32), binary)],
        [tensor("b", QUERIES[:, 1:], binary), tensor("a", QUERIES[:, 0], not binary)],
    ]
    for inputs in forms:
        result = inference.infer("plane", inputs, model_version=version, request_id="7")
        assert result.as_numpy("predictions").tolist() == wanted
        assert result.as_numpy("extrapolated").tolist() == [False, False, True]
        assert (result.get_response()["id"], result.get_response()["model_version"]) == ("7", str(number))


@pytest.mark.parametrize("binary", [True, False])
def test_dates_and_categories(client, inference, binary):
    outputs = [triton.InferRequestedOutput("predictions", binary_data=binary)]
    result = inference.infer("mixed", [tensor(name, MIXED[name], binary) for name in MIXED], outputs=outputs)
    assert result.as_numpy("predictions").tolist() == predict(client, "mixed", data=MIXED)["predictions"]
    assert len(result.get_response()["outputs"]) == 1


def test_a_large_batch_with_a_gap_and_an_interval(client, inference):
    rows = np.tile(QUERIES[:2], (2_000, 1))
    rows[5, 0] = np.nan
    result = inference.infer("plane", [tensor("X", rows)], parameters={"interval": "prediction", "level": 0.9})
    wanted = predict(client, "plane", X=QUERIES[:1].tolist(), interval={"kind": "prediction", "level": 0.9})
    assert result.as_numpy("upper")[0] == pytest.approx(wanted["upper"][0])
    assert np.flatnonzero(np.isnan(result.as_numpy("predictions"))).tolist() == [5]
    assert np.flatnonzero(result.as_numpy("missing_input")).tolist() == [5]


def test_nested_json(client, inference):
    inputs = [{"name": "X", "shape": [2, 2], "datatype": "FP64", "data": [[1, 0], [None, 0]]}]
    first = ok(client.post("/v2/models/plane/infer", json={"inputs": inputs}))["outputs"][0]
    assert first["data"] == predict(client, "plane", X=inputs[0]["data"])["predictions"]


def test_errors_reach_the_client(inference):
    with pytest.raises(InferenceServerException, match="no model 'absent'"):
        inference.infer("absent", [tensor("X", QUERIES)])
    with pytest.raises(InferenceServerException, match=r"needs \[rows, 2\]"):
        inference.infer("plane", [tensor("X", QUERIES.T)])
    with pytest.raises(InferenceServerException, match="Did you mean 'predictions'"):
        inference.infer("plane", [tensor("X", QUERIES)], outputs=[triton.InferRequestedOutput("prediction")])
    with pytest.raises(InferenceServerException, match="'a' holds inf"):
        inference.infer("plane", [tensor("X", [[np.inf, 0]])])


@pytest.mark.parametrize(
    ("changes", "binary", "cause"),
    [
        ({"data": [1, 2, 3]}, b"", "needs 2"),
        ({"data": [[1], [2]]}, b"", "rows of 2"),
        ({"data": [1, "2"]}, b"", "finite numbers"),
        ({"data": None}, b"", "needs a list"),
        ({"datatype": "FLOAT"}, b"", "'FP64'"),
        ({"shape": [0, 2], "data": []}, b"", "no rows"),
        ({"shape": [1, -2]}, b"", "shape"),
        ({"parameters": {"binary_data_size": 16}}, bytes(15), "15 follow"),
        ({"parameters": {"binary_data_size": 15}}, bytes(15), "needs 16"),
        ({"shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 5}}, b"\x09\0\0\0a", "add up to 13"),
        ({"shape": [1], "datatype": "BYTES", "parameters": {"binary_data_size": 5}}, b"\x01\0\0\0\xff", "UTF-8"),
    ],
)
def test_bad_tensors(client, inference, changes, binary, cause):
    text = json.dumps({"inputs": [{"name": "X", "shape": [1, 2], "datatype": "FP64", "data": [1, 2]} | changes]})
    headers = {"Inference-Header-Content-Length": str(len(text))}
    reply = client.post("/v2/models/plane/infer", content=text.encode() + binary, headers=headers)
    assert cause in ok(reply, 400)["error"]


def test_null_parameters_a_level_alone_and_a_last_slash(inference, client):
    rows = {"name": "X", "shape": [1, 2], "datatype": "FP64", "data": [1, 0], "parameters": None}
    body = {"inputs": [rows], "outputs": [{"name": "lower", "parameters": None}], "parameters": {"level": 0.5}}
    [lower] = ok(client.post("/v2/models/plane/infer", json=body))["outputs"]
    assert lower["data"] == predict(client, "plane", X=[[1, 0]], interval={"level": 0.5})["lower"]
    assert ok(client.get("/v2/")) == ok(client.get("/v2"))


def test_a_raw_binary_request_is_the_one_input_and_gets_binary_outputs(inference, client):
    def raw(name, content):
        return client.post(
            f"/v2/models/{name}/infer", content=content, headers={"Inference-Header-Content-Length": "0"}
        )

    reply = raw("plane", QUERIES.tobytes())
    found = inference.parse_response_body(
        reply.content, header_length=int(reply.headers["inference-header-content-length"])
    )
    assert found.as_numpy("predictions").tolist() == predict(client, "plane", X=QUERIES.tolist())["predictions"]
    assert found.as_numpy("extrapolated").tolist() == [False, False, True]
    assert "16 bytes each" in ok(raw("plane", bytes(24)), 400)["error"]
    assert "all numbers" in ok(raw("mixed", bytes(32)), 400)["error"]


@pytest.mark.parametrize("binary", [(True, True), (False, False), (False, True)])
def test_a_reply_in_pieces_is_whole(inference, binary):
    rows = np.tile(QUERIES, (50_000, 1))
    outputs = [triton.InferRequestedOutput(*wish) for wish in zip(["predictions", "extrapolated"], binary, strict=True)]
    found, few = (inference.infer("plane", [tensor("X", x)], outputs=outputs) for x in (rows, QUERIES))
    for name in "predictions", "extrapolated":
        np.testing.assert_allclose(found.as_numpy(name), np.tile(few.as_numpy(name), 50_000), atol=1e-5)
