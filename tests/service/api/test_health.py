"""Real servers with a damaged catalogue, a full disk, an old SQLite and failing workers."""

import _sqlite3
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import Settings
from kernelwright.service.store.data_folder import CATALOGUE
from kernelwright.service.store.store import open_store
from tests.service.api.helpers import LINE, ROOT, eventually, fit, fit_body, metric, ok, predict, refusal
from tests.service.running import KERNELWRIGHT, Server, command
from tests.service.store.stocking import contents, publish


def causes(client):
    health = ok(client.get("/readyz"))
    assert health["status"] == ("degraded" if "causes" in health else "ok")
    return health.get("causes", [])


def swap_page(file, table, content=bytes(4096)):
    """Overwrites the table's first page, or the page of this number, and gives its number and what it held."""
    if isinstance(page := table, str):
        with closing(sqlite3.connect(file)) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            [(page,)] = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table])
    with file.open("r+b") as opened:
        opened.seek((page - 1) * 4096)
        held = opened.read(4096)
        opened.seek((page - 1) * 4096)
        opened.write(content)
    return page, held


def test_a_damaged_catalogue_is_reported_takes_no_writes_and_stops_a_start(tmp_path):
    with Server(tmp_path, fit_workers=1) as server, server.client() as client:
        fit(client, "loaded"), fit(client, "cold")
        answer = predict(client, "loaded", X=[1])
        sound = swap_page(tmp_path / CATALOGUE, "versions")
        assert eventually(lambda: causes(client)) == ["catalogue_damaged"]
        assert metric(client, "kernelwright_catalogue_up") == 0
        assert metric(client, "kernelwright_degraded", cause="catalogue_damaged") == 1
        assert "catalogue is damaged" in refusal(client.post("/v1/fits", json=fit_body()), 503)
        assert "catalogue is damaged" in refusal(client.post("/v1/models/cold/predict", json={"X": [1]}), 503)
        assert predict(client, "loaded", X=[1]) == answer
    assert "traceback" not in server.log
    done = command("serve", data_dir=tmp_path, port=0)
    assert done.returncode == 1
    assert re.fullmatch(r"kernelwright: \S+ is damaged: .*`kernelwright restore`.\n", done.stderr)
    swap_page(tmp_path / CATALOGUE, *sound)
    with open_store(Settings(data_dir=tmp_path)) as store:
        assert len(store.models.newest(None, 9)) == 2


@pytest.mark.parametrize("lose", [lambda file: file.write_bytes(b""), Path.unlink], ids=["empty", "missing"])
def test_a_lost_catalogue_stops_the_start_and_costs_no_file(tmp_path, lose):
    released = shutil.copytree(ROOT / "tests/stored/format-1/data", tmp_path / "released")
    lose(released / CATALOGUE)
    before = contents(released / "models")
    done = command("serve", data_dir=released, port=0)
    assert (done.returncode, "is missing or empty, but this folder has held a store" in done.stderr) == (1, True)
    assert contents(released / "models") == before

    elsewhere = Settings(data_dir=tmp_path / "data", storage_url=(tmp_path / "files").as_uri())
    with open_store(elsewhere) as store:
        publish(store)
    lose(elsewhere.data_dir / CATALOGUE)
    with pytest.raises(CannotStart, match="missing or empty"), open_store(elsewhere):
        pass


@contextmanager
def small_disk(folder):
    """A real file system in a mount namespace. Gives the way to run a program there, and the way to its files."""
    mount = f'mount -t tmpfs -o size=40m tmpfs "{folder}" && echo mounted && read _'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--map-root-user", "--mount", "sh", "-c", mount], **pipes) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        yield enter, Path(f"/proc/{holder.pid}/root{folder}")


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as file:
        for _ in range(1_000):
            file.write(bytes(2**16))
    assert shutil.disk_usage(disk).free == 0


def test_on_a_full_disk_a_server_deletes_restarts_and_recovers(tmp_path):
    with (
        small_disk(tmp_path) as (enter, disk),
        Server(tmp_path / "data", command=[*enter, *KERNELWRIGHT], fit_workers=1) as server,
        server.client() as client,
    ):
        for _ in range(3):
            fit(client, "m")
        dataset = ok(client.post("/v1/datasets", json={"data": {"x": list(range(1_000_000))}}), 201)["id"]
        fill(disk)
        assert "disk is full" in refusal(client.post("/v1/fits", json=fit_body()), 503)
        ok(client.delete("/v1/models/m@1"), 204)
        server.stop()
        fill(disk)
        server.start()
        assert eventually(lambda: causes(client)) == ["storage_unavailable"]
        assert predict(client, "m", X=[1])["version"] == 3
        for path in "/v1/models/m@2", f"/v1/datasets/{dataset}":
            fill(disk)
            ok(client.delete(path), 204)
        assert fit(client, "m")["result"]["version"] == 4


def test_everything_works_on_sqlite_3_34(tmp_path):
    # Python's module may be linked to functions that 3.34 lacks and that nothing here calls. Its own library has those.
    own = re.search(r"libsqlite3\S* => (\S+)", subprocess.check_output(["ldd", _sqlite3.__file__], text=True))[1]
    env = {"LD_PRELOAD": f"{ROOT / '.tools/old-sqlite/lib/libsqlite3.so.0'} {own}"}
    version = [sys.executable, "-c", "import sqlite3; print(sqlite3.sqlite_version)"]
    assert subprocess.check_output(version, env=env, text=True) == "3.34.0\n"
    folder = shutil.copytree(ROOT / "tests/stored/format-1/data", tmp_path / "data")
    with Server(folder, env=env, fit_workers=1) as server, server.client() as client:
        dataset = ok(client.post("/v1/datasets", json={"data": LINE}), 201)["id"]
        assert [fit(client, "old", data=dataset)["result"]["version"] for _ in range(2)] == [1, 2]
        ok(client.put("/v1/models/old/aliases/live", json={"version": 1}))
        assert predict(client, "old@live", X=[1])["version"] == 1
        for path in "/v1/models/old@2", "/v1/models/old?all_versions=true", f"/v1/datasets/{dataset}":
            ok(client.delete(path), 204)
        assert causes(client) == []
    assert '"level":"info"' in server.log
    assert not re.search('"level":"(warning|error)"', server.log)


@pytest.mark.parametrize("jammed", ["UPDATE ON fits", "INSERT ON results"], ids=["claiming", "publishing"])
def test_a_runner_that_keeps_failing_is_reported_until_it_works(tmp_path, jammed):
    with (
        Server(tmp_path, fit_workers=1, fit_lease=1, fit_attempts=99) as server,
        server.client() as client,
        closing(sqlite3.connect(tmp_path / CATALOGUE)) as catalogue,
    ):
        catalogue.execute(f"CREATE TRIGGER jam BEFORE {jammed} BEGIN SELECT RAISE(ABORT, 'jammed'); END")
        where = client.post("/v1/fits?wait=0", json=fit_body()).headers["location"]
        assert eventually(lambda: causes(client)) == ["runner_failing"]
        catalogue.execute("DROP TRIGGER jam")
        assert ok(client.get(f"{where}?wait=60"))["state"] == "succeeded"
        eventually(lambda: not causes(client))
