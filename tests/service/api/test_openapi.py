import json
import re
import subprocess
import sys
from importlib import import_module

import httpx

from kernelwright.service.settings import Settings, variable
from tests.service.api.helpers import LINE, ROOT, ok, predict

DOCUMENT = ROOT / "openapi.json"


def run_examples(client):
    """Each operation that has examples, with the examples of its path. Gives how many ran."""
    paths, ran = ok(client.get("/openapi.json"))["paths"], 0
    for path, method, operation in [(route, *entry) for route in paths for entry in paths[route].items()]:
        parts = [part for part in operation.get("parameters", ()) if part["in"] == "path" and "examples" in part]
        content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
        for example in content.get("examples", {}).values():
            url = path.format(**{part["name"]: part["examples"]["example"]["value"] for part in parts})
            reply = client.request(method, url, json=example["value"])
            assert reply.is_success, (url, reply.text)
            ran += 1
    return ran


def test_the_committed_document_is_the_apps(client):
    assert json.loads(DOCUMENT.read_text()) == ok(client.get("/openapi.json")), "Run `make openapi`."


def test_the_examples_run(client):
    assert run_examples(client) >= 10


def test_the_docs_page_loads_nothing_from_elsewhere(client):
    links = re.findall(r"""(?:src=|href=|url: )["']([^"']+)""", client.get("/docs").text)
    assert len(links) >= 3
    for link in links:
        assert re.match(r"/\w", link)
        assert client.get(link).status_code == 200


def test_the_settings_page_lists_each_setting():
    rows = re.findall(r"^\| `(KERNELWRIGHT_\w+)` \| (.*?) \| (.*) \|$", (ROOT / "docs/settings.md").read_text(), re.M)
    fields = {variable(name): field for name, field in Settings.model_fields.items()}
    assert {name: meaning for name, _, meaning in rows} == {name: fields[name].description for name in fields}
    for name, shown, _ in rows:
        if (field := fields[name]).default_factory is None and field.default:
            setting = name.removeprefix("KERNELWRIGHT_").lower()
            assert getattr(Settings(**{setting: shown.strip("`")}), setting) == field.default, name


def test_a_generated_client_fits_and_predicts(server, client, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = ["--path", DOCUMENT, "--meta", "none", "--output-path", "generated", "--config", "config.json"]
    command = [sys.executable, "-m", "openapi_python_client", "generate", "--fail-on-warning", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    monkeypatch.syspath_prepend(tmp_path)
    models = import_module("generated.models")
    fits, predictions = (import_module(f"generated.api.{name}") for name in ("fits.create_fit", "predictions.predict"))
    with httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http:
        generated = import_module("generated").Client(server.url).set_httpx_client(http)
        estimator = models.KernelRidge(bandwidth=2.0, ridge=models.Grid([0.01, 0.1]))
        request = models.FitRequest.from_dict({"model": "generated", "data": LINE, "target": "y"})
        request.estimator = estimator
        assert fits.sync(client=generated, body=request).result.estimator.ridge == 0.01
        found = predictions.sync("generated", client=generated, body=models.PredictRequest(x=[1.5, None]))
        assert found.predictions == predict(client, "generated", X=[1.5, None])["predictions"]
        assert predictions.sync("absent", client=generated, body=models.PredictRequest(x=[1])).code == "not_found"


def test_schemathesis_finds_no_fault(server, client, tmp_path):
    run_examples(client)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    options = ["--seed=1", "--max-examples=12", "--phases=examples,fuzzing", f"--checks={checks}", "--no-color"]
    options += ["--suppress-health-check=all", "--request-timeout=120", "--workers=1"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
    # The paths' examples lead to a model that exists, so deletions come last.
    for which, least in [("--exclude-method=DELETE", 200), ("--include-method=DELETE", 20)]:
        done = subprocess.run([*command, which], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6_000:] + done.stderr
        assert int(re.search(r"(\d+) generated", done.stdout)[1]) > least
