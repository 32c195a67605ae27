"""A backup and a crashed server's data folder, put together by `kernelwright restore` and by `cp`."""

import shutil
import subprocess
from types import SimpleNamespace

import pytest

from kernelwright.service.errors import CannotStart
from kernelwright.service.settings import Settings
from kernelwright.service.store.backup import backup
from kernelwright.service.store.data_folder import CATALOGUE
from kernelwright.service.store.restore import restore
from kernelwright.service.store.store import open_store
from tests.service.api.helpers import ROOT, ok
from tests.service.jobs.driving import fit, levels, quick
from tests.service.running import Server, command
from tests.service.store.stocking import contents, header, publish

RELEASED = ROOT / "tests/stored/format-1/data"


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Version 1, a backup, versions 2 to 4, and a kill."""
    folder = tmp_path_factory.mktemp("history")
    with Server(folder / "data", fit_workers=1) as server, server.client() as client:
        fit(client, quick("m", 1))
        backup(Settings(data_dir=server.data_dir), folder / "backup")
        for level in 2, 3, 4:
            fit(client, quick("m", level))
        with pytest.raises(CannotStart, match="is in use"):
            restore(Settings(data_dir=server.data_dir), folder / "backup")
        server.kill()
    assert (server.data_dir / f"{CATALOGUE}-wal").stat().st_size
    return SimpleNamespace(data=server.data_dir, backup=folder / "backup")


@pytest.fixture
def crashed(history, tmp_path):
    return shutil.copytree(history.data, tmp_path / "data")


def copy_over(source, folder):
    subprocess.run(["cp", "-a", f"{source}/.", folder], check=True)


def newest(folder):
    with open_store(Settings(data_dir=folder)) as store:
        return {version.name: version.number for version in store.models.newest(None, 99)}


def serves_the_backup(folder):
    with Server(folder, fit_workers=1) as server, server.client() as client:
        assert levels(client, "m") == {1: 1}
        fit(client, quick("m", 9))
        assert levels(client, "m") == {1: 1, 2: 9}
        assert ok(client.get("/readyz")) == {"status": "ok"}


def test_restore_replaces_a_crashed_store_and_keeps_it_aside(history, crashed):
    before = contents(history.backup)
    done = command("restore", history.backup, data_dir=crashed)
    [aside] = crashed.glob("replaced-*")
    assert (done.returncode, str(aside) in done.stdout) == (0, True), done.stderr
    assert len(list(crashed.glob("models/*"))) == 1
    serves_the_backup(crashed)
    assert newest(aside) == {"m": 4}
    assert contents(history.backup) == before


def test_a_backup_can_be_copied_over_a_crashed_store(history, crashed):
    copy_over(history.backup, crashed)
    serves_the_backup(crashed)


def test_any_copy_that_leaves_the_old_log_is_refused(history, crashed, tmp_path):
    used = shutil.copytree(history.backup, tmp_path / "used")
    assert newest(used) == {"m": 1}
    bare = shutil.copytree(history.backup, tmp_path / "bare", ignore=shutil.ignore_patterns("*-wal"))
    for source in RELEASED, used, bare:
        copy_over(source, crashed)
        before = contents(crashed)
        with pytest.raises(CannotStart, match=r"copied over another catalogue.*kernelwright restore"):
            newest(crashed)
        assert contents(crashed) == before
    restore(Settings(data_dir=crashed), RELEASED)
    assert newest(crashed)["ridge"] == 2


def test_a_stopped_store_s_own_copy_is_told_from_its_later_log(crashed, tmp_path):
    assert newest(crashed) == {"m": 4}
    cold = shutil.copytree(crashed, tmp_path / "cold")
    with open_store(Settings(data_dir=crashed)) as store:
        publish(store)
        later = shutil.copytree(crashed, tmp_path / "later")
    copy_over(cold, later)
    with pytest.raises(CannotStart, match="copied over another"):
        newest(later)


def test_what_is_no_sound_backup_replaces_nothing(history, crashed, tmp_path):
    rotten = shutil.copytree(history.backup, tmp_path / "rotten")
    (rotten / CATALOGUE).write_bytes((rotten / CATALOGUE).read_bytes()[:8192])
    for source, message in (tmp_path / "mistyped", "not a backup"), (rotten, "is damaged"):
        with pytest.raises(CannotStart, match=message):
            restore(Settings(data_dir=crashed), source)
    assert newest(crashed) == {"m": 4}


def test_a_backup_is_restored_to_either_kind_of_store(settings, tmp_path):
    with open_store(source := Settings(data_dir=tmp_path / "source")) as store:
        fit_id = publish(store).id
    backup(source, tmp_path / "backup")
    assert "1 model versions" in restore(settings, tmp_path / "backup")
    with open_store(settings) as store:
        assert header(store, "m") == fit_id
