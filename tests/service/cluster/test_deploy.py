"""The compose file and the Kubernetes manifests, against their own tools' schemas."""

import json
import subprocess

import kubernetes_validate
import pytest
import yaml

from kernelwright.service.settings import Settings, variable
from tests.service.cluster.programs import ROOT, program

MANIFESTS = [
    document
    for path in sorted((ROOT / "deploy/kubernetes").iterdir())
    for document in yaml.safe_load_all(path.read_text())
]
SECRETS = dict.fromkeys(["KERNELWRIGHT_API_KEYS", "POSTGRES_PASSWORD", "STORAGE_SECRET"], "a-secret-for-this-test")


def compose(env):
    command = [program("docker-compose"), "--file", ROOT / "deploy/compose.yaml", "config", "--format", "json"]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def check_settings(variables):
    names = {variable(name): name for name in Settings.model_fields}
    Settings(**{names[name]: value for name, value in variables.items() if name.startswith("KERNELWRIGHT_")})


def test_the_compose_file_is_valid_and_has_no_default_secret():
    result = compose(SECRETS)
    assert result.returncode == 0, result.stderr
    check_settings(json.loads(result.stdout)["services"]["api"]["environment"])
    for missing in SECRETS:
        assert missing in compose(SECRETS | {missing: ""}).stderr


def test_one_service_builds_the_image_and_none_pulls_it():
    services = json.loads(compose(SECRETS).stdout)["services"]
    ours = [service for service in services.values() if service["image"] == "kernelwright:cluster"]
    assert sorted("build" in service for service in ours) == [False, False, False, True]
    assert {service["pull_policy"] for service in ours} == {"never"}


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: f"{each['kind']} {each['metadata']['name']}")
def test_a_manifest_fits_the_schema(manifest):
    kubernetes_validate.validate(manifest, "1.34", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"misspelt": 1}, "1.34", strict=True)
    if manifest["kind"] == "ConfigMap":
        check_settings(manifest["data"])
