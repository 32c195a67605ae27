"""A server of two processes."""

from contextlib import ExitStack, suppress

import httpx2
import psutil
import pytest

from tests.service.api.helpers import eventually, level_body, metric, ok, predict
from tests.service.api.soak import SETTINGS, Soak
from tests.service.running import Server


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("pair"), **SETTINGS) as running:
        yield running


@pytest.fixture
def clients(pair):
    """One that is connected to each process."""
    by_process = {}

    def connect():
        client = stack.enter_context(pair.client())
        address = client.get("/healthz").extensions["network_stream"].get_extra_info("client_addr")
        for process in psutil.Process(pair.process.pid).children():
            if any(connection.raddr == address for connection in process.net_connections()):
                by_process.setdefault(process.pid, client)
        if client not in by_process.values():
            client.close()
        return len(by_process) == 2

    with ExitStack() as stack:
        eventually(connect, 120)
        yield list(by_process.values())


def test_a_change_made_in_one_process_is_seen_at_once_in_the_other(clients):
    for version in range(1, 7):
        one, other = clients[:: (-1) ** version]
        ok(one.post("/v1/fits", json=level_body("shared", version)), 201)
        assert predict(other, "shared", X=[1])["version"] == version
        ok(one.put("/v1/models/shared/aliases/live", json={"version": version}))
        assert predict(other, "shared@live", X=[1])["version"] == version
    ok(one.delete("/v1/models/shared?all_versions=true"), 204)
    ok(other.post("/v1/models/shared@live/predict", json={"X": [1]}), 404)


def test_metrics_are_summed(clients):
    ok(clients[0].post("/v1/fits", json=level_body("summed", 1)), 201)
    before = metric(clients[0], "kernelwright_predicted_rows_total")
    predict(clients[0], "summed", X=[1])
    predict(clients[1], "summed", X=[1, 2])
    assert [metric(client, "kernelwright_predicted_rows_total") for client in clients] == [before + 3] * 2


def test_a_short_soak(pair):
    with pair.client() as client:
        soak = Soak(pair, client)
        soak.check(soak.run(seconds=12, pause=0.04))
    assert soak.done.keys() >= {"publish", "predict", "infer", "cancel", "kill_a_worker", "dawdle", "vanish"}
    assert soak.done.keys() >= {"interval", "abandon"}


def test_the_gauges_of_a_dead_process_are_forgotten(pair):
    with pair.client() as client:
        ok(client.post("/v1/fits", json=level_body("held", 1)), 201)
        predict(client, "held", X=[1])

    def held():
        with suppress(httpx2.TransportError), pair.client() as client:
            return metric(client, "kernelwright_model_cache_bytes")

    assert held() > 0
    for process in psutil.Process(pair.process.pid).children():
        if any(connection.status == psutil.CONN_LISTEN for connection in process.net_connections()):
            process.kill()
    eventually(lambda: held() == 0)


def test_no_process_outlives_the_supervisor(pair):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    family = psutil.Process(pair.process.pid).children(recursive=True)
    pair.process.kill()
    eventually(lambda: all(map(gone, family)))
