"""Real PostgreSQL, PgBouncer, SeaweedFS and Dask, on loopback. tests/install_programs.sh installs the first three."""

import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx2
import psycopg
from obstore.exceptions import BaseError
from obstore.store import S3Store

ROOT = Path(__file__).parents[3]
INSTALLED = ROOT / ".tools/programs"


def program(name):
    places = [INSTALLED / "bin", *Path("/usr/lib/postgresql").glob("*/bin"), os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(map(str, places)))
    assert found, f"{name} is missing: run tests/install_programs.sh."
    return Path(found).resolve()


def eventually(condition, seconds=60, errors=()):
    """The condition's first true value. `errors` count as false."""
    deadline = time.monotonic() + seconds
    while True:
        with suppress(*errors):
            if value := condition():
                return value
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)


def quiet_ports(count):
    """Below those that the system hands out, so that nothing takes one while its server is stopped."""
    ports, chance = set(), random.SystemRandom()
    while len(ports) < count:
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", chance.randrange(11_000, 32_000))) as probe,
        ):
            ports.add(probe.getsockname()[1])
    return list(ports)


def listening(port):
    socket.create_connection(("127.0.0.1", port)).close()
    return True


class Program:
    """`start` may be called again after `stop`, and keeps the ports and the data."""

    process = None
    stop_signal = signal.SIGKILL

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kw-", dir="/tmp"))  # Where any user can get to.
        try:
            self.prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def launch(self, command, ready, **options):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **options)

        def up():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return ready()

        eventually(up, errors=(OSError, psycopg.OperationalError, httpx2.TransportError, BaseError))

    def stop(self):
        if self.process is not None:
            self.process.send_signal(self.stop_signal)
            self.process.wait()


class Postgres(Program):
    stop_signal = signal.SIGQUIT  # An immediate shutdown: the next start recovers as from a crash.

    def prepare(self):
        [self.port], self.bin, self.user = quiet_ports(1), program("initdb").parent, {}
        if os.geteuid() == 0:  # PostgreSQL refuses root, and nobody else may be able to read the checkout.
            self.user = {"user": 65534, "group": 65534, "extra_groups": []}
            os.chown(self.folder, 65534, 65534)
            if self.bin.is_relative_to(INSTALLED.resolve()):
                self._relocate()
        initdb = [self.bin / "initdb", "-D", "data", "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.user)

    def _relocate(self):
        """Conda writes a program's folder into it. This copy's is shorter, and is padded with slashes."""
        others = shutil.ignore_patterns("weed", "docker-*", "include", "*.a", "terminfo", "man")
        shutil.copytree(INSTALLED, self.folder, symlinks=True, ignore=others, dirs_exist_ok=True)
        subprocess.run(["chown", "-hR", "65534:65534", self.folder], check=True)
        self.bin, old = self.folder / "bin", bytes(INSTALLED.resolve())
        for file in self.bin / "initdb", self.bin / "postgres":
            file.write_bytes(file.read_bytes().replace(old, bytes(self.folder).ljust(len(old), b"/")))

    def start(self):
        command = [self.bin / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.launch(command, lambda: self.execute("SELECT 1"), **self.user)

    def url(self, name):
        return f"postgresql://tests@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def new_database(self, options=""):
        self.execute(f"CREATE DATABASE {(name := f'test_{secrets.token_hex(6)}')} {options}")
        return self.url(name)


class PgBouncer(Program):
    """In transaction mode, with so few connections that its clients must share them."""

    def __init__(self, postgres):
        [self.port], self._postgres = quiet_ports(1), postgres

    def prepare(self):
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._postgres.port} user=tests\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n"
        )

    def start(self):
        self.launch([program("pgbouncer"), "pgbouncer.ini"], lambda: listening(self.port), **self._postgres.user)

    def before(self, url):
        return url.replace(f":{self._postgres.port}/", f":{self.port}/")


class Seaweed(Program):
    def prepare(self):
        names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer", "s3") for grpc in ("", ".grpc")]
        self.ports = dict(zip(names, quiet_ports(len(names)), strict=True))
        self.keys = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16)}
        self.env = self.keys | {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports['s3.port']}",
            "AWS_REGION": "us-east-1",
            "NO_PROXY": "127.0.0.1",
        }
        """All that a client needs, so that it looks nowhere else for an endpoint or for credentials."""

    def start(self):
        command = [program("weed"), "server", "-s3", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.telemetry=false", "-s3.port.iceberg=0", "-master.peers=none"]
        command += ["-master.electionTimeout=300ms", "-master.heartbeatInterval=50ms"]
        command += ["-master.volumeSizeLimitMB=256", "-volume.max=100"]
        command += [f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("filer", "s3")]
        command += ["-volume.minFreeSpace=0", *(f"-{name}={port}" for name, port in self.ports.items())]
        self.launch(command, self._ready, env=self.keys | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"})

    def _ready(self):
        """A folder under /buckets is a bucket."""
        httpx2.post(f"http://127.0.0.1:{self.ports['filer.port']}/buckets/tests/", trust_env=False, verify=False)
        # Once it has a volume, which the first write makes, a new master holds writes back for 15 s.
        return all(self.client("s3://tests").put("ready", b"ready") for _ in range(2))

    def client(self, url):
        config = {name.lower(): value for name, value in self.env.items() if name.startswith("AWS_")}
        return S3Store.from_url(
            url, config=config, client_options={"allow_http": True}, retry_config={"max_retries": 0}
        )

    def new_storage(self):
        return f"s3://tests/{secrets.token_hex(6)}"


class Dask(Program):
    """A scheduler and its one-thread workers. The HTTP servers that Dask always starts keep to loopback too."""

    def __init__(self, workers):
        [self.port], self._count, self.workers = quiet_ports(1), workers, []
        self.address = f"tcp://127.0.0.1:{self.port}"

    def _command(self, role, *arguments):
        local = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        return [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments, *local]

    def start(self):
        self.launch(self._command("scheduler", f"--port={self.port}"), lambda: listening(self.port))
        self.fill(self._count)

    def fill(self, count):
        """Start workers until this many are alive and have imported the code."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        command = self._command("worker", self.address, "--nthreads=1", "--no-nanny", "--local-directory=.")
        command += ["--preload=kernelwright.service.jobs.cluster", "--preload=kernelwright.core.streaming.fit"]
        with (self.folder / "log").open("ab") as log:
            for _ in range(count - len(self.workers)):
                self.workers.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))
        with self.client() as client:
            eventually(lambda: len(client.nthreads()) == count)

    def client(self):
        from distributed import Client  # Slow to import, and most tests do without.

        return Client(self.address, set_as_default=False)

    def stop(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        super().stop()


@cache
def started(kind, config):
    """One for all the tests of a process, in whatever folder they are."""
    running = kind().__enter__()
    config.add_cleanup(running.__exit__)
    return running


def new_shared_store(config, monkeypatch):
    """The settings of an empty database and bucket. The S3 client's variables go into the environment."""
    postgres, seaweed = started(Postgres, config), started(Seaweed, config)
    for name in [name for name in os.environ if name.startswith(("AWS_", "PG"))]:
        monkeypatch.delenv(name)
    for name, value in seaweed.env.items():
        monkeypatch.setenv(name, value)
    return {"database_url": postgres.new_database(), "storage_url": seaweed.new_storage()}
