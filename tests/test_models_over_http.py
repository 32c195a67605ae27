"""Kernels, families and the default model, as a client meets them."""

import numpy as np
import pytest

from tests.service.api.helpers import ok


def test_a_periodic_poisson_model_carries_a_season_forward(client):
    day = np.arange(400.0)
    counts = np.random.default_rng(0).poisson(np.exp(2 + np.sin(2 * np.pi * day / 7)))
    estimator = {"kind": "kernel_ridge", "kernel": "periodic", "period": {"grid": [6, 7, 8]}}
    body = {"model": "visits", "X": day.tolist(), "y": counts.tolist(), "family": "poisson", "estimator": estimator}
    result = ok(client.post("/v1/fits", json=body), 201)["result"]
    assert (result["estimator"]["period"], result["estimator"]["family"]) == (7, "poisson")
    assert result["cv"]["deviance"] == pytest.approx(1, abs=0.2)
    later = ok(client.post("/v1/models/visits/predict", json={"X": [702, 705]}))["predictions"]
    assert later == pytest.approx(np.exp(2 + np.sin(2 * np.pi * np.array([2, 5]) / 7)), rel=0.15)
    assert client.get("/v1/models/visits/plots/cv.svg").status_code == 200
