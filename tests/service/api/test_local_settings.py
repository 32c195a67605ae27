import numpy as np
import pytest

X = np.r_[0:60, 140:200]
DATA = {"x": X.tolist(), "y": (np.sin(X / 9) + np.random.default_rng(0).normal(0, 0.1, len(X))).tolist()}


@pytest.mark.parametrize(
    "settings", [{}, {"span": "auto"}, {"span": 0.3}, {"bandwidth": "plug_in"}, {"criterion": "aicc"}], ids=str
)
def test_the_reported_estimator_fits_the_same_model_in_a_gap(client, settings):
    estimator, answers = {"kind": "local_polynomial"} | settings, []
    for _ in range(2):
        reply = client.post("/v1/fits", json={"data": DATA, "target": "y", "estimator": estimator, "model": "local"})
        assert reply.status_code == 201, reply.text
        estimator = reply.json()["result"]["estimator"]
        reply = client.post("/v1/models/local/predict", json={"data": {"x": [30, 75, 125]}})
        answers.append(reply.json()["predictions"])
    assert answers[1] == pytest.approx(answers[0])


def test_a_span_with_a_bandwidth_is_refused(client):
    estimator = {"kind": "nadaraya_watson", "span": 0.5, "bandwidth": 2}
    reply = client.post("/v1/fits", json={"data": DATA, "target": "y", "estimator": estimator})
    assert reply.status_code == 422
    assert "span and bandwidth" in reply.json()["detail"]
