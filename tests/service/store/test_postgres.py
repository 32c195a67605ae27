"""What is particular to PostgreSQL."""

from contextlib import ExitStack

import psutil
import pytest
from sqlalchemy import text

from kernelwright.service.errors import CannotStart, Unavailable
from kernelwright.service.settings import Settings
from kernelwright.service.store import postgres
from kernelwright.service.store.store import open_store
from tests.service.cluster.programs import Postgres, started
from tests.service.jobs.driving import frozen
from tests.service.running import command
from tests.service.store.stocking import SMALL, publish, submit


@pytest.fixture
def settings(tmp_path, pytestconfig):
    return Settings(data_dir=tmp_path, database_url=started(Postgres, pytestconfig).new_database())


def test_a_frozen_server_is_given_up(store, monkeypatch):
    with ExitStack() as stack:
        with monkeypatch.context() as patch, pytest.raises(Unavailable), store.database.read() as connection:  # noqa: PT012
            stack.enter_context(frozen([psutil.Process(connection.scalar(text("SELECT pg_backend_pid()")))]))
            patch.setattr(postgres, "_ANSWER_TIME", 0.2)
            connection.execute(text("SELECT 1"))
        assert publish(store).version == 1


def test_a_replica_that_freezes_in_its_turn_is_cut_off(store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Unavailable):  # noqa: PT012
        patch.setattr(postgres, "_TURN", postgres._TURN.replace("'5s'", "'100ms'"))
        with store.database.write() as connection:
            patch.undo()
            fit_id = submit(store)
            connection.execute(text("DELETE FROM fits"))
    assert store.fits.get(fit_id).state == "queued"


def test_a_bad_url_is_refused_without_its_password(settings):
    url = settings.database_url.replace("tests@", "tests:se%zzcret@")
    with pytest.raises(CannotStart) as refusal, open_store(settings.model_copy(update={"database_url": url})):
        pass
    assert "KERNELWRIGHT_DATABASE_URL" in str(refusal.value)
    assert "cret" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused_at_the_start(tmp_path, pytestconfig, encoding):
    url = started(Postgres, pytestconfig).new_database(f"ENCODING '{encoding}' TEMPLATE template0")
    done = command("serve", data_dir=tmp_path, port=0, database_url=url)
    assert done.returncode == 1
    assert done.stderr.startswith(
        f"kernelwright: The database's encoding is {encoding}, and names and labels need UTF8"
    )


def test_the_environment_cannot_narrow_the_client_s_encoding(settings, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    with open_store(settings) as store:
        assert store.datasets.get(store.datasets.add(SMALL, '"東京"').id).summary == '"東京"'
