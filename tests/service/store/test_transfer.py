"""`backup` and `copy`."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from kernelwright.service.errors import CannotStart
from kernelwright.service.names import Ref
from kernelwright.service.settings import Settings
from kernelwright.service.store.backup import backup
from kernelwright.service.store.copy import copy
from kernelwright.service.store.schema import metadata
from kernelwright.service.store.store import open_store
from kernelwright.service.store.table_files import get_table
from tests.service.cluster.programs import eventually
from tests.service.store.stocking import LARGE, SMALL, header, publish, submit

shared_only = pytest.mark.parametrize("settings", ["shared"], indirect=True)


def restored(folder):
    return open_store(Settings(data_dir=folder))


def test_a_backup_under_load_has_every_acknowledged_version(settings, store, tmp_path):
    acknowledged, stop = [], threading.Event()

    def churn():
        while not stop.is_set():
            acknowledged.append(publish(store, "kept", random.choice([SMALL, LARGE])))
            store.models.set_alias("kept", "live", acknowledged[-1].version)
            store.models.delete("brief", publish(store, "brief").version)
            store.datasets.delete(store.datasets.add(SMALL, "{}").id)

    promised = {}
    with ThreadPoolExecutor() as pool:
        load = pool.submit(churn)
        try:
            eventually(lambda: len(acknowledged) > 2 or load.done())
            for folder in (tmp_path / f"backup {index}" for index in range(3)):
                promised[folder] = list(acknowledged)
                backup(settings, folder)
        finally:
            stop.set()
        load.result()
    for folder, records in promised.items():
        with restored(folder) as found:
            assert [header(found, f"kept@{record.version}") for record in records] == [record.id for record in records]
            assert found.models.resolve(Ref("kept", alias="live")).number >= len(records) - 1
            for version in found.models.newest(None, 9):
                assert header(found, version.name) == version.fit_id
            for dataset in found.datasets.recent(None, 9):
                assert len(found.datasets.table(dataset)["x"]) == 3


def test_a_version_deleted_during_a_backup_is_left_out_whole(settings, store, tmp_path, monkeypatch):
    publish(store, "doomed"), publish(store, "kept")
    kind, read = type(store.blobs.storage), type(store.blobs.storage).read

    def read_after_a_deletion(storage, key):
        if key.startswith("models/") and len(store.models.newest(None, 9)) == 2:
            store.models.delete("doomed", None)
        return read(storage, key)

    monkeypatch.setattr(kind, "read", read_after_a_deletion)
    assert "1 model versions" in backup(settings, tmp_path / "backup")
    with restored(tmp_path / "backup") as found:
        assert [version.name for version in found.models.newest(None, 9)] == ["kept"]


def test_a_backup_saves_what_it_can_and_names_what_was_damaged(settings, store, tmp_path):
    publish(store, "broken")
    sound = publish(store, "sound").id
    store.blobs.storage.write(key := store.models.resolve(Ref("broken")).blob.key, b"rot")
    with pytest.raises(CannotStart, match=key):
        backup(settings, tmp_path / "backup")
    with restored(tmp_path / "backup") as found:
        assert header(found, "sound") == sound
    with pytest.raises(CannotStart, match="not empty"):
        backup(settings, tmp_path / "backup")


def test_a_mistyped_folder_is_not_backed_up_as_empty(tmp_path):
    with pytest.raises(CannotStart, match="There is no store"):
        backup(Settings(data_dir=tmp_path / "mistyped"), tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []


def rows(store):
    with store.database.read() as connection:
        tables = (
            metadata.tables[name] for name in ("names", "versions", "aliases", "alias_moves", "datasets", "results")
        )
        return {table.name: set(map(tuple, connection.execute(select(table)))) for table in tables}


@shared_only
def test_copy_moves_an_embedded_store_whole(settings):
    with restored(settings.data_dir) as source:
        first = publish(source).id
        source.models.delete("m", publish(source).version)
        source.models.set_alias("m", "live", 1)
        dataset = source.datasets.add(SMALL, "{}")
        running = submit(source, table=LARGE)
        source.queue.claim("a server that is gone")
        copy(settings)
        with open_store(settings) as target:
            assert rows(target) == rows(source)
            assert target.fits.get(first) == source.fits.get(first)
            assert header(target, "m@live") == header(source, "m@live") == first
            assert len(target.datasets.table(dataset)["x"]) == 3
            claim = target.queue.claim("a replica")
            assert claim.id == running
            assert len(get_table(target.blobs, claim.job.tables["data"], "it")["x"]) == 20_000
            assert publish(target).version == 3
    with pytest.raises(CannotStart, match="already holds"):
        copy(settings)


@shared_only
def test_a_replica_with_other_storage_is_refused(settings, store):
    with (
        pytest.raises(CannotStart, match="same KERNELWRIGHT_STORAGE_URL"),
        open_store(settings.model_copy(update={"storage_url": None})),
    ):
        pass


def test_copy_can_move_the_files_alone(tmp_path):
    settings = Settings(data_dir=tmp_path / "data", storage_url=(tmp_path / "the files").as_uri())
    with restored(settings.data_dir) as source:
        fit_id = publish(source).id
    copy(settings)
    with open_store(settings) as target:
        assert header(target, "m") == fit_id
    assert len(list((tmp_path / "the files/models").iterdir())) == 1
