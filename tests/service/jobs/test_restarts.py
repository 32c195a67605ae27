"""Whatever was acknowledged outlives the server."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2

from tests.service.cluster.programs import eventually
from tests.service.jobs.driving import fit, frozen, gone, level, levels, quick, record, running, slow, start, workers
from tests.service.running import Server


def test_sigkill_at_any_moment_loses_nothing(tmp_path):
    acknowledged, accepted, counter = {}, {}, itertools.count(1)

    def load(server, rows, waits):
        with server.client() as client, suppress(httpx2.TransportError):
            for value in counter:
                if waits:
                    acknowledged[fit(client, quick("m", value, rows))["version"]] = value
                else:
                    accepted[start(client, quick("m", value, rows))] = value
                    time.sleep(0.02)

    server, moments = Server(tmp_path, fit_workers=2, fit_attempts=9), random.Random(0)
    for _ in range(4):
        with server, ThreadPoolExecutor() as pool:
            before = len(acknowledged)
            loads = [pool.submit(load, server, *kind) for kind in [(3, True), (15_000, True), (3, False)]]
            try:
                eventually(lambda: len(acknowledged) > before + 1)  # noqa: B023
                time.sleep(moments.uniform(0, 0.3))
            finally:
                server.kill()
            for each in loads:
                each.result()

    with server, server.client() as client:
        acknowledged |= {record(client, id_, wait=60)["result"]["version"]: value for id_, value in accepted.items()}
        found = levels(client, "m")
    assert acknowledged.items() <= found.items()
    assert sorted(found) == list(range(1, len(found) + 1))
    assert len(set(found.values())) == len(found)


def test_a_stopped_server_s_fits_run_again_and_a_killed_one_leaves_no_worker(tmp_path):
    server = Server(tmp_path, fit_workers=1, fit_attempts=1, fit_time_budget=600)
    with server, server.client() as client, frozen(workers(server.process)):
        ids = [running(client, quick("m", 1)), start(client, quick("m", 2))]
        server.stop()
    with server, server.client() as client:
        assert [record(client, fit_id, wait=60)["result"]["version"] for fit_id in ids] == [1, 2]
        assert level(client, "m") == 2
        busy, [worker] = running(client, slow()), workers(server.process)
        server.process.kill()
        eventually(lambda: gone(worker), seconds=10)
    with server, server.client() as client:
        assert record(client, busy, wait=20)["error"]["code"] == "interrupted"  # Well within its lease.


def test_two_servers_share_one_data_folder(tmp_path):
    servers = Server(tmp_path, fit_workers=1, fit_retention=1), Server(tmp_path, fit_workers=0)
    with servers[0] as fitting, servers[1] as serving, fitting.client() as one, serving.client() as other:
        with ThreadPoolExecutor(4) as pool:
            made = list(pool.map(lambda value: fit([one, other][value % 2], quick("m", value))["version"], range(8)))
        assert sorted(made) == list(range(1, 9))
        eventually(lambda: other.get("/v1/fits").json()["items"] == [])
        assert levels(one, "m") == levels(other, "m") == dict(zip(made, range(8), strict=True))
