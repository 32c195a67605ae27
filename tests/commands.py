"""The commands in a page of the docs, run as a reader would run them."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_commands(commands, server, folder):
    """What they print, with a line for each reply."""
    script = "\n".join(commands).replace("localhost:8000", server.url).replace("/tmp/", f"{folder}/")
    strict = 'set -euo pipefail; curl() { command curl --silent --fail-with-body "$@"; echo; }\n'
    done = subprocess.run(["bash", "-c", strict + script], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-1_000:] + done.stderr
    return done.stdout
