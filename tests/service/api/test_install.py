"""The main job, installed outside the checkout with only the declared dependencies."""

import shutil
import subprocess
import sys

from tests.service.api.helpers import ROOT, example_table, fit, ok, predict
from tests.service.running import Server

UV = ROOT / ".tools/bin/uv"


def test_from_a_wheel_and_from_a_git_url(tmp_path, monkeypatch):
    def run(*command):
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Else each process compiles every library anew.
    source = tmp_path / "source"
    for folder in ("core", "service"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run(*git, *arguments)
    run(UV, "venv", "--python", sys.executable, "venv")
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", "dist", source)
    install = [UV, "pip", "install", "--python", "venv", "--constraints", ROOT / "requirements.lock"]
    ozone = {"data": example_table("ozone_train.csv"), "target": "ozone", "features": ["time"]}
    answers = []
    for package in (*(tmp_path / "dist").glob("*.whl"), f"git+{source.as_uri()}"):
        run(*install, "--reinstall-package", "kernelwright", package)
        command = [tmp_path / "venv/bin/kernelwright"]
        with Server(tmp_path / "data", command=command, fit_workers=1) as server, server.client() as client:
            chosen = fit(client, "ozone", **ozone, estimator={"kind": "nadaraya_watson"})["result"]["estimator"]
            cv = ok(client.get("/v1/models/ozone/cv"))
            assert cv["candidates"][cv["chosen"]]["settings"] == chosen
            answers += [predict(client, ref, X=[0.1, 0.5])["predictions"] for ref in ("ozone@1", "ozone")]
            assert [client.get(path).status_code for path in ("/", "/page/main.js", "/docs")] == [200] * 3
    assert answers == [answers[0]] * 4
    assert 0 < answers[0][0] < answers[0][1] < 38
