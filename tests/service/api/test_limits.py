"""At the default settings: just past each limit comes a cheap refusal that names it, and a million rows pass."""

import json

import msgspec
import numpy as np
import pytest

from kernelwright.service.settings import MIB, Settings, variable
from tests.service.api.helpers import costing_at_most, fit, fit_body, half_sent, ok, predict, refusal, status_of

LIMITS = Settings()


def zeros(count, each=b"0"):
    return b"[%b%b]" % ((each + b",") * (count - 1), each)


def columns(count, rows):
    return b"{%b}" % b",".join(b'"x%d":%b' % (position, zeros(rows)) for position in range(count))


def of_table(table):
    return b'{"target": "x0", "data": %b}' % table


def of_grid(count):
    return json.dumps(
        fit_body(estimator={"kind": "nadaraya_watson", "bandwidth": {"min": 1, "max": 2, "count": count}})
    )


PAST = {
    "columns of rows": ("max_rows", lambda: of_table(columns(1, LIMITS.max_rows + 1))),
    "a list of rows": ("max_rows", lambda: of_table(zeros(LIMITS.max_rows + 1, b"{}"))),
    "columns": ("max_columns", lambda: of_table(columns(LIMITS.max_columns + 1, 2))),
    "cells": ("max_cells", lambda: of_table(columns(20, LIMITS.max_cells // 20 + 1))),
    "sparse cells": ("max_cells", lambda: of_table(json.dumps([{f"x{n % 2_000}": 0} for n in range(25_001)]).encode())),
    "features": ("max_features", lambda: of_table(columns(LIMITS.max_features + 2, 3))),
    "nesting": ("max_nesting", lambda: of_table(b"[" * LIMITS.max_nesting + b"]" * LIMITS.max_nesting)),
    "endless nesting": ("max_nesting", lambda: of_table(b"[" * 20_000_000)),
    "candidates": ("max_candidates", lambda: of_grid(LIMITS.max_candidates + 1)),
    "endless candidates": ("max_candidates", lambda: of_grid(10**15)),
}


@pytest.mark.parametrize("case", PAST)
def test_just_past_a_limit(server, client, case):
    setting, body = PAST[case][0], PAST[case][1]()
    with costing_at_most(server, seconds=2, memory=2 * len(body) + 50 * MIB):
        detail = refusal(client.post("/v1/fits", content=body))
    assert setting in detail.lower()


def test_a_body_past_the_limit_is_refused_unread(server):
    with half_sent(server, "/v1/datasets", LIMITS.max_body + 1) as connection:
        assert status_of(connection) == 413


def test_a_tensor_past_the_limit_is_refused_by_its_shape(client):
    fit(client, "limited")
    tensor = {"name": "X", "datatype": "FP64", "shape": [LIMITS.max_rows + 1, 1], "data": [1]}
    assert variable("max_rows") in ok(client.post("/v2/models/limited/infer", json={"inputs": [tensor]}), 400)["error"]


def test_a_million_rows_of_eight_pass(server, client):
    x = np.random.default_rng(0).integers(0, 1_000, (8, 1_000_000)) / 8
    table = {f"x{position}": column for position, column in enumerate(x)} | {"y": 2 * x[0] - x[7]}
    estimator = {"kind": "kernel_ridge", "kernel": "linear", "bandwidth": 1, "ridge": 1e-3}
    body = msgspec.json.encode(fit_body("million", data=table, estimator=estimator), enc_hook=np.ndarray.tolist)
    with costing_at_most(server, seconds=20, memory=8 * len(body)):
        assert ok(client.post("/v1/fits", content=body), 201)["result"]["rows"]["used"] == 1_000_000
    assert predict(client, "million", X=[[50, 0, 0, 0, 0, 0, 0, 30]])["predictions"] == pytest.approx([70])
    ok(client.delete("/v1/models/million?all_versions=true"), 204)
