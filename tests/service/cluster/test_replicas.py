"""Replicas on real PostgreSQL and S3, on a bad day."""

import itertools
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx2

from tests.service.cluster.programs import Postgres, Seaweed, eventually, started
from tests.service.jobs.driving import fit, frozen, gone, level, levels, predict, quick, record, running, workers
from tests.service.running import Server


class Load:
    """Fits, alias moves and predictions on each replica. A replica may be away or say 503, but nothing else."""

    def __init__(self):
        self.acknowledged, self.seen, self.stop, self._values = {}, set(), threading.Event(), itertools.count(1)

    def run(self, server):
        with server.client() as client:
            while not self.stop.wait(0.1):
                with suppress(httpx2.TransportError):
                    self._step(client, next(self._values))

    def _step(self, client, value):
        made = client.post("/v1/fits?wait=5", json=quick("load", value, rows=[3, 11_000][value % 5 == 0]))
        assert made.status_code in (201, 202, 503), made.text
        if made.status_code == 201:
            version = made.json()["result"]["version"]
            assert self.acknowledged.setdefault(version, value) == value
            assert client.put("/v1/models/load/aliases/live", json={"version": version}).status_code in (200, 503)
        answer = predict(client, "load@live")
        assert answer.status_code in (200, 503) or not self.seen, answer.text
        if answer.is_success:
            self.seen.add((answer.json()["version"], round(answer.json()["predictions"][0])))

    def moves_on(self):
        before = len(self.acknowledged)
        eventually(lambda: len(self.acknowledged) > before + 2)


@contextmanager
def away(program):
    program.stop()
    try:
        yield
    finally:
        program.start()


def test_two_replicas_lose_nothing_to_a_kill_and_two_outages(shared, tmp_path, pytestconfig):
    first, second = (Server(tmp_path / name, fit_workers=1, fit_lease=2, fit_attempts=9, **shared) for name in "ab")
    load = Load()
    with ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor())
        stack.callback(first.stop), stack.callback(second.stop), stack.callback(load.stop.set)
        list(pool.map(Server.start, [first, second]))
        client = stack.enter_context(second.client())
        fit(client, quick("steady", 42))
        assert level(client, "steady") == 42
        loads = [pool.submit(load.run, server) for server in (first, second)]
        load.moves_on()

        def held_for_a_second():
            listed = client.get("/v1/fits?state=running").json()["items"]
            return next((each["id"] for each in listed if record(client, each["id"], 1)["state"] == "running"), None)

        with frozen(workers(first.process)):
            held = eventually(held_for_a_second)
            first.kill()
        assert record(client, held, wait=60)["state"] == "succeeded"
        first.start()
        load.moves_on()

        for kind in Postgres, Seaweed:
            with away(started(kind, pytestconfig)):
                began = time.monotonic()
                assert client.post("/v1/datasets", json={"data": {"x": [1, 2]}}).status_code == 503
                assert client.post("/v1/fits", json=quick("refused", 0)).status_code == 503
                assert time.monotonic() - began < 20
                assert level(client, "steady") == 42
            load.moves_on()

        load.stop.set()
        for each in loads:
            each.result()
        eventually(lambda: not any(client.get(f"/v1/fits?state={s}").json()["items"] for s in ("queued", "running")))
        with first.client() as other:
            found = levels(other, "load")
        assert client.get("/v1/fits?state=failed").json()["items"] == []
        assert predict(client, "refused").status_code == 404
    assert load.seen
    assert load.acknowledged.items() | load.seen <= found.items()
    assert sorted(found) == list(range(1, len(found) + 1))
    assert len(set(found.values())) == len(found)


def test_a_worker_runs_the_fits_of_a_replica_that_only_serves(shared, tmp_path):
    env = os.environ | {f"KERNELWRIGHT_{name.upper()}": url for name, url in shared.items()}
    command = [sys.executable, "-m", "kernelwright.service", "worker", f"--data-dir={tmp_path}/worker"]
    with subprocess.Popen(command, env=env | {"KERNELWRIGHT_FIT_WORKERS": "1"}) as worker:
        try:
            with Server(tmp_path / "api", fit_workers=0, **shared) as server, server.client() as client:
                assert fit(client, quick("m", 5))["version"] == 1
                assert level(client, "m") == 5
                with frozen(workers(worker)) as [process]:
                    client.post(f"/v1/fits/{running(client, quick('m', 6))}/cancel").raise_for_status()
                    eventually(lambda: gone(process), seconds=10)
        finally:
            worker.terminate()
    assert worker.returncode == 0
