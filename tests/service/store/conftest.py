import pytest

from kernelwright.service.settings import Settings
from kernelwright.service.store.store import open_store
from tests.service.cluster.programs import new_shared_store


@pytest.fixture(params=["embedded", "shared"])
def settings(request, tmp_path, monkeypatch):
    urls = new_shared_store(request.config, monkeypatch) if request.param == "shared" else {}
    return Settings(data_dir=tmp_path / "data", fit_workers=100, **urls)


@pytest.fixture
def store(settings):
    with open_store(settings) as opened:
        yield opened
