"""How long a model takes to say what it learned."""

import numpy as np

from benchmarks.harness import Result, columns, timed


def effects(service):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2_000, 8))
    y = np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + x[:, 3:].sum(axis=1) / 3 + 0.3 * generator.normal(size=len(x))
    for name, estimator in ("the default", None), ("kernel ridge", {"kind": "kernel_ridge", "bandwidth": 3}):
        service.fit(columns(x, y), estimator=estimator)()
        seconds, reply = timed(lambda: service.http.get("/v1/models/bench/effects").json())
        off = max(abs(item["estimate"] - 1 / 3) for item in reply["items"][3:])
        yield Result(f"Effects of {name}, 2,000 x 8", "", seconds, answer=f"slopes within {off:.2f}", agrees=off < 0.05)


CASES = [effects]
