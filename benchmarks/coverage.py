"""How often 95% intervals hold the true curve and new observations, over seeded simulations with tuned settings."""

import numpy as np

from benchmarks.harness import Result, timed
from tests.core.simulations import ESTIMATORS, SIMULATIONS, coverage

RUNS = 40


def intervals(_):
    for kind, estimator in ({"average": None} | ESTIMATORS).items():
        seconds, found = timed(lambda e=estimator: {name: coverage(name, e, RUNS) for name in SIMULATIONS}, most=1)
        for position, interval in enumerate(["confidence", "prediction"]):
            shares = {name: pair[position] for name, pair in found.items()}
            mean, worst = np.mean(list(shares.values())), min(shares, key=shares.get)
            answer = f"{mean:.1%} on average; {shares[worst]:.1%} ({worst}) to {max(shares.values()):.1%}"
            work = f"Coverage of 95% {interval} intervals, `{kind}`"
            yield Result(work, "", seconds / len(found) / RUNS, answer=answer, agrees=shares[worst] >= 0.92)


CASES = [intervals]
