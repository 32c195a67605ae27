"""The commands and examples in the docs run, and the links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.running import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_readme_commands_run(tmp_path):
    run, *requests, test = sorted(blocks(PAGES[0], "sh"), key=lambda block: block.startswith("make test"))
    assert (run.split("#")[0].strip(), test.split("#")[0].strip()) == ("make run", "make test")
    with Server(tmp_path / "data", command=["sh", "-c", f'exec make -C "{ROOT}" run ARGS="$*"']) as server:
        script = "\n".join(requests).replace("localhost:8000", server.url).replace("/tmp/", f"{tmp_path}/")
        strict = 'set -euo pipefail; curl() { command curl --silent --fail-with-body "$@"; }\n'
        done = subprocess.run(["bash", "-c", strict + script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1_000:] + done.stderr
    early, late = map(float, re.search(r'"predictions":\[(.*?),(.*?)\]', done.stdout).groups())
    assert (early, late) == pytest.approx((-112, 28), abs=10)
    assert (tmp_path / "ozone.png").read_bytes().startswith(b"\x89PNG")


def test_the_library_examples_run():
    script = "\n".join(blocks(ROOT / "docs/library.md", "python"))
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
