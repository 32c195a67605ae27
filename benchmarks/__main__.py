"""Time the service beside its peers, and compare their answers: `python -m benchmarks [GROUP[:CASE]...]`.

A group is a module here. Its `CASES` are functions that take the running service and yield results.
"""

import sys
import tempfile
import warnings
from importlib import import_module

from benchmarks.harness import Result, Service, results
from tests.service.running import Server

GROUPS = [
    "default",
    "smoothers",
    "ridge",
    "targets",
    "effects",
    "scale",
    "estimators",
    "coverage",
    "files",
    "serving",
    "streaming",
    "cluster",
    "sweep",
]


def main(requests):
    warnings.simplefilter("ignore")  # The peers have much to say.
    missed = 0
    for request in requests or GROUPS:
        group, _, only = request.partition(":")
        print(f"\n## {group}\n\n{Result.HEADER}", flush=True)
        with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
            service = Service(server)
            for case in import_module(f"benchmarks.{group}").CASES:
                for result in results(case, service) if only in case.__name__ else ():
                    print(result, flush=True)
                    missed += not result.met
    print(f"\n{missed} missed")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
