"""Readers run in a process of their own, where a file that expands or a crash costs one request."""

import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kernelwright.core.errors import BudgetError
from kernelwright.core.runtime import Runtime, using
from kernelwright.service.capped import ProcessDied, call_capped
from kernelwright.service.settings import MIB
from tests.service.api.helpers import ok, refusal
from tests.service.files.helpers import parquet, workbook
from tests.service.running import Server


def zeros(open_writer):
    """A gigabyte of numbers in one batch."""
    table = pa.table(dict.fromkeys(map(str, range(128)), np.zeros(1_000_000)))
    with open_writer(file := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return file.getvalue()


def repeated_bytes():
    """Its metadata counts the value once."""
    values = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int8), ["x" * 100_000])
    pq.write_table(pa.table({"a": values}), file := io.BytesIO(), store_schema=False)
    return file.getvalue()


EXPANDING = [
    lambda: workbook({"Data": [["a"], [1]]}, lambda book: book.worksheets()[0].write("BZ1000000", 1)),
    lambda: workbook({"Data": [["a"], *[["x" * 30_000]] * 40_000]}),
    lambda: zeros(pa.ipc.new_file),
    lambda: zeros(pa.ipc.new_stream),
    repeated_bytes,
]


def test_files_that_expand_are_refused_within_the_cap(tmp_path):
    small = parquet(pl.DataFrame({"a": [1]}))
    with (
        Server(tmp_path, max_body="8MiB", max_cells=10**9, fit_workers=0, cores=2) as server,
        server.client() as client,
    ):
        for make in EXPANDING:
            assert "would expand" in refusal(client.post("/v1/datasets", content=make()))
        assert ok(client.post("/v1/datasets", content=small), 201)["rows"] == 1
        for process in [parent := psutil.Process(server.process.pid), *parent.children()]:
            assert int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) < 600 * 1024


def test_memory_is_capped():
    assert call_capped("builtins:len", MIB, b"abc") == 3
    with pytest.raises(MemoryError):
        call_capped("operator:mul", MIB, b"a", 2**31)


def test_a_crash_costs_one_call():
    with pytest.raises(ProcessDied, match="Illegal instruction"):
        call_capped("builtins:exec", MIB, b"import signal; signal.raise_signal(signal.SIGILL)")
    assert call_capped("builtins:len", MIB, b"abc") == 3


def test_a_call_is_stopped_when_its_request_is():
    stuck = call_capped("builtins:eval", MIB, b"__import__('os').getpid()")
    looks = iter(range(3))

    def watch(_):
        if next(looks, None) is None:
            raise BudgetError("Time is up.")

    with using(Runtime(progress=watch)), pytest.raises(BudgetError):
        call_capped("builtins:exec", MIB, b"while True: pass")
    assert not psutil.pid_exists(stuck)
