"""Tables larger than memory: the default fit on up to 20 million rows, and five million predictions, under 2 GiB."""

import re
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import Result, Service, columns, timed
from tests.service.running import Server

MEMORY, NOISE, PARTS = 2 * 2**30, 0.3, 10


def curve(x):
    """Two interactions, of four and of three features, that 450 centres cannot hold."""
    a, b, c, d, e, f, g, h = x.T
    return 2 * d * np.sin(6 * (a + b - c)) + np.cos(5 * e * f + 3 * g) + h**2


def stored_parts(service, rows, count=PARTS):
    """The ids of `count` datasets of so many rows each."""
    ids = []
    for seed in range(1, count + 1):
        x = (generator := np.random.default_rng(seed)).random((rows, 8))
        ids.append(service.store(columns(x, curve(x) + NOISE * generator.normal(size=rows))))
    return ids


def error(service):
    """The RMSE of the model `bench` from the true curve."""
    x = np.random.default_rng(0).random((20_000, 8))
    return float(np.sqrt(np.mean((service.predict(columns(x))()["predictions"] - curve(x)) ** 2)))


def usage(service):
    """Of all the server's processes, since they started: the sum of their peak resident bytes, and of their seconds."""
    peaks = (
        re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text())[1] for each in service.processes()
    )
    return 1024 * sum(map(int, peaks)), sum(sum(each.cpu_times()[:2]) for each in service.processes())


def _fitted(server, data):
    """On a fresh server, so that nothing is left of earlier work: the seconds, bytes, error, and a description."""
    with server:
        service = Service(server)
        before = usage(service)[1]
        seconds, result = timed(service.fit(data), most=1)
        (peak, after), rmse, file = usage(service), error(service), max(server.data_dir.glob("models/*"))
    return (
        seconds,
        peak,
        rmse,
        f"{after - before:.0f} s of CPU; {peak / 2**20:,.0f} MiB; {rmse:.4f} from the curve; "
        f"{result['solver']['rank']:,} centres, {file.stat().st_size / 1e6:.1f} MB",
    )


def fits(_):
    with tempfile.TemporaryDirectory() as folder:
        with (server := Server(folder, memory=MEMORY)):
            parts, [half] = stored_parts(Service(server), 2_000_000), stored_parts(Service(server), 1_000_000, 1)
        small, medium, large = (_fitted(server, data) for data in (half, parts[0], parts))
    yield Result("The default, 1,000,000 x 8", "", small[0], answer=small[3])
    yield Result("The default, 2,000,000 x 8", "", medium[0], answer=medium[3])
    met = large[0] < min(300, 12 * medium[0]) and large[1] < min(MEMORY, 1.5 * medium[1]) and large[2] < small[2]
    yield Result("The default, 20,000,000 x 8 in ten datasets", "", large[0], answer=large[3], agrees=met)


def predictions(_):
    """The model is kernel ridge on 200 centres: an interval's time grows with their square."""
    estimator = {"kind": "kernel_ridge", "bandwidth": 0.5, "ridge": 1, "max_rank": 200}
    with tempfile.TemporaryDirectory() as folder, Server(folder, memory=MEMORY) as server:
        service = Service(server)
        parts = stored_parts(service, 1_000_000, 5)
        service.fit(stored_parts(service, 20_000, 1), estimator=estimator)()
        one_row = service.predict(columns(np.full((1, 8), 0.5)))

        def latencies(going):
            times = []
            while going(len(times)):
                start = time.perf_counter()
                one_row()
                times.append(time.perf_counter() - start)
                time.sleep(0.01)
            return times

        def record(wait=0):
            return service.http.get(f"/v1/predictions/{job['id']}?wait={wait}").json()

        idle = statistics.median(latencies(lambda count: count < 200))
        body = {"model": "bench", "data": parts, "interval": {"kind": "prediction"}, "keep": ["y"]}
        job = service.call("/v1/predictions?wait=0", **body)()
        busy = statistics.median(latencies(lambda count: count < 200 or record()["progress"] < 0.1))
        server.kill()
        server.start()
        seconds, ended = timed(lambda: record(600), most=1)
        rows, (peak, used) = ended["result"]["rows"], usage(service)
    answer = f"{rows:,} rows at attempt {ended['attempts']}; {used:.0f} s of CPU; {peak / 2**20:,.0f} MiB"
    work = "5,000,000 predictions with intervals, after the server is killed"
    yield Result(work, "", seconds, answer=answer, agrees=peak < MEMORY and ended["attempts"] == 2)
    yield Result("One row meanwhile, the median", "An idle server", busy, idle, 0.7)


CASES = [fits, predictions]
