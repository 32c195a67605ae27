"""Writes a data folder and its answers: `python -m tests.stored.record FOLDER`.

Run it once for each new stored format, into a new folder. The folders of released formats are never written again.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from kernelwright.core import FitSpec, Runtime, pack, using
from kernelwright.core.streaming import fit as streaming
from kernelwright.core.streaming import passes
from tests.core.streaming.test_streaming import Chunked
from tests.service.api.helpers import ok
from tests.service.running import Server

QUERIES = {"x": [0.2, 0.7, 3], "day": ["2025-02-01", "2025-03-15", "2025-01-20"], "site": ["north", "south", "east"]}
MORE = {"gappy": [1, None, 2], "hours": [1, 2, 3]}
FITS = {
    "smoother": {"estimator": {"kind": "nadaraya_watson"}, "features": ["x"]},
    "window": {"estimator": {"kind": "nadaraya_watson", "kernel": "epanechnikov", "bandwidth": [0.4, 40, 1]}},
    "quadratic": {"estimator": {"kind": "local_polynomial", "degree": 2}, "features": ["x"], "weights": "w"},
    "ridge": {"estimator": {"kind": "kernel_ridge", "bandwidth": [0.5, 60, 2]}, "cv": {"scheme": "kfold", "folds": 3}},
    "polynomial": {"estimator": {"kind": "kernel_ridge", "kernel": "polynomial", "bandwidth": [1, 90, 1], "ridge": 1}},
    "nystrom": {"estimator": {"kind": "kernel_ridge", "kernel": "matern32", "bandwidth": 1, "ridge": 1, "max_rank": 9}},
    "descent": {"estimator": {"kind": "kernel_ridge", "bandwidth": 1, "ridge": 0.1, "descent": {"steps": 9}}},
    "logistic": {"estimator": {"kind": "kernel_logistic", "bandwidth": [0.5, 60, 2]}, "target": "high"},
    "default": {},
    "subjects": {"features": ["x", "gappy"], "group": "site"},
    "leaves": {"estimator": {"kind": "kernel_ridge", "terms": [{"kernel": "matern32"}], "max_rank": 5, "leaves": {}}},
    "span": {"estimator": {"kind": "local_polynomial", "span": 0.5}, "features": ["x"]},
    "monotone": {"features": ["x", "site"], "monotone": {"x": "decreasing"}},
    "counts": {"target": "w", "family": "poisson", "exposure": "hours"},
    "classes": {"target": "w", "categories": ["w"]},
    "targets": {"target": ["y", "w"], "estimator": {"kind": "kernel_ridge"}},
}


def table(size=40):
    generator = np.random.default_rng(0)
    x, day, site = generator.random(size), generator.integers(0, 90, size), generator.integers(0, 2, size)
    y = np.sin(5 * x) + day / 90 + site / 2 + 0.2 * generator.normal(size=size)
    return {
        "x": x.tolist(),
        "day": (np.datetime64("2025-01-01") + day).astype(str).tolist(),
        "site": np.array(["north", "south"])[site].tolist(),
        "w": (1 + day % 3).tolist(),
        "gappy": [None if each % 4 == 0 else each % 5 for each in day.tolist()],
        "hours": (1 + x).tolist(),
        "y": y.tolist(),
        "high": np.where(y > 0.8, "yes", "no").tolist(),
    }


def stock(client):
    """Gives the requests whose answers are recorded."""
    dataset = ok(client.post("/v1/datasets", json={"data": table()}), 201)["id"]
    requests = [(f"/v1/datasets/{dataset}", None), ("/v1/models/ridge@production/score", {"data": dataset})]
    for name, fields in [*FITS.items(), ("ridge", FITS["nystrom"])]:
        body = {"model": name, "data": dataset, "test": dataset, "target": "y", "features": list(QUERIES)} | fields
        result = ok(client.post("/v1/fits", json=body), 201)["result"]
        model = f"/v1/models/{name}@{result['version']}"
        requests += [(model, None), (f"{model}/predict", {"data": QUERIES | MORE, "slopes": True, "interval": {}})]
        requests += [(f"{model}/cv", None)] if result.get("cv") else []
    long = ok(client.post("/v1/datasets", json={"data": {"x": [0.2, 0.7] * 8_500, "y": [1, 0] * 8_500}}), 201)["id"]
    requests.append(("/v1/models/smoother/score", {"data": long}))  # It is stored so that a range can be read alone.
    ok(client.put("/v1/models/ridge/aliases/production", json={"version": 1}))
    return requests


def ask(client, path, body):
    return ok(client.post(path, json=body) if body else client.get(path))


def record_chunked(path):
    """A model with streamed leaves, which the service makes only of far more rows."""
    x = np.random.default_rng(0).random(8_000)
    with (
        patch.multiple(streaming, PILOT_ROWS=200, _RANK=8),
        patch.object(passes, "CHUNK_ROWS", 1_000),
        using(Runtime(method="chunks")),
    ):
        source = Chunked({"x": x, "y": np.sin(5 * x) + np.sin(150 * x) / 4})
        model = streaming.fit_source(source, FitSpec(target="y", family="gaussian")).model
    text, arrays = pack(model)
    np.savez_compressed(path, text=text, answers=model.predict(QUERIES).predictions, **arrays)


def main(folder):
    record_chunked(folder / "chunked.npz")
    with tempfile.TemporaryDirectory() as scratch, Server(scratch) as server, server.client() as client:
        answers = [{"path": path, "body": body, "reply": ask(client, path, body)} for path, body in stock(client)]
        subprocess.run([*server.command, "backup", folder / "data", "--data-dir", scratch], check=True)
    (folder / "answers.jsonl").write_text("".join(f"{json.dumps(answer)}\n" for answer in answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
