"""Uploading files, against a plain FastAPI route that reads them with pandas and saves Parquet; and drawing plots."""

import io
import json
import os
import statistics
import subprocess
import tempfile
import uuid
from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl

from benchmarks.harness import Result, columns, duration, peak_megabytes, peer_server, timed


def pandas_app():
    import pandas as pd
    from fastapi import FastAPI, Request

    app = FastAPI()

    readers = {
        "CSV": pd.read_csv,
        "European CSV": lambda file: pd.read_csv(
            file, sep=";", decimal=",", encoding="cp1252", parse_dates=["day"], date_format="%d.%m.%Y"
        ),
        "xlsx": pd.read_excel,
        "Parquet": pd.read_parquet,
        "Arrow": pd.read_feather,
        "JSON": lambda file: pd.DataFrame(json.load(file)["data"]),
    }

    @app.post("/v1/datasets")
    async def upload(request: Request, kind: str = "CSV"):
        """It is told what the service has to find out: the format, its marks and which column holds dates."""
        frame = readers[kind](io.BytesIO(await request.body()))
        if "day" in frame:
            frame["day"] = pd.to_datetime(frame["day"])
        frame.to_parquet(f"{uuid.uuid4()}.parquet")
        return {"rows": len(frame), "preview": {"x0": frame["x0"].head().tolist()}}

    return app


def pandas_server(folder):
    return peer_server("--factory", "benchmarks.files:pandas_app", cwd=folder)


def measurements(rows, mixed):
    """Eight columns of numbers, or if `mixed` six, with one of dates and one of text."""
    random = np.random.default_rng(0)
    table = pl.DataFrame(columns(random.normal(size=(rows, 6 if mixed else 8))))
    days = pl.Series(random.integers(10_000, 20_000, rows)).cast(pl.Date)
    cities = pl.Series(random.choice(["Bern", "Genève", "Köln", "Wien"], rows))
    return table.with_columns(day=days, city=cities) if mixed else table


def write_european(table, path):
    text = table.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y", line_terminator="\r\n")
    path.write_bytes(text.encode("cp1252"))


WRITERS = {
    "CSV": pl.DataFrame.write_csv,
    "European CSV": write_european,
    "xlsx": pl.DataFrame.write_excel,
    "Parquet": pl.DataFrame.write_parquet,
    "Arrow": lambda table, path: table.write_ipc(path, compat_level=pl.CompatLevel.oldest()),
    "JSON": lambda table, path: path.write_text(json.dumps({"data": table.to_dict(as_series=False)}, default=str)),
}


def race(service, peer, path, kind, work):
    """Both sides are sent the file by curl, which times the request alone."""

    def send(url):
        command = ["curl", "-sS", "--fail-with-body", "-w", "\n%{time_total}", "-X", "POST", "-T", path, url]
        os.sync()  # Or our fsync would wait for what the other side has left unwritten.
        times = []
        while len(times) < (2 if kind == "xlsx" else 3) or (len(times) < 11 and sum(times) < 1):
            reply, _, seconds = subprocess.check_output(command).rpartition(b"\n")
            times.append(float(seconds))
        return statistics.median(times), json.loads(reply)

    with peak_megabytes(service.processes()) as peak:
        seconds, ours = send(f"{service.server.url}/v1/datasets")
    peer_seconds, theirs = send(f"{peer}/v1/datasets?kind={quote(kind)}")
    same = ours["rows"] == theirs["rows"] and np.allclose(ours["preview"]["x0"], theirs["preview"]["x0"], rtol=1e-12)
    answer = f"{'same' if same else 'different'} rows, peak {peak():.0f} MB"
    work = f"{work} ({path.stat().st_size / 1e6:.3g} MB)"
    return Result(work, "FastAPI, pandas, Parquet", seconds, peer_seconds, 2, answer, same and peak() < 1000)


def upload(service):
    with tempfile.TemporaryDirectory() as folder, pandas_server(folder) as peer:
        path = Path(folder) / "table"
        for name, mixed, decimals in ("all digits", False, None), ("4 decimals", False, 4), ("dates, text", True, 4):
            measurements(1_000_000, mixed).write_csv(path, float_precision=decimals)
            yield race(service, peer, path, "CSV", f"Upload a CSV of 1,000,000 x 8, {name}")


def formats(service):
    with tempfile.TemporaryDirectory() as folder, pandas_server(folder) as peer:
        path = Path(folder) / "table.xlsx"  # Neither side sees the name.
        for kind, write in WRITERS.items():
            for rows in (5_000, 50_000) if kind == "xlsx" else (50_000, 500_000):
                write(measurements(rows, mixed=True).with_columns(pl.col(pl.Float64).round(4)), path)
                yield race(service, peer, path, kind, f"Upload {kind}, {rows:,} x 8")


def plots(service):
    """The first drawing of a model also prepares its band. Matplotlib is loaded before the clock starts."""
    random = np.random.default_rng(0)
    smoother, ridge = {"kind": "nadaraya_watson"}, {"kind": "kernel_ridge"}
    fixed = {"bandwidth": 0.3}
    cases = [(1000, 1, smoother), (1_000_000, 1, smoother), (1_000_000, 1, ridge), (1000, 8, ridge)]
    service.fit({"x": [1, 2, 3], "y": [1, 2, 4]}, estimator=smoother)()
    service.http.get("/v1/models/bench/plots/fit.png").raise_for_status()
    for rows, features, estimator in [
        *cases,
        (5000, 8, ridge | fixed),
        (20_000, 8, smoother | fixed),
        (1_000_000, 8, smoother | fixed),
    ]:
        x = random.uniform(size=(rows, features))
        data = service.store(columns(x, np.sin(6 * x[:, 0]) + random.normal(0, 0.3, rows)))
        tuned = "cv" in service.fit(data, estimator=estimator)()
        times = {}
        for name in ("fit.png", "fit.svg", "residuals.png", *["cv.png"] * tuned):
            path = f"/v1/models/bench/plots/{name}"
            times[name] = timed(lambda path=path: service.http.get(path).raise_for_status(), most=1)[0]
        each = ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items())
        slowest = max(times.values())
        yield Result(
            f"Slowest plot, {estimator['kind']}, {rows:,} x {features}", "", slowest, None, None, each, slowest < 1
        )


CASES = [upload, formats, plots]
