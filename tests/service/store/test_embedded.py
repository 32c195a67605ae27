"""What is particular to SQLite and a folder."""

import errno
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import Settings
from kernelwright.service.store.data_folder import CATALOGUE
from kernelwright.service.store.store import open_store
from tests.service.store.stocking import LARGE, SMALL, header, publish, submit


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path / "data")


def test_a_file_and_its_name_are_synced_before_it_is_used(store, settings, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino) or fsync(descriptor))
    path = settings.data_dir / store.datasets.add(SMALL, "{}").blob.key
    assert synced == [each.stat().st_ino for each in (settings.data_dir, path, path.parent)]


def test_a_failure_that_only_an_early_sync_meets_fails_the_write(store, settings, monkeypatch):
    def fsync(_):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(Unavailable, match="could not be stored"):
        store.datasets.add({"x": np.arange(300_000.0)}, "{}")
    assert list((settings.data_dir / "datasets").iterdir()) == []


def test_only_writes_that_say_so_skip_the_sync(store):
    for options, level in ({"durable": False}, 1), ({}, 2):
        with store.database.write(**options) as connection:
            assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == level
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_file_of_many_chunks_is_read_back(store):
    table = {"x": np.random.default_rng(0).random(300_001), "y": np.arange(300_001.0)}
    np.testing.assert_equal(store.datasets.table(store.datasets.add(table, "{}")), table)


def test_a_nearly_full_disk_refuses_new_work_and_allows_deleting(store, settings, monkeypatch):
    fit_id, dataset = publish(store).id, store.datasets.add(SMALL, "{}")
    usage = shutil.disk_usage(settings.data_dir)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=2**20))
    for work in (lambda: submit(store), lambda: store.datasets.add(LARGE, "{}")):
        with pytest.raises(Unavailable, match="The disk is full"):
            work()
    store.datasets.delete(dataset.id)
    assert header(store, "m") == fit_id
    assert list((settings.data_dir / "datasets").iterdir()) == []


def test_a_write_that_runs_out_of_room_leaves_nothing(store, settings):
    (settings.data_dir / "models").mkdir()
    (settings.data_dir / "models/key.part").symlink_to("/dev/full")
    with pytest.raises(Unavailable, match="The disk is full"):
        store.blobs.put("models/key", "", LARGE)
    assert list((settings.data_dir / "models").iterdir()) == []


def test_a_full_catalogue_says_so_and_recovers(store):
    def allow(pages):
        with store.database.read() as connection:
            connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}")

    table = {"x": np.arange(5_000.0)}
    allow(1)
    with pytest.raises(Unavailable, match="disk is full"):
        submit(store, table=table)
    allow(10_000)
    assert publish(store, table=table).version == 1


@pytest.mark.parametrize(
    ("name", "message"), [(CATALOGUE, "not a database"), ("", "cannot be opened")], ids=["catalogue", "folder"]
)
def test_another_file_in_the_store_s_place_is_refused_and_untouched(settings, name, message):
    (path := settings.data_dir / name).parent.mkdir(exist_ok=True)
    path.write_text("Something else entirely. " * 50)
    with pytest.raises(CannotStart, match=message), open_store(settings):
        pass
    assert path.read_text() == "Something else entirely. " * 50


def test_the_embedded_default_imports_nothing_of_the_cluster(tmp_path):
    script = """
import sys
from kernelwright.service import app, settings
from kernelwright.service.jobs import worker
with app.open_store(settings.Settings(data_dir=sys.argv[1])):
    print(*{"psycopg", "dask", "distributed", "obstore"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == ""


def test_another_storage_than_the_catalogue_s_is_refused(tmp_path):
    first, other = (Settings(data_dir=tmp_path / "data", storage_url=(tmp_path / name).as_uri()) for name in "ab")
    with open_store(first) as store:
        publish(store)
    with pytest.raises(CannotStart, match="keeps its files elsewhere"), open_store(other):
        pass
