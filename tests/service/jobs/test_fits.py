"""Running fits: progress, cancelling, limits and dying workers."""

import io
import os

import numpy as np
import polars as pl
import psutil
import pytest

from kernelwright.service.jobs.presence import Presence
from kernelwright.service.settings import MIB, Settings
from tests.service.cluster.programs import eventually
from tests.service.jobs.driving import fit, frozen, gone, level, predict, quick, record, running, slow, start, workers
from tests.service.running import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("fits"), fit_workers=2, fit_time_budget=600) as started:
        yield started


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


def test_a_dead_worker_fails_its_own_fit_only(server, client):
    with frozen(workers(server.process)) as (victim, _):
        ids = [running(client, quick("shared-fate", index)) for index in range(2)]
        victim.kill()
    ends = sorted((record(client, fit_id, wait=60) for fit_id in ids), key=lambda end: end["state"])
    assert [end["state"] for end in ends] == ["failed", "succeeded"]
    assert ends[0]["error"]["code"] == "worker_died"
    assert level(client, "shared-fate") == ids.index(ends[1]["id"])
    eventually(lambda: len(workers(server.process)) == 2)


def test_a_long_fit_reports_progress_holds_up_nothing_and_stops_when_cancelled(server, client):
    fit_id = running(client, slow("never"))
    first = eventually(lambda: record(client, fit_id)["progress"])
    assert first < eventually(lambda: (now := record(client, fit_id)["progress"]) > first and now) < 1
    fit(client, quick("meanwhile", 7))
    assert level(client, "meanwhile") == 7

    before = workers(server.process)
    assert client.post(f"/v1/fits/{fit_id}/cancel").json()["state"] == "cancelled"
    eventually(lambda: any(map(gone, before)), seconds=10)
    assert predict(client, "never").status_code == 404
    assert sum(map(gone, before)) == 1


def test_a_damaged_file_is_named_and_other_models_serve(server, client):
    before = set(server.data_dir.glob("models/*"))
    fit(client, quick("damaged", 1))
    [file] = set(server.data_dir.glob("models/*")) - before
    file.write_bytes(file.read_bytes()[:-1])
    fit(client, quick("sound", 2))
    assert file.name in predict(client, "damaged").json()["detail"]
    assert client.put("/v1/models/damaged/aliases/live", json={"version": 1}).is_error
    assert level(client, "sound") == 2


def test_limits_stop_a_fit_with_the_reason(tmp_path):
    with Server(tmp_path, fit_workers=1, fit_time_limit=1) as server, server.client() as client:
        with frozen(workers(server.process)):
            error = record(client, start(client, quick("m", 1)), wait=60)["error"]
        assert error["code"] == "time_limit"
        assert "KERNELWRIGHT_FIT_TIME_LIMIT" in error["detail"]

    with Server(tmp_path, fit_workers=1, fit_memory="200MiB") as server, server.client() as client:
        # The planner would refuse a fit that it knows to be too large, but the table is loaded before it is asked.
        file = io.BytesIO()
        pl.DataFrame({f"x{index}": np.arange(500_000.0) for index in range(30)}).write_ipc(file)
        dataset = client.post("/v1/datasets", content=file.getvalue()).json()["id"]
        error = record(client, start(client, {"data": dataset, "target": "x0"}), wait=60)["error"]
        assert error["code"] == "memory_limit"
        assert "KERNELWRIGHT_FIT_MEMORY" in error["detail"]
        assert fit(client, quick("m", 1))["version"] == 1


def test_every_thread_of_a_worker_gives_way_and_its_memory_is_capped(server, client):
    fit(client, quick("threads", 1))
    serving = psutil.Process(server.process.pid)
    for worker in workers(server.process):
        eventually(lambda worker=worker: worker.rlimit(psutil.RLIMIT_DATA)[0] != psutil.RLIM_INFINITY)
        assert {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in worker.threads()} == {
            min(serving.nice() + 10, 19)
        }
        room = worker.rlimit(psutil.RLIMIT_DATA)[0] - worker.memory_info().data
        assert room == pytest.approx(Settings(fit_workers=2).fit_memory, abs=(1 + Settings().cores) * 100 * MIB)


def test_presence_tells_the_living_from_the_dead(tmp_path):
    watcher, living, dead = (Presence(tmp_path) for _ in range(3))
    dead.close()
    for expected in [dead.owner], []:
        with watcher.departed() as owners:
            assert (owners, watcher.neighbours) == (expected, {living.owner})
    watcher.close(), living.close()
