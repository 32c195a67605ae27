"""A mixed load on a server of its own: `python -m tests.service.api.soak [SECONDS] [PAUSE]`, ten minutes by default.

Each version predicts a level of its own, so every answer can be checked against the fit that was acknowledged.
"""

import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.service.api.helpers import (
    eventually,
    half_sent,
    level_body,
    metric,
    ok,
    parquet,
    slow_body,
    status_of,
    wavy_body,
)
from tests.service.running import Server

SETTINGS = {"workers": 2, "fit_workers": 2, "model_cache": "48MiB", "log_level": "warning"}
KEPT = 6
SWELLING = [f"swelling-{index}" for index in range(12)]
"""Each file is small, but their intervals together need several times the cache."""


class Soak:
    def __init__(self, server, client):
        self.server, self.client = server, client
        self.levels, self.deleted, self.answers, self.done = {}, set(), set(), Counter()
        self.counter, self.random, self.slow = itertools.count(1), random.Random(0), slow_body("never")
        self.killed_at = 0.0
        self.intervals, self.large = {}, parquet(200_000, 4)
        ok(
            client.post("/v1/fits", json=wavy_body("heavy", 20_000, 4, {"kind": "local_polynomial", "bandwidth": 1})),
            201,
        )
        for position, name in enumerate(SWELLING):
            estimator = {"kind": "kernel_ridge", "kernel": "matern12", "bandwidth": 1 + position / 10, "ridge": 0.1}
            ok(client.post("/v1/fits", json=wavy_body(name, 1_000, 4, estimator)), 201)
        while not self.levels:
            self.publish()

    def publish(self):
        """Fit, promote the new version, and delete the oldest."""
        level, started = next(self.counter), time.monotonic()
        reply = self.client.post("/v1/fits", json=level_body("soak", level))
        if reply.status_code == 500 and reply.json()["code"] == "worker_died" and self.killed_at > started - 1:
            self.done["fits lost with their worker"] += 1
            return
        version = ok(reply, 201)["result"]["version"]
        assert version not in self.levels
        self.levels[version] = level
        ok(self.client.put("/v1/models/soak/aliases/live", json={"version": version}))
        if len(alive := sorted(self.levels.keys() - self.deleted)) > KEPT:
            ok(self.client.delete(f"/v1/models/soak@{alive[0]}"), 204)
            self.deleted.add(alive[0])

    def predict(self):
        ref, rows, newest = (
            self.random.choice(["soak", "soak@live"]),
            self.random.choice([1, 1, 5_000]),
            len(self.levels),
        )
        found = ok(self.client.post(f"/v1/models/{ref}/predict", json={"X": [0.5] * rows}))
        assert found["version"] >= newest - (ref != "soak")
        assert len(found["predictions"]) == rows
        self.answers |= {(found["version"], round(value, 6)) for value in set(found["predictions"])}

    def infer(self):
        tensor = {"name": "X", "shape": [1, 1], "datatype": "FP64", "data": [1]}
        found = ok(self.client.post("/v2/models/soak/versions/live/infer", json={"inputs": [tensor]}))
        self.answers.add((int(found["model_version"]), round(found["outputs"][0]["data"][0], 6)))

    def interval(self):
        """The same whether the model was dropped meanwhile or not."""
        name = self.random.choice(SWELLING)
        found = ok(self.client.post(f"/v1/models/{name}/predict", json={"X": [[0, 0, 0, 0]], "interval": {}}))
        assert abs(self.intervals.setdefault(name, found["upper"][0]) - found["upper"][0]) < 1e-9

    def abandon(self):
        """Each would take many seconds."""
        path = "/v1/models/heavy/predict" + self.random.choice(["", "?slopes=true", "?level=0.9"])
        with half_sent(self.server, path, len(self.large), self.large):
            time.sleep(self.random.uniform(0, 0.5))

    def cancel(self):
        where = self.client.post("/v1/fits?wait=0", json=self.slow).headers["location"]
        if self.client.post(f"{where}/cancel").status_code != 200:
            assert ok(self.client.get(where))["error"]["code"] == "worker_died"

    def kill_a_worker(self):
        with suppress(psutil.NoSuchProcess, IndexError):
            workers = [process for process in self.family() if "kernelwright.service.jobs.worker" in process.cmdline()]
            self.killed_at = time.monotonic()
            self.random.choice(workers).kill()

    def dawdle(self):
        with half_sent(self.server, "/v1/models/soak/predict", 10) as connection:
            for byte in b'{"X": [1]}':
                connection.sendall(bytes([byte]))
                time.sleep(0.02)
            assert status_of(connection) == 200

    def vanish(self):
        path, sent = self.random.choice(["/v1/fits", "/v1/datasets"]), self.random.choice([0, 10, 2_000_000])
        with half_sent(self.server, path, 3_000_000, b" " * sent):
            pass

    def family(self):
        return psutil.Process(self.server.process.pid).children(recursive=True)

    def usage(self):
        """The megabytes and open files of the processes that serve."""
        serving = psutil.Process(self.server.process.pid).children()
        return sum(each.memory_info().rss for each in serving) / 1e6, sum(each.num_fds() for each in serving)

    def run(self, seconds, pause):
        """Gives the usage at each tenth of the time."""
        stop = threading.Event()

        def repeat(action, wait):
            try:
                while not stop.wait(wait):
                    action()
                    self.done[action.__name__] += 1
            finally:
                stop.set()

        rare = min(seconds / 2.5, 30)
        waits = [(self.predict, pause), (self.predict, pause), (self.infer, pause), (self.publish, 3 * pause)]
        waits += [(self.dawdle, pause), (self.vanish, 5 * pause), (self.cancel, 0.8 * rare), (self.kill_a_worker, rare)]
        waits += [(self.interval, 5 * pause), (self.abandon, 30 * pause)]
        with ThreadPoolExecutor(len(waits)) as threads:
            loops = [threads.submit(repeat, *entry) for entry in waits]
            try:
                usage = [self.usage() for _ in range(10) if not stop.wait(seconds / 10)]
            finally:
                stop.set()
        for loop in loops:
            loop.result()
        return usage

    def check(self, usage):
        assert self.answers <= self.levels.items()
        listed = {item["version"] for item in ok(self.client.get("/v1/models/soak/versions"))["items"]}
        assert listed == self.levels.keys() - self.deleted
        for version in listed:
            found = ok(self.client.post(f"/v1/models/soak@{version}/predict", json={"X": [1]}))
            assert round(found["predictions"][0], 6) == self.levels[version]
        assert self.client.get("/v1/models/never").status_code == 404
        eventually(lambda: not metric(self.client, "kernelwright_pool_requests"), seconds=10)
        assert not metric(self.client, "kernelwright_model_rows_total", model="heavy")
        assert "traceback" not in self.server.log, self.server.log
        (early_memory, early_files), (late_memory, late_files) = (
            [min(series) for series in zip(*part, strict=True)] for part in (usage[2:5], usage[-3:])
        )
        assert late_memory < early_memory + 40
        assert late_files < early_files + 25


def main(seconds=600, pause=0.05):
    with tempfile.TemporaryDirectory() as folder, Server(folder, **SETTINGS) as server, server.client() as client:
        soak = Soak(server, client)
        usage = soak.run(seconds, pause)
        print(dict(soak.done), *(f"{memory:.0f} MB, {files} files" for memory, files in usage), sep="\n")
        soak.check(usage)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
