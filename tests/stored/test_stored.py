"""What a release has stored opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from kernelwright.core import unpack
from tests.service.running import Server
from tests.stored.record import QUERIES, ask

BOUNDS = {"lower", "upper"}
"""Worked out anew from the stored rows, by a search that another processor's rounding can move."""


def assert_holds(reply, recorded, where, tolerance=1e-7):
    """Later releases may add fields."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_holds(reply[name], value, f"{where}.{name}", 1e-3 if name in BOUNDS else tolerance)
    elif isinstance(recorded, list):
        for entry, value in zip(reply, recorded, strict=True):
            assert_holds(entry, value, where, tolerance)
    else:
        assert reply == (pytest.approx(recorded, tolerance, tolerance) if type(recorded) is float else recorded), where


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_a_released_store_gives_the_recorded_answers(name, tmp_path):
    folder = Path(__file__).with_name(name)
    with Server(shutil.copytree(folder / "data", tmp_path / "data")) as server, server.client() as client:
        for recorded in map(json.loads, (folder / "answers.jsonl").read_text().splitlines()):
            assert_holds(ask(client, recorded["path"], recorded["body"]), recorded["reply"], recorded["path"])
        added = client.post("/v1/fits", json={"model": "ridge", "X": [0, 1, 2], "y": [1, 3, 2]})
        assert added.json()["result"]["version"] == 3


def test_a_released_model_that_was_fitted_in_chunks_gives_the_recorded_answers():
    with np.load(Path(__file__).with_name("format-2") / "chunked.npz") as arrays:
        model = unpack(str(arrays["text"]), dict(arrays))
        assert model.predict(QUERIES).predictions == pytest.approx(arrays["answers"], abs=1e-5)
