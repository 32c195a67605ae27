"""Who gets in, and what an operator sees: one server with keys, tight limits and a trace collector."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from select import select

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from kernelwright.service.access import Access, Key, Right
from kernelwright.service.errors import Forbidden, Unauthorised
from kernelwright.service.settings import MIB, Settings
from tests.service.api.helpers import (
    LINE,
    eventually,
    fit,
    fit_body,
    half_sent,
    metric,
    ok,
    predict,
    refusal,
    slow_body,
    status_of,
)
from tests.service.running import Server

WRITE, READ, PREDICT = "secret-writer", "secret-reader", "secret-predictor"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture(scope="module")
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.spans += [
                span for part in sent.resource_spans for scope in part.scope_spans for span in scope.spans
            ]
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.spans = []
        threading.Thread(target=listening.serve_forever).start()
        yield listening
        listening.shutdown()


@pytest.fixture(scope="module")
def locked(tmp_path_factory, collector):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "OTEL_BSP_SCHEDULE_DELAY": "50"}
    keys = {"api_keys": f"other, {WRITE}", "read_keys": READ, "predict_keys": PREDICT}
    limits = {"max_queue": 1, "max_pending": 1, "max_body": "8MiB", "memory": "64MiB", "body_timeout": 3}
    limits["metric_models"] = 2
    with Server(
        tmp_path_factory.mktemp("locked"), env=env, fit_workers=1, fit_memory="1GiB", **keys, **limits
    ) as running:
        yield running


@pytest.fixture(scope="module")
def writer(locked):
    with locked.client(WRITE) as connected:
        fit(connected, "kept")
        yield connected


def logged(server, **fields):
    lines = [json.loads(line) for line in server.log.split("\n")[:-1]]
    return [line for line in lines if fields.items() <= line.items()]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "localhost.example:8000"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "https://page.example"},
        {"Origin": "http://localhost:1"},
        {"Origin": "null"},
    ],
)
def test_without_a_key_a_web_page_is_refused(client, headers):
    assert next(iter(headers)) in refusal(client.post("/v1/fits", json=fit_body("driven"), headers=headers), 403)
    ok(client.get("/v2", headers=headers), 403)
    ok(client.get("/readyz", headers=headers))
    refusal(client.get("/v1/models/driven"), 404)


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_without_a_key_loopback_names_are_served(client, host):
    ok(client.get("/v1/models", headers={"Host": host, "Origin": f"http://{host}"}))


def test_beyond_loopback_a_key_is_made_once_and_kept_private(tmp_path, caplog):
    settings = Settings(host="0.0.0.0", data_dir=tmp_path)
    access, file = Access.of(settings), tmp_path / "api-key"
    key = file.read_text().strip()
    assert Access.of(settings).keys == access.keys == (Key(key.encode(), Right.WRITE),)
    assert file.stat().st_mode & 0o777 == 0o600
    assert str(file) in caplog.text
    assert key not in caplog.text
    with pytest.raises(Unauthorised):
        access.identify(b"Bearer ")


def test_only_an_explicit_setting_opens_it(tmp_path):
    anonymous = Access.of(Settings(host="0.0.0.0", data_dir=tmp_path, allow_anonymous=True))
    assert not anonymous.keys
    anonymous.check_site("models.example", None)
    with pytest.raises(Forbidden):
        anonymous.check_site("models.example", "https://page.example")
    assert Access.of(Settings(host="0.0.0.0", data_dir=tmp_path, api_keys=" , ")).keys
    for lesser in "read_keys", "predict_keys":
        assert Access.of(Settings(data_dir=tmp_path, **{lesser: READ})).keys[0].right == Right.WRITE


@pytest.mark.parametrize("key", [None, "wrong", WRITE[:-1]])
def test_all_but_the_probes_and_the_docs_need_the_key(locked, key):
    with locked.client(key) as stranger:
        paths = ok(stranger.get("/openapi.json"))["paths"]
        statuses = {path: {stranger.request(method, path).status_code for method in paths[path]} for path in paths}
        assert stranger.get("/v1/models").headers["www-authenticate"] == "Bearer"
    open_paths = {path for path in paths if statuses[path] != {401}}
    assert open_paths == {"/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"}
    with half_sent(locked, "/v1/datasets", MIB, key=key) as connection:
        assert status_of(connection) == 401


def test_a_read_key_changes_nothing(locked, writer):
    with locked.client(READ) as reader:
        assert predict(reader, "kept", X=[1]) == predict(writer, "kept", X=[1])
        ok(reader.post("/v1/models/kept/score", json={"data": LINE}))
        paths = ok(reader.get("/openapi.json"))["paths"]
        for path, method in [(route, verb) for route in paths for verb in paths[route]]:
            reads = (method == "get" and not path.endswith(("/residuals", "/rows"))) or path.endswith(
                ("/predict", "/score", "/infer")
            )
            assert (reader.request(method, path).status_code == 403) != reads, (method, path)
        refusal(reader.put("/v1/models/kept/aliases/predict", json={"version": 1}), 403)


def test_a_predict_key_sees_nothing_that_is_stored(locked, writer):
    with locked.client(PREDICT) as predictor:
        assert predict(predictor, "kept", X=[1]) == predict(writer, "kept", X=[1])
        paths = ok(predictor.get("/openapi.json"))["paths"]
        for path, method in [(route, verb) for route in paths for verb in paths[route]]:
            allowed = path.startswith("/v2") or path in ("/v1/models/{ref}/predict", "/healthz", "/readyz")
            assert (predictor.request(method, path).status_code == 403) != allowed, (method, path)


def test_a_prediction_gives_no_lesser_key_the_rows_of_a_dataset(locked, writer):
    body = {"data": ok(writer.post("/v1/datasets", json={"data": LINE}), 201)["id"]}
    for key, statuses in (PREDICT, [403, 403]), (READ, [200, 403]), (WRITE, [200, 200]):
        with locked.client(key) as client:
            paths = ["/v1/models/kept/predict", "/v1/models/kept/predict?keep=*"]
            assert [
                client.post(path, json=body, headers={"Accept": "text/csv"}).status_code for path in paths
            ] == statuses


def test_the_log_names_the_key_of_each_write_and_of_each_refused_one(locked, writer):
    for key, status in (WRITE, 201), (READ, 403):
        with locked.client(key) as client:
            made = client.post("/v1/datasets", json={"data": LINE}).headers["x-request-id"]
        [line] = eventually(lambda made=made: logged(locked, request_id=made))
        assert (line["status"], line["key"]) == (status, sha256(key.encode()).hexdigest()[:8])


def test_an_alias_s_history_names_the_key_to_full_keys(locked, writer):
    ok(writer.put("/v1/models/kept/aliases/live", json={"version": 1}))
    [move] = ok(writer.get("/v1/models/kept/aliases/live/history"))["items"]
    assert move.pop("key") == sha256(WRITE.encode()).hexdigest()[:8]
    with locked.client(READ) as reader:
        assert ok(reader.get("/v1/models/kept/aliases/live/history"))["items"] == [move]


def test_the_log_has_ids_and_no_keys_or_data(locked, writer):
    writer.post("/v1/models/kept/predict?level=0.987654", json={"X": ["private"]}, headers={"X-Request-ID": "mine-1"})
    made = writer.get("/v1/models", headers={"X-Request-ID": 'no "quotes"'}).headers["x-request-id"]
    assert eventually(lambda: logged(locked, request_id=made))[0]["path"] == "/v1/models"
    assert logged(locked, request_id="mine-1", status=422, method="POST")
    assert not [word for word in (WRITE, READ, "private", "987654", "quotes") if word in locked.log]


def test_a_trace_is_continued(locked, writer, collector, server, client):
    headers = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
    ok(writer.post("/v1/models/kept/predict", json={"X": [1]}, headers=headers))
    (span,) = eventually(lambda: [span for span in collector.spans if span.trace_id.hex() == TRACE])
    assert (span.name, span.parent_span_id.hex()) == ("POST /v1/models/{ref}/predict", PARENT)
    ok(client.get("/v1/models", headers=headers))
    for traced_or_not in (locked, server):
        eventually(lambda running=traced_or_not: TRACE in running.log)


def test_metrics_count_and_their_labels_are_bounded(client):
    fit(client, "counted")
    route = {"route": "/v1/models/{ref}/predict", "status": "200"}
    names = [("kernelwright_request_seconds_count", route), ("kernelwright_predicted_rows_total", {})]
    before = [metric(client, name, **labels) for name, labels in names]
    predict(client, "counted", X=[1, 2, 3])
    assert [metric(client, name, **labels) for name, labels in names] == [before[0] + 1, before[1] + 3]
    assert metric(client, "kernelwright_fit_seconds_count", state="succeeded") >= 1
    assert metric(client, "kernelwright_catalogue_up") == 1
    for method, path in [("GET", "/unheard"), ("GET", "/v1/models/unheard"), ("PURGE", "/page/unheard")]:
        client.request(method, path)
    assert not [word for word in ("unheard", "PURGE") if word in client.get("/metrics").text]


def test_the_first_models_are_named_in_the_metrics_and_the_rest_share_a_label(writer):
    predict(writer, "kept", X=[1])
    for name in "drifting", "third", "fourth":
        fit(writer, name)
        predict(writer, name, X=[1, 50, 60, None])
    refusal(writer.post("/v1/models/drifting/predict", json={"X": ["text"]}))
    for model, times in ("drifting", 1), ("(other)", 2), ("third", 0):
        assert metric(writer, "kernelwright_model_request_seconds_count", model=model, status="200") == times
        assert metric(writer, "kernelwright_model_rows_total", model=model) == 4 * times
        for flag, rows in ("extrapolated", 2), ("missing_input", 1):
            assert metric(writer, "kernelwright_model_flagged_rows_total", model=model, flag=flag) == rows * times
    assert metric(writer, "kernelwright_model_request_seconds_count", model="drifting", status="422") == 1


def test_a_full_queue_asks_for_a_retry(writer):
    running = writer.post("/v1/fits?wait=0", json=slow_body()).headers["location"]
    eventually(lambda: ok(writer.get(running))["state"] == "running")
    queued = writer.post("/v1/fits?wait=0", json=fit_body()).headers["location"]
    refused = writer.post("/v1/fits?wait=0", json=fit_body())
    assert "MAX_QUEUE" in refusal(refused, 429)
    assert refused.headers["retry-after"].isdigit()
    assert metric(writer, "kernelwright_fits", state="queued") == 1
    ok(writer.post(f"{running}/cancel"))
    assert ok(writer.get(f"{queued}?wait=60"))["state"] == "succeeded"


def test_large_requests_are_bounded_and_small_ones_go_on(writer):
    large = json.dumps({"X": [1.5] * 100_000, "slopes": True})
    with ThreadPoolExecutor(6) as threads:

        def refused():
            replies = threads.map(lambda _: writer.post("/v1/models/kept/predict", content=large), range(6))
            predict(writer, "kept", X=[1])
            return [reply for reply in replies if reply.status_code != 200]

        assert all("MAX_PENDING" in refusal(reply, 429) for reply in eventually(refused))
    ok(writer.post("/v1/models/kept/predict", content=large))


def test_bodies_in_hand_are_bounded_and_a_stalled_one_is_dropped(locked, writer):
    def upload():
        return writer.post("/v1/models/kept/predict", content=b'{"X": [1]%b}' % (b" " * 2 * MIB))

    def crowded_out():
        """Whichever body passes the limit is refused, and that is the stalled one if it is still being read."""
        with half_sent(locked, "/v1/datasets", 6 * MIB, b" " * 5 * MIB, WRITE) as stalled:
            status = upload().status_code
            while status == 200 and not select([stalled], [], [], 0.05)[0]:
                status = upload().status_code
            predict(writer, "kept", X=[1])
            return (status, status_of(stalled)) == (429, 408)

    eventually(crowded_out)
    ok(upload())


def test_a_body_of_unstated_length_is_stopped_at_the_limit(writer):
    assert "MAX_BODY" in refusal(writer.post("/v1/datasets", content=iter([b" " * MIB] * 9)), 413)


def test_a_bad_setting_is_one_line_that_shows_no_secret():
    env = os.environ | {"KERNELWRIGHT_DATABASE_URL": "mysql://me:hunter2@localhost/db"}
    command = [sys.executable, "-m", "kernelwright.service", "serve", "--port", "eighty"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "--port or KERNELWRIGHT_PORT" in done.stderr
    assert "KERNELWRIGHT_DATABASE_URL" in done.stderr
    assert not [word for word in ("hunter2", "Traceback", "--database-url") if word in done.stderr]


def test_a_misspelt_variable_stops_the_start(tmp_path):
    env = os.environ | {"KERNELWRIGHT_SERVICE_HOST": "unrelated", "KERNELWRIGHT_API_KEY": "hunter2"}
    command = [sys.executable, "-m", "kernelwright.service", "serve", "--port", "0", "--data-dir", tmp_path]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    assert done.stderr == "kernelwright: KERNELWRIGHT_API_KEY is not a setting. Did you mean KERNELWRIGHT_API_KEYS?\n"
