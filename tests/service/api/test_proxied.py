"""One server behind a proxy that serves it under a path."""

import re
import threading
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin

import httpx2
import pytest

from tests.service.api.helpers import LINE, fit_body, half_sent, ok, refusal
from tests.service.running import Server, command

PREFIX, KEY = "/team/models", "secret"


@pytest.fixture(scope="module")
def behind(tmp_path_factory):
    settings = {"root_path": f"{PREFIX}/", "api_keys": KEY, "drain_time": 1, "fit_workers": 1}
    with Server(tmp_path_factory.mktemp("proxied"), **settings) as running:
        yield running


@pytest.fixture(scope="module")
def outside(behind):
    class Stripping(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            with closing(HTTPConnection("127.0.0.1", behind.port)) as connection:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                connection.request(self.command, self.path.removeprefix(PREFIX), body, dict(self.headers))
                reply = connection.getresponse()
                self.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                return self.wfile.write(reply.read())

        do_GET = do_POST = do_PUT = forward

    with ThreadingHTTPServer(("127.0.0.1", 0), Stripping) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        with httpx2.Client(base_url=f"http://127.0.0.1:{proxy.server_port}", trust_env=False, timeout=60) as client:
            yield client
        proxy.shutdown()


@pytest.mark.parametrize("page", ["/", "/docs"])
def test_the_pages_find_their_files_without_a_key(outside, page):
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", outside.get(PREFIX + page).text)
    assert len(links) >= 3
    assert {outside.get(urljoin(PREFIX + page, link)).status_code for link in links} == {200}
    assert ok(outside.get(f"{PREFIX}/openapi.json"))["servers"] == [{"url": PREFIX}]


def test_locations_routes_keys_and_errors_are_as_at_the_root(outside):
    def call(method, path, **body):
        return outside.request(method, path, headers={"Authorization": f"Bearer {KEY}"}, **body)

    where = call("POST", f"{PREFIX}/v1/fits?wait=0", json=fit_body("m")).headers["location"]
    assert ok(call("GET", f"{where}?wait=60"))["state"] == "succeeded"
    ok(call("GET", call("POST", f"{PREFIX}/v1/datasets", json={"data": LINE}).headers["location"]))
    assert ok(call("POST", f"{PREFIX}/v1/models/m/predict", json={"X": [1]}))["version"] == 1
    assert ok(call("GET", f"{PREFIX}/v2/models/absent"), 404).keys() == {"error"}
    assert "takes GET, HEAD, POST" in refusal(call("PUT", f"{PREFIX}/v1/fits"), 405)
    refusal(outside.get(f"{PREFIX}/v1/models"), 401)
    ok(outside.get(f"{PREFIX}/readyz"))


def test_a_root_path_must_be_a_path(tmp_path):
    assert "a path such as /models" in command("serve", data_dir=tmp_path, root_path="https://host/models").stderr


def test_an_upload_that_outlasts_the_drain_gets_503(behind):
    with half_sent(behind, "/v1/datasets", 100, b"x,y", KEY) as stalled, behind.client() as client:
        ok(client.get("/healthz"))
        behind.process.terminate()
        reply = stalled.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 503 ")
    assert b"retry-after" in reply
    assert b'"code":"unavailable"' in reply
    assert behind.process.wait(60) == 0
    assert "traceback" not in behind.log
