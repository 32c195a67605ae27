"""A real server in a subprocess, on a free loopback port.

with Server(folder, max_rows=100) as server:
    print(server.url)
"""

import http.client
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import httpx2


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


KERNELWRIGHT = (sys.executable, "-m", "kernelwright.service")


def _environment(settings):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("KERNELWRIGHT_")}
    return inherited | {f"KERNELWRIGHT_{name.upper()}": str(value) for name, value in settings.items()}


def command(*arguments, **settings):
    """Runs `kernelwright` to its end."""
    return subprocess.run(
        [*KERNELWRIGHT, *arguments], env=_environment(settings), capture_output=True, text=True, timeout=90
    )


class Server:
    """Keyword arguments are settings. `start` may be called again after `stop` or `kill`, and keeps the port."""

    def __init__(self, data_dir, *, command=KERNELWRIGHT, env=None, **settings):
        self.data_dir = Path(data_dir)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command, self.env, self.settings = command, env or {}, settings
        self.process = None
        self._log_path = None
        self._last_log = ""

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        """What the server has written since it last started."""
        return self._log_path.read_text() if self._log_path else self._last_log

    def client(self, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return httpx2.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)

    def start(self, timeout=90):
        """Returns once /readyz answers."""
        with tempfile.NamedTemporaryFile(prefix="kernelwright-", suffix=".log", delete=False) as log:
            self._log_path = Path(log.name)
            self.process = subprocess.Popen(
                [*self.command, "serve", "--port", str(self.port), "--data-dir", str(self.data_dir)],
                env=_environment(self.settings) | self.env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + timeout
        while not self._ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"The server did not start:\n{self.log}")
            time.sleep(0.02)
        return self

    def _ready(self):
        with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=5)) as connection:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        return False

    def stop(self):
        """SIGTERM, as a supervisor would send."""
        if self.process is not None:
            self.process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
            self.kill()

    def kill(self):
        """SIGKILL to the server and all its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self._last_log = self.log
        for fault in (line for line in self._last_log.splitlines() if '"traceback":' in line):
            print(fault.replace("\\n", "\n"), file=sys.stderr)  # A failing test's report then shows the cause.
        self._log_path.unlink()
        self.process = self._log_path = None
