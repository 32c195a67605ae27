"""The S3 client, against a server that is slow, that stalls, and that may not be listed."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from kernelwright.service.errors import Damaged, Unavailable
from kernelwright.service.settings import MIB, Settings
from kernelwright.service.store import bucket
from kernelwright.service.store.store import open_store
from tests.service.store.stocking import SMALL, header, publish, submit

ANSWER_TIME = 0.5


class Unlistable(BaseHTTPRequestHandler):
    """As S3 does for credentials without s3:ListBucket, it answers 403 for an absent key."""

    def _answer(self, status, content=b""):
        self.send_response_only(status)
        headers = {"Content-Length": len(content), "ETag": '"1"', "Last-Modified": self.date_time_string()}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def do_GET(self):
        if self.server.stalls:
            self.server.stalls -= 1
            self.rfile.read()  # Until the client gives up.
        elif self.path in self.server.files:
            self._answer(200, self.server.files[self.path])
        else:
            self._answer(403)

    do_HEAD = do_GET

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(len(content) / self.server.bytes_a_second)
        self.server.files[self.path] = content
        self._answer(200)


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Unlistable) as server:
        server.files, server.stalls, server.bytes_a_second = {}, 0, 1e12
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            monkeypatch.setenv(name, "tests")
        monkeypatch.setattr(bucket, "_ANSWER_TIME", ANSWER_TIME)
        yield server
        server.shutdown()


@pytest.fixture
def store(s3, tmp_path):
    with open_store(Settings(data_dir=tmp_path, storage_url="s3://tests")) as opened:
        yield opened


def test_no_permission_to_list_is_needed(s3, store):
    assert publish(store).id == header(store, "m")
    s3.files = {path: content for path, content in s3.files.items() if "/marks/" in path}
    with pytest.raises(Damaged, match="missing"):
        header(store, "m")
    s3.files = {}  # Now everything is forbidden, which says nothing about any one file.
    for work in (lambda: header(store, "m"), lambda: submit(store, table=SMALL)):
        with pytest.raises(Unavailable):
            work()


def test_a_time_out_is_tried_again_but_not_for_ever(s3, store):
    fit_id = publish(store).id
    s3.stalls = 1
    assert header(store, "m") == fit_id
    s3.stalls = 100
    with pytest.raises(Unavailable):
        header(store, "m")
    assert s3.stalls == 98


def test_an_upload_may_take_longer_than_an_answer(s3, store):
    s3.bytes_a_second = MIB / (2 * ANSWER_TIME)
    store.blobs.storage.write("slow", bytes(MIB))
    assert store.blobs.storage.read("slow") == bytes(MIB)
