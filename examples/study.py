"""What the studies share: their command line, and a small client for the service."""

import argparse
import json
import os
import sys
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

DATA = Path(__file__).parent / "data"


def command_line(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--url", default="http://127.0.0.1:8000", help="the service; set KEY if it needs a key")
    parser.add_argument("--out", type=Path, default=Path("plots"), help="the folder for the plots")
    return parser


class Service:
    def __init__(self, url, out):
        self.url, self.out = url.rstrip("/"), out
        out.mkdir(parents=True, exist_ok=True)

    def send(self, path, body=None):
        headers = {"Authorization": f"Bearer {os.environ['KEY']}"} if "KEY" in os.environ else {}
        try:
            with urllib.request.urlopen(urllib.request.Request(f"{self.url}/v1/{path}", body, headers)) as reply:
                return reply.read()
        except urllib.error.HTTPError as error:
            sys.exit(f"{path}: {error.read().decode()}")
        except urllib.error.URLError as error:
            sys.exit(f"No service at {self.url} ({error.reason}). Start one with `make run`.")

    def get(self, path):
        return json.loads(self.send(path))

    def post(self, path, **fields):
        return json.loads(self.send(path, json.dumps(fields).encode()))

    def upload(self, name):
        """The id of the dataset."""
        return json.loads(self.send("datasets", (DATA / name).read_bytes()))["id"]

    def fit(self, **request):
        """The fit's result."""
        return self.post("fits?wait=900", **request)["result"]

    def plot(self, result, kind, name, **query):
        path = f"models/{ref(result)}/plots/{kind}.png?{urllib.parse.urlencode(query, doseq=True)}"
        (self.out / f"{name}.png").write_bytes(self.send(path))


def ref(result):
    return f"{result['model']}@{result['version']}"
