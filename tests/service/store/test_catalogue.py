"""Versions, aliases, files and migrations, on both back ends."""

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, text

from kernelwright.service.errors import CannotStart, Conflict, Damaged, NotFound
from kernelwright.service.names import Ref
from kernelwright.service.store.models import Move
from kernelwright.service.store.retries import Retry
from kernelwright.service.store.schema import REVISION, metadata, names, results, versions
from kernelwright.service.store.store import open_store
from tests.service.store.stocking import SMALL, contents, execute, exists, header, publish, submit, together


def test_replicas_that_start_together_migrate_once_and_number_without_races(settings):
    def replica(_):
        with open_store(settings) as store:
            return [publish(store).version for _ in range(4)]

    assert sorted(number for numbers in together(4, replica) for number in numbers) == list(range(1, 17))


def test_the_migrations_build_the_schema(store):
    with store.database.read() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_the_first_release_s_aliases_and_idempotency_keys_are_carried_over(settings):
    with open_store(settings) as store:
        publish(store)
        store.models.set_alias("m", "live", 1)
        ids = [submit(store, retry=Retry(key, "same")) for key in ('"quoted"', '"both"', "both")]
        added = ["TABLE alias_moves", "INDEX datasets_by_expiry"]
        columns = ["versions DROP COLUMN request", "versions DROP COLUMN notes", "datasets DROP COLUMN expires_at"]
        columns.append("fits DROP COLUMN kind")
        for undoing in [f"DROP {each}" for each in added] + [f"ALTER TABLE {each}" for each in columns]:
            execute(store, text(undoing))
        execute(store, text("UPDATE alembic_version SET version_num = '0001'"))
    with open_store(settings) as store:
        assert store.models.moves("m", "live", None, 9) == [Move(1, 1, None, None)]
        assert [store.fits.find(Retry(key, "same")) for key in ("quoted", "both")] == [ids[0], ids[2]]
        assert store.models.resolve(Ref("m")).request is None
        assert store.fits.get(ids[0]).state == "queued"
        assert store.predictions.recent(None, 9, None, None) == []


def test_a_store_from_a_newer_release_is_refused_and_untouched(settings):
    with open_store(settings) as store:
        publish(store)
        execute(store, text("UPDATE alembic_version SET version_num = '9999'"))

    before = contents(settings.data_dir)
    for _ in range(2):
        with pytest.raises(CannotStart, match=r"newer release.*9999"), open_store(settings):
            pass
    assert contents(settings.data_dir) == before


def test_numbers_are_never_used_again(store):
    publish(store), publish(store)
    key = store.models.resolve(Ref("m")).blob.key
    store.models.delete("m", 2)
    assert not exists(store, key)
    assert store.models.resolve(Ref("m")).number == 1
    assert publish(store).version == 3
    store.models.delete("m", None)
    assert store.models.newest(None, 9) == []
    assert publish(store).version == 4


def test_an_alias_holds_its_version(store):
    first, second = publish(store).id, publish(store).id
    generations = [store.models.generation()]
    for number, fit_id in (2, second), (1, first):
        store.models.set_alias("m", "live", number)
        generations.append(store.models.generation())
        assert header(store, "m@live") == fit_id
    assert len(set(generations)) == 3
    with pytest.raises(NotFound, match="newest is 2"):
        store.models.set_alias("m", "live", 3)
    with pytest.raises(Conflict, match="live"):
        store.models.delete("m", 1)
    assert store.models.aliases(["m", "n"]) == {"m": {"live": 1}, "n": {}}
    store.models.delete_alias("m", "live")
    store.models.delete("m", 1)
    with pytest.raises(NotFound, match="no alias"):
        store.models.resolve(Ref("m", alias="live"))


def test_a_changed_or_missing_file_is_named_and_never_parsed(store):
    publish(store)
    blob = store.models.resolve(Ref("m")).blob
    content = store.blobs.storage.read(blob.key)
    assert len(content) == blob.size
    store.blobs.storage.write(blob.key, content[:-20] + bytes([content[-20] ^ 1]) + content[-19:])
    with pytest.raises(Damaged, match="does not match its digest"):
        header(store, "m")
    store.blobs.storage.remove(blob.key)
    with pytest.raises(Damaged, match="missing"):
        header(store, "m")


def stock(store, models, each):
    keys = [(f"{'aB'[model % 2]}-{model}", number) for model in range(models) for number in range(1, each + 1)]
    same = {"created_at": 0, "key": "", "digest": "", "size": 0, "signature": "{}"}
    execute(store, insert(names), [{"name": name, "last_number": each} for name in dict(keys)])
    execute(store, insert(versions), [{"name": name, "number": n, "fit_id": f"{name}@{n}"} | same for name, n in keys])
    execute(store, insert(results), [{"fit_id": f"{name}@{n}", "report": "{}"} for name, n in keys])
    return sorted(dict(keys))


def test_pages_follow_one_another_in_the_order_of_bytes(store):
    models = stock(store, 12, 5)
    first = store.models.newest(None, 7)
    assert [(v.name, v.number) for v in first + store.models.newest(first[-1].name, 7)] == [(m, 5) for m in models]
    assert [version.number for version in store.models.versions(models[0], 4, 2)] == [3, 2]


@pytest.mark.parametrize("settings", ["embedded"], indirect=True)
@pytest.mark.parametrize(("models", "each"), [(10_000, 1), (100, 100), (1, 10_000)])
def test_a_page_of_ten_thousand_versions_reads_only_its_own_rows(store, models, each):
    """Counted in steps of SQLite's machine, of which one pass over the versions takes at least 10,000."""
    listed, steps = stock(store, models, each), []
    with store.database.read() as connection:
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 1)
    assert store.models.newest(None, 20)[0].number == each
    store.models.newest(listed[len(listed) // 2], 20)
    assert len(store.models.versions(listed[-1], None, 20)) == min(each, 20)
    assert 0 < len(steps) < 5_000


def test_a_dataset_deleted_while_in_use_is_absent_and_not_damaged(store):
    dataset = store.datasets.add(SMALL, "{}")
    store.datasets.delete(dataset.id)
    with pytest.raises(NotFound):
        store.datasets.table(dataset)
