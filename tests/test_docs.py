"""The commands and examples in the docs run, and the links lead somewhere."""

import re
import subprocess
import sys

import pytest

from tests.commands import ROOT, blocks, run_commands
from tests.service.running import Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readme_commands_run(tmp_path):
    run, *requests, test = sorted(blocks(PAGES[0].read_text(), "sh"), key=lambda block: block.startswith("make test"))
    assert (run.split("#")[0].strip(), test.split("#")[0].strip()) == ("make run", "make test")
    with Server(tmp_path / "data", command=["sh", "-c", f'exec make -C "{ROOT}" run ARGS="$*"']) as server:
        printed = run_commands(requests, server, tmp_path)
    early, late = map(float, re.search(r'"predictions":\[([^],]*),([^],]*)\]', printed).groups())
    assert (early, late) == pytest.approx((-112, 28), abs=10)
    assert (tmp_path / "ozone.png").read_bytes().startswith(b"\x89PNG")


def test_the_library_examples_run():
    script = "\n".join(blocks((ROOT / "docs/library.md").read_text(), "python"))
    done = subprocess.run([sys.executable, "-W", "error", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split()[-1]) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
