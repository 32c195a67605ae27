import asyncio
import time
from contextlib import closing

import pytest

from kernelwright.core.errors import BudgetError
from kernelwright.core.runtime import checkpoint, current
from kernelwright.service.machine import memory
from kernelwright.service.pool import Pool
from kernelwright.service.settings import GIB, MIB, Settings


def run(work, **settings):
    with closing(Pool(Settings(**settings))) as pool:
        return asyncio.run(pool.run(work))


def test_processes_share_the_cores_and_the_memory():
    alone, shared = (run(current, cores=8, memory=40 * GIB, workers=workers) for workers in (1, 4))
    assert (alone.threads, shared.threads) == (8, 2)
    assert alone.memory == 4 * shared.memory


def test_work_is_stopped_at_the_time_limit():
    def slow():
        for _ in range(1_000):
            time.sleep(0.01)
            checkpoint()

    with pytest.raises(BudgetError, match="PREDICT_TIME_LIMIT"):
        run(slow, predict_time_limit=0.05)


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/pod/app", {"pod/memory.max": 64 * MIB, "pod/app/memory.max": "max"}),
        ("4:cpu:/pod\n3:memory:/pod", {"memory/memory.limit_in_bytes": 64 * MIB}),
    ],
)
def test_memory_is_the_cgroups(tmp_path, membership, limits):
    files = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert memory(tmp_path) == 64 * MIB
