"""Fits and predictions over HTTP, with a way to tell from a prediction which fit made the model."""

from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

from tests.service.cluster.programs import eventually

SMOOTHER = {"kind": "nadaraya_watson", "bandwidth": 1}


def quick(model, level, rows=3):
    """The model predicts `level` everywhere."""
    return {"model": model, "X": list(range(rows)), "y": [level] * rows, "estimator": SMOOTHER}


def slow(model=None, rows=6_000):
    """Takes far longer than any test waits."""
    x = np.random.default_rng(0).normal(size=(rows, 6)).round(3)
    estimator = SMOOTHER | {"bandwidth": {"min": 0.3, "max": 3, "count": 1_000}}
    return {"model": model, "X": x.tolist(), "y": x.sum(axis=1).tolist(), "estimator": estimator}


def start(client, body):
    reply = client.post("/v1/fits?wait=0", json=body)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def fit(client, body):
    reply = client.post("/v1/fits", json=body)
    assert reply.status_code == 201, reply.text
    return reply.json()["result"]


def record(client, fit_id, wait=0):
    return client.get(f"/v1/fits/{fit_id}?wait={wait}").raise_for_status().json()


def running(client, body):
    fit_id = start(client, body)
    eventually(lambda: record(client, fit_id)["state"] == "running")
    return fit_id


def predict(client, ref):
    return client.post(f"/v1/models/{ref}/predict", json={"X": [1]})


def level(client, ref):
    """Of a model made by `quick`."""
    [value] = predict(client, ref).raise_for_status().json()["predictions"]
    assert value == pytest.approx(round(value))
    return round(value)


def levels(client, name):
    """Those of all a model's versions, by number."""
    numbers, page = [], {"next_cursor": None}
    while not numbers or page["next_cursor"]:
        query = {"cursor": page["next_cursor"]} if numbers else {}
        page = client.get(f"/v1/models/{name}/versions", params=query).raise_for_status().json()
        numbers += [item["version"] for item in page["items"]]
    return {number: level(client, f"{name}@{number}") for number in numbers}


def workers(process):
    found = []
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * ("kernelwright.service.jobs.worker" in child.cmdline())
    return found


def gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def frozen(processes):
    """A frozen worker holds its fit in mid-run, for as long as a test needs and at no cost."""
    for process in processes:
        process.suspend()
    try:
        yield processes
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()
