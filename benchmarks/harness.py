"""What every benchmark shares: a client for the running service, a stopwatch, and a row of the results."""

import io
import json
import re
import statistics
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
import psutil

from tests.service.running import free_port

QUICK = 0.05
"""Work that takes the peer less than these seconds is compared through the core, not over HTTP."""


@dataclass(frozen=True)
class Result:
    work: str
    peer: str
    seconds: float
    peer_seconds: float | None = None
    target: float | None = None
    """The ratio that is aimed at."""
    answer: str = ""
    agrees: bool = True
    limit: float | None = None
    """The seconds that are aimed at."""

    @property
    def ratio(self):
        return None if self.peer_seconds is None else self.peer_seconds / self.seconds

    @property
    def met(self):
        quick = self.limit is None or self.seconds <= self.limit
        return self.agrees and quick and (self.target is None or self.ratio >= self.target)

    HEADER = "| Work | Peer | Ours | Peer's | Ratio | Aim | Answer |\n|---|---|--:|--:|--:|--:|---|"

    def __str__(self):
        ratio = "" if self.ratio is None else f"{self.ratio:,.{1 if self.ratio < 30 else 0}f}x"
        aim = (duration(self.limit) if self.target is None else f"{self.target:g}x") + ("" if self.met else " missed")
        cells = self.work, self.peer, duration(self.seconds), duration(self.peer_seconds), ratio, aim, self.answer
        return f"| {' | '.join(cells)} |"


def results(case, service):
    """A case's results. If it fails, the last one says so, and the other cases can still run."""
    start = time.perf_counter()
    try:
        yield from case(service)
    except Exception as error:
        traceback.print_exc()
        yield Result(
            f"`{case.__name__}` failed", "", time.perf_counter() - start, answer=repr(error)[:200], agrees=False
        )
    print(f"{case.__name__} took {time.perf_counter() - start:.0f} s", file=sys.stderr)


def duration(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def timed(work, most=9, patience=1.5):
    """The median seconds of up to `most` runs, stopping once `patience` seconds are spent; and the last answer."""
    time.sleep(0.15)  # BLAS threads spin for a while after the other side's work.
    times = []
    while len(times) < most and sum(times) < patience:
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), answer


@contextmanager
def peak_megabytes(processes):
    """Gives a function for the most resident memory that any one of the processes reached meanwhile. Linux only."""
    for process in processes:
        Path(f"/proc/{process.pid}/clear_refs").write_text("5")
    peaks = []
    yield lambda: max(peaks)
    for process in processes:
        with suppress(FileNotFoundError):  # A reader that has grown is replaced.
            peaks.append(int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e3)


@contextmanager
def peer_server(*app, **options):
    """The URL of a peer's app under uvicorn. The options are `Popen`'s."""
    port, root = free_port(), Path(__file__).parents[1]
    command = [sys.executable, "-m", "uvicorn", *app, f"--app-dir={root}", f"--port={port}", "--log-level=error"]
    with subprocess.Popen(command, **options) as process:
        try:
            while process.poll() is None:
                with suppress(httpx2.TransportError):
                    httpx2.get(f"http://127.0.0.1:{port}")
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def columns(x, y=None):
    table = {f"x{position}": column for position, column in enumerate(np.asarray(x).T)}
    return table if y is None else table | {"y": y}


def gap(ours, theirs, y):
    """The largest difference, as a share of the target's standard deviation."""
    return float(np.abs(np.asarray(ours, float) - theirs).max() / np.std(y))


def _listed(values):
    return (values.astype(str) if values.dtype.kind == "M" else values).tolist()


class Service:
    """Bodies are encoded before the clock starts, as the peer's arrays are; replies are decoded while it runs."""

    def __init__(self, server):
        self.server, self.http = server, httpx2.Client(base_url=server.url, timeout=900)

    def call(self, path, **body):
        """A function that posts this body and returns the reply."""
        content = json.dumps(body, default=_listed).encode()
        return lambda: self._answer(self.http.post(path, content=content))

    def fit(self, data, **fields):
        """A function that fits and stores the model `bench`, and returns the result."""
        post = self.call("/v1/fits?wait=900", **({"model": "bench", "data": data, "target": "y"} | fields))
        return lambda: post()["result"]

    def predict(self, data, **fields):
        return self.call("/v1/models/bench/predict", data=data, **fields)

    def store(self, table):
        """The id of a stored dataset."""
        file = io.BytesIO()
        pl.DataFrame(table).write_ipc(file)
        return self._answer(self.http.post("/v1/datasets", content=file.getvalue()))["id"]

    def processes(self):
        api = psutil.Process(self.server.process.pid)
        return [api, *api.children(recursive=True)]

    @staticmethod
    def _answer(reply):
        if not reply.is_success:
            raise RuntimeError(f"{reply.status_code}: {reply.text[:500]}")
        return reply.json()
