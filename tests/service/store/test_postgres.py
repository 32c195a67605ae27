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
from tests.service.store.stocking import publish, submit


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
