"""One-row predictions under `wrk`. Ours has default settings, so metrics and the request log are on, and a key."""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import joblib
from sklearn.kernel_ridge import KernelRidge

from benchmarks import shapes
from benchmarks.harness import Result, Service, columns, duration, gap, peer_server
from tests.service.running import Server

KEY, SECONDS = "benchmark", 3
_SCRIPT = """
wrk.method, wrk.body = "POST", [==[%s]==]
wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", "Bearer %s"
wrk.headers["Accept"] = "%s"
function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(summary.duration / summary.requests, latency:percentile(99), failed)
end
"""


def _load(url, body, folder, connections=16, accept="application/json"):
    """The seconds per request, and the 99th percentile of the latency."""
    script = folder / "post.lua"
    script.write_text(_SCRIPT % (json.dumps(body), KEY, accept))
    for seconds in (1, SECONDS):  # The first run warms up.
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, url]
        output = subprocess.check_output(command, text=True)
    each, p99, failed = map(float, output.splitlines()[-1].split())
    if failed:
        raise RuntimeError(f"Requests failed:\n{output}")
    return each / 1e6, p99 / 1e6


@contextmanager
def _plain_route(model, folder):
    joblib.dump(model, folder / "model")
    with peer_server("benchmarks.plain_route:app", env=os.environ | {"MODEL_FILE": str(folder / "model")}) as url:
        yield f"{url}/predict"


@contextmanager
def _large_fit(service):
    x, y, *_ = shapes.sample("normal", 200_000, 8, 0)
    body = {"data": service.store(columns(x, y)), "target": "y", "estimator": {"kind": "kernel_ridge"}}
    fit = service.http.post("/v1/fits?wait=0.5", json=body).headers["location"]
    yield
    if service.http.post(f"{fit}/cancel").status_code != 200:
        raise RuntimeError("The large fit ended before the measurement did.")


def one_row(_):
    x, y, queries, *_ = shapes.sample("normal", 1_000, 4, 1)
    body, peer = {"X": queries.tolist()}, "scikit-learn behind FastAPI"
    tensor = {"inputs": [{"name": "X", "shape": [1, 4], "datatype": "FP64", "data": queries[0].tolist()}]}
    with tempfile.TemporaryDirectory() as scratch, Server(Path(scratch) / "data", api_keys=KEY) as server:
        folder, service, url = Path(scratch), Service(server), f"{server.url}/v1/models/bench/predict"
        service.http.headers["Authorization"] = f"Bearer {KEY}"
        service.fit(columns(x, y), estimator={"kind": "kernel_ridge", "gamma": 0.5, "ridge": 0.1, "intercept": False})()
        with _plain_route(KernelRidge(kernel="rbf", gamma=0.5, alpha=0.1).fit(x, y), folder) as theirs:
            expected = httpx2.post(theirs, json=body).json()["predictions"]
            peer_each, peer_p99 = _load(theirs, body, folder)
        agrees = gap(service.http.post(url, json=body).json()["predictions"], expected, y) < 1e-6

        def result(work, each, p99, target=None):
            rates = f"{1 / each:,.0f} against {1 / peer_each:,.0f} requests/s"
            answer = f"{rates}; p99 {duration(p99)} against {duration(peer_p99)}"
            return Result(work, peer, each, peer_each, target, answer, agrees)

        yield result("One row, kernel ridge 1,000 x 4", *_load(url, body, folder), target=4.5)
        yield result("The same, through `/v2`", *_load(f"{server.url}/v2/models/bench/infer", tensor, folder))
        with _large_fit(service):
            yield result("The same, during a large fit (the peer idle)", *_load(url, body, folder))


@contextmanager
def _two_at_a_time(url, content):
    """Two clients that send this again as soon as they have their answer, and hang up at the end."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(content), file.flush()
        again = 'while curl --silent --fail --output /dev/null --data-binary "@$0" "$1"; do :; done'
        clients = [subprocess.Popen(["sh", "-c", again, file.name, url], start_new_session=True) for _ in range(2)]
        try:
            yield
            if any(client.poll() is not None for client in clients):
                raise RuntimeError("A large prediction failed.")
        finally:
            for client in clients:
                with suppress(ProcessLookupError):
                    os.killpg(client.pid, signal.SIGTERM)
                client.wait()


def beside_large(service):
    """Ours is the 99th percentile of a small request's latency, from two connections."""
    x, y, queries, *_ = shapes.sample("normal", 20_000, 4, 500_000)
    service.fit(columns(x, y), model="local", estimator={"kind": "local_polynomial", "bandwidth": 1})()
    service.fit(columns(x[:, :1], y), model="line", estimator={"kind": "local_polynomial", "bandwidth": 0.2})()
    service.fit(columns(x[:1_000], y[:1_000]), estimator={"kind": "kernel_ridge", "gamma": 0.5, "ridge": 0.1})()
    row, url = {"X": queries[:1].tolist()}, f"{service.server.url}/v1/models/{{}}/predict".format
    small = {"One row": (row,), "An interval": (row | {"interval": {}},), "A CSV reply": (row, "text/csv")}
    large = {
        "500,000 x 4 on 20,000 rows": ("local", {"X": queries.tolist()}),
        "500,000 x 1 with slopes, mostly JSON": ("line", {"X": queries[:, 0].tolist(), "slopes": True}),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for load, (model, large_body) in large.items():
            with _two_at_a_time(url(model), json.dumps(large_body).encode()):
                for work, (body, *accept) in small.items():
                    each, p99 = _load(url("bench"), body, Path(scratch), 2, *accept)
                    answer = f"p99; {1 / each:,.0f} requests/s"
                    yield Result(f"{work}, beside two of {load}", "", p99, answer=answer, agrees=p99 < 0.1)


CASES = [one_row, beside_large]
