import csv
import io
import re
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[3]
LINE = {"x": [0, 1, 2, 3, 4, 5], "y": [1, 3, 5, 7, 9, 11]}
SMOOTHER = {"kind": "nadaraya_watson", "bandwidth": 1}


def example_table(name):
    def cell(text):
        try:
            return float(text)
        except ValueError:
            return text or None

    header, *rows = csv.reader((ROOT / "examples/data" / name).read_text().splitlines())
    return {column: [cell(row[position]) for row in rows] for position, column in enumerate(header)}


def fit_body(model=None, **fields):
    return {"model": model, "data": LINE, "target": "y", "estimator": SMOOTHER} | fields


def level_body(model, level):
    """A model that predicts `level` everywhere, so that an answer tells which version gave it."""
    return fit_body(model, data={"x": [0, 1, 2], "y": [level] * 3})


def slow_body(model=None):
    """A fit of many seconds, from a small table."""
    x = np.random.default_rng(0).normal(size=(1_000, 7)).round(3)
    estimator = {"kind": "kernel_ridge", "bandwidth": {"min": 0.5, "max": 3, "count": 150}}
    return {"model": model, "X": x[:, 1:].tolist(), "y": x[:, 0].tolist(), "estimator": estimator}


def ok(reply, status=200):
    assert reply.status_code == status, reply.text
    return reply.json() if reply.content else None


def fit(client, model=None, **fields):
    return ok(client.post("/v1/fits", json=fit_body(model, **fields)), 201)


def upload(client, table):
    return ok(client.post("/v1/datasets", json={"data": table}), 201)["id"]


def predict(client, ref, **body):
    return ok(client.post(f"/v1/models/{ref}/predict", json=body))


def refusal(reply, status=422):
    """The detail of a well-formed, small problem document."""
    assert reply.status_code == status, reply.text[:500]
    assert reply.headers["content-type"] == "application/problem+json"
    assert len(reply.content) < 4_000
    assert reply.json()["status"] == status
    return reply.json()["detail"]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never came true."
        time.sleep(0.02)
    return found


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@contextmanager
def half_sent(server, path, length, start=b"", key=None):
    """A connection on which a POST has been begun."""
    headers = f"Host: localhost\r\nContent-Length: {length}\r\n" + (f"Authorization: Bearer {key}\r\n" if key else "")
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode() + start)
        yield connection


def status_of(connection):
    return int(connection.recv(65_536).split()[1])


@contextmanager
def costing_at_most(server, seconds, memory):
    """Processor time, which other load on the machine does not change, and growth of the peak resident memory."""
    process, folder = psutil.Process(server.process.pid), Path(f"/proc/{server.process.pid}")
    (folder / "clear_refs").write_text("5")
    resident, used = process.memory_info().rss, sum(process.cpu_times()[:2])
    yield
    assert int(re.search(r"VmHWM:\s*(\d+)", (folder / "status").read_text())[1]) * 1024 - resident < memory
    assert sum(process.cpu_times()[:2]) - used < seconds


def wavy_body(model, rows, features, estimator):
    x = np.random.default_rng(0).normal(size=(rows, features + 1)).round(3)
    y = np.sin(x[:, 1]) + x[:, 0] / 10
    return {"model": model, "X": x[:, 1:].tolist(), "y": y.tolist(), "estimator": estimator}


def parquet(rows, features):
    file, values = io.BytesIO(), np.random.default_rng(1).integers(-100, 100, (features, rows)) / 50
    pl.DataFrame({f"x{position}": column for position, column in enumerate(values)}).write_parquet(file)
    return file.getvalue()
