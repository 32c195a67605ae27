import pytest

from tests.service.cluster.programs import new_shared_store


@pytest.fixture
def shared(pytestconfig, monkeypatch):
    return new_shared_store(pytestconfig, monkeypatch)
