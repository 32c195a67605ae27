"""Fits on a real Dask cluster."""

import os
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from pydantic import TypeAdapter

from kernelwright.core import runtime
from kernelwright.core.errors import InputError
from kernelwright.core.fitting import fit
from kernelwright.core.runtime import Runtime, spread, using
from kernelwright.core.spec import FitSpec, KernelRidge
from kernelwright.core.streaming import passes
from kernelwright.core.streaming.fit import fit_source
from kernelwright.service.jobs import cluster
from kernelwright.service.store.blobs import Blobs
from kernelwright.service.store.folder import Folder
from kernelwright.service.store.table_files import put_table
from kernelwright.service.store.table_source import TableSource
from tests.service.cluster.programs import Dask, eventually
from tests.service.jobs.driving import record, running, slow
from tests.service.running import Server


@pytest.fixture(scope="module")
def dask():
    with Dask(workers=2) as started:
        yield started


@pytest.fixture
def spreading(dask):
    """The shares of progress that were heard."""
    heard = []
    with closing(cluster.Dask(dask.address)) as on_dask, using(Runtime(cluster=on_dask, progress=heard.append)):
        yield heard


def tasks_done(dask):
    with dask.client() as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize(
    ("rows", "estimator"),
    [
        (300, {"kind": "kernel_ridge", "gamma": {"min": 0.02, "max": 1, "count": 8}, "ridge": {"grid": [0.01, 1]}}),
        (30_000, {"kind": "kernel_ridge", "gamma": 0.1, "ridge": 0.1, "max_rank": 400}),
        (2_000, {"kind": "nadaraya_watson", "bandwidth": {"grid": [0.5, 0.7, 1, 2]}}),
    ],
    ids=["search", "nystrom", "smoother"],
)
def test_a_fit_gives_the_same_answer_as_without(dask, spreading, rows, estimator):
    x = np.random.default_rng(0).normal(size=(8, rows))
    table = {f"x{index}": column for index, column in enumerate(x)} | {"y": np.sin(x[0]) + x[1] * x[2]}
    test = {name: column[:50] + 0.1 for name, column in table.items()}
    spec, before = TypeAdapter(FitSpec).validate_python({"target": "y", "estimator": estimator}), tasks_done(dask)
    with using(replace(runtime.current(), cluster_seconds=0)):
        there = fit(table, spec, test=test).report
    assert tasks_done(dask) > before + 1
    with using(Runtime()):
        here = fit(table, spec, test=test).report
    assert there.estimator == here.estimator
    assert there.test.mse == pytest.approx(here.test.mse, rel=1e-9)


def test_shared_data_is_sent_once_and_results_come_in_order(spreading):
    sent = []

    class Counted:
        def __reduce__(self):
            sent.append(self)
            return int, (10,)

    shared, pickled = Counted(), set()
    for _ in range(3):
        assert spread(lambda ten, item: ten * item, shared, range(4), seconds=9) == [0, 10, 20, 30]
        pickled.add(len(sent))
    assert len(pickled) == 1  # Only the first pass pickles it: to size it, and to send it.
    assert len(spreading) >= 3 * 4  # Each result is a chance to stop the fit.


def test_shared_data_stays_on_every_worker_between_passes_at_its_true_size(dask, spreading):
    def copies(dask_scheduler):
        return [len(task.who_has or ()) for task in dask_scheduler.tasks.values() if task.nbytes > 800_000]

    assert spread(lambda shared, item: shared[item], np.arange(100_000), range(4), seconds=9) == [0, 1, 2, 3]
    with dask.client() as client:
        client.amm.run_once()
        time.sleep(0.3)  # Workers drop a copy when they are told to, and then tell the scheduler.
        assert client.run_on_scheduler(copies) == [2]


def test_workers_read_their_own_rows_and_losing_one_changes_nothing(dask, spreading, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "CHUNK_ROWS", 5_000)
    blobs, x = Blobs(Folder(tmp_path)), np.random.default_rng(0).random((3, 3, 20_000))
    parts = [put_table(blobs, str(at), {"a": a, "b": b, "y": a * b + noise}) for at, (a, b, noise) in enumerate(x)]
    source = TableSource.open(blobs, parts, "it")
    spec = FitSpec(target="y", estimator=KernelRidge(bandwidth=0.5, ridge=1, max_rank=20))
    with using(Runtime(method="chunks")):
        here = fit_source(source, spec)

    def kill(share):
        if share > 0.17 and dask.workers[0].poll() is None:
            dask.workers[0].kill()
            dask.workers[0].wait()

    monkeypatch.setattr(Folder, "read_ranges", None)  # In this process only.
    with using(replace(runtime.current(), method="chunks", progress=kill)):
        there = fit_source(source, spec)
    assert dask.workers[0].poll() is not None
    dask.fill(2)
    assert "of the cluster" in there.report.notices[0].detail
    np.testing.assert_allclose(*(each.model.predict_matrix(x[0, :2].T).predictions for each in (here, there)), 1e-9)


def test_a_task_s_refusal_reaches_the_caller(spreading):
    def refuse(_, item):
        raise InputError("No.")

    with pytest.raises(InputError, match="No"):
        spread(refuse, None, range(2), seconds=9)


def test_workers_that_lack_the_code_cost_only_time(spreading):
    class Unknown:
        def __reduce__(self):
            return __import__, ("not_installed_there",)

    assert spread(lambda _, item: item, Unknown(), range(3), seconds=9) == [0, 1, 2]


def test_workers_of_another_release_are_not_used(spreading, monkeypatch):
    monkeypatch.setattr(cluster, "_release", lambda: "0.0.0")
    assert spread(lambda *_: os.getpid(), None, range(2), seconds=9) == [os.getpid()] * 2


def test_a_cancel_clears_the_cluster(dask, tmp_path):
    settings = {"dask_scheduler": dask.address, "fit_workers": 1, "fit_time_budget": 600}
    with Server(tmp_path, **settings) as server, server.client() as client, dask.client() as watcher:

        def tasks():
            return watcher.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

        fit_id = running(client, slow(rows=3_000))  # Its candidates are quick enough to be sent all at once.
        eventually(lambda: tasks() > 10)
        first = record(client, fit_id)["progress"]
        eventually(lambda: record(client, fit_id)["progress"] > first)
        client.post(f"/v1/fits/{fit_id}/cancel")
        eventually(lambda: tasks() == 0, seconds=20)


def test_lost_workers_cost_only_time(dask, spreading):
    def where(offset, item):
        time.sleep(0.05)
        return item + offset, os.getpid()

    pids, results = [worker.pid for worker in dask.workers], []
    for result in runtime.current().cluster(where, 100, range(60)):
        results.append(result)
        if len(results) in (5, 30):
            dask.workers[len(results) > 5].kill()
    assert [value for value, _ in results] == list(range(100, 160))
    assert (results[0][1] in pids, results[25][1], results[-1][1]) == (True, pids[1], os.getpid())


def test_a_fit_goes_on_without_its_scheduler(dask, spreading, monkeypatch):
    monkeypatch.setattr(cluster, "_PATIENCE", 1)
    dask.fill(1)
    assert spread(lambda *_: os.getpid(), None, range(2), seconds=9) != [os.getpid()] * 2
    dask.stop()
    eventually(lambda: runtime.current().cluster._client.status == "closed")
    assert spread(lambda a, b: a + b, 1, range(3), seconds=9) == [1, 2, 3]
