"""The studies run against a real server, and what their pages conclude holds."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(study, server, out, *options):
    """The last number in each row of the study's table, by the row's first cell."""
    command = [sys.executable, ROOT / "examples" / f"{study}.py", "--url", server.url, "--out", out, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    shown = re.findall(r"\(images/(.+?)\)", (ROOT / "docs" / f"{study}.md").read_text())
    assert sorted(path.name for path in out.iterdir()) == sorted(shown)
    assert all((ROOT / "docs" / "images" / name).exists() for name in shown)
    return {name: float(last) for name, last in re.findall(r"^\| (.+?) \|.* ([\d.e+-]+) \|$", done.stdout, re.M)}


def test_ozone(server, tmp_path):
    errors = run("ozone", server, tmp_path)
    assert errors["Tuned on the test table"] < errors["Tuned"] < min(errors["Over-smoothed"], errors["Under-smoothed"])


def test_wave(server, tmp_path):
    misses = run("wave", server, tmp_path, "--density", "2")
    assert misses["10 folds"] < min(misses["No ridge"], misses["Ridge 10"], misses["Gamma 3"], 0.1)
    assert misses["1,600 rows"] < misses["10 folds"] < misses["50 rows"]
    assert misses["10 steps"] > misses["1,000 steps"] > misses["Direct solve"]


def test_wages(server, tmp_path):
    effects = run("wages", server, tmp_path)
    assert effects["educ"] == pytest.approx(0.08, abs=0.01)
    assert effects["educ"] > effects["tenure"] > effects["exper"] > 0
    assert effects["sex: female to male"] == pytest.approx(0.28, abs=0.03)
