"""The Dockerfile, Compose file and Kubernetes manifests, as far as they can be checked with no engine."""

import copy
import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from nnscale_dask.jobs.cluster import _MALLOC

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
KUBERNETES = DEPLOY / "kubernetes"
KUBERNETES_VERSION = "1.32"
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
VERSION = PYPROJECT["project"]["version"]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
COMPOSE = (DEPLOY / "compose.yaml").read_text()
SERVICES = yaml.safe_load(COMPOSE)["services"]
KUSTOMIZATION = yaml.safe_load((KUBERNETES / "kustomization.yaml").read_text())
MANIFESTS = {
    f"{manifest['kind']}/{manifest['metadata']['name']}": manifest
    for name in KUSTOMIZATION["resources"]
    for manifest in yaml.safe_load_all((KUBERNETES / name).read_text())
}
CLUSTER = MANIFESTS["DaskCluster/nnscale"]["spec"]


def values_of(key, tree):
    """Every value stored under `key`, at any depth."""
    if isinstance(tree, dict):
        if key in tree:
            yield tree[key]
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from values_of(key, branch)


PODS = {spec["containers"][0]["name"]: spec for spec in values_of("spec", MANIFESTS) if "containers" in spec}


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def pod_environment(name):
    (container,) = PODS[name]["containers"]
    environment = {}
    for source in values_of("configMapRef", container):
        environment |= MANIFESTS[f"ConfigMap/{source['name']}"]["data"]
    return environment | {entry["name"]: entry.get("value") for entry in container.get("env", [])}


def test_the_image_is_pinned_and_runs_as_a_numbered_user():
    (base,) = instructions("FROM")
    assert re.fullmatch(r"python:3\.\d+\.\d+-slim-\w+(@sha256:\w+)?", base)
    assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", instructions("USER")[-1])


def test_the_image_turns_telemetry_off_and_tunes_malloc_as_a_local_cluster_does():
    environment = dict(pair.split("=") for line in instructions("ENV") for pair in line.split())
    assert environment.items() >= NO_TELEMETRY.items()
    assert {name: int(environment[name]) for name in _MALLOC} == _MALLOC


def test_the_build_context_admits_the_packages_and_nothing_by_default():
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    folders = PYPROJECT["tool"]["setuptools"]["package-dir"].values()
    assert rules[0] == "*"
    assert {f"!{name}" for name in [*folders, PYPROJECT["project"]["readme"]]} <= set(rules)


def test_the_lock_holds_only_exact_versions_and_satisfies_the_project():
    lines = [line for line in (DEPLOY / "requirements.txt").read_text().splitlines() if line[0] != "#"]
    assert [line for line in lines if not re.fullmatch(r"[\w.-]+==\d[\w.]*", line)] == []
    locked = dict(line.split("==") for line in lines)
    project = PYPROJECT["project"]
    wanted = project["dependencies"] + project["optional-dependencies"]["s3"]
    for requirement in map(Requirement, wanted + PYPROJECT["build-system"]["requires"]):
        version = locked.get(canonicalize_name(requirement.name))
        assert version, f"Regenerate the lock: it lacks {requirement}"
        assert version in requirement.specifier, f"Regenerate the lock: {version} is not {requirement}"


@pytest.fixture(scope="module")
def compose_config():
    """Have Compose validate and resolve a file's text, with only the given variables set."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            version = subprocess.run([*command, "version"], capture_output=True, text=True)
            if "Docker Compose" in version.stdout:  # Version 1 spells its name otherwise.
                break
    else:
        pytest.skip("needs `docker compose` or `docker-compose`, version 2 or later")

    def config(text, **variables):
        return subprocess.run(
            [*command, "--file", "-", "config", "--format", "json"],
            input=text,
            env={name: os.environ.get(name, "") for name in ["PATH", "HOME"]} | variables,
            cwd=DEPLOY,
            capture_output=True,
            text=True,
        )

    return config


def test_compose_accepts_the_file_and_publishes_two_ports_on_loopback(compose_config):
    result = compose_config(COMPOSE, NNSCALE_PREFECT_PORT="4300")
    assert (result.returncode, result.stderr) == (0, "")
    services = json.loads(result.stdout)["services"]
    ports = [port for ports in values_of("ports", services) for port in ports]
    assert {(port.get("host_ip"), port["published"], port["target"]) for port in ports} == {
        ("127.0.0.1", "4300", 4200),
        ("127.0.0.1", "8787", 8787),
    }
    origins = services["prefect-server"]["environment"]["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"]
    assert origins == "http://127.0.0.1:4300"


def test_compose_rejects_a_misspelt_key(compose_config):
    result = compose_config(COMPOSE.replace("cap_drop:", "cap_dorp:"))
    assert result.returncode != 0
    assert "cap_dorp" in result.stderr


def test_compose_gives_credentials_and_data_to_the_workers_alone(compose_config, tmp_path):
    result = compose_config(COMPOSE, AWS_SECRET_ACCESS_KEY="hush", NNSCALE_DATA=str(tmp_path))
    services = json.loads(result.stdout)["services"]
    for value in ["hush", tmp_path.name]:
        holders = {name for name, service in services.items() if value in json.dumps(service)}
        assert holders == {"prefect-worker", "dask-worker"}


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_is_unprivileged_private_and_silent(name):
    service = SERVICES[name]
    assert service["image"] == f"nnscale-dask:{VERSION}"
    assert service.get("user") in (None, "${NNSCALE_USER:-1000:1000}")
    assert service["cap_drop"] == ["ALL"]
    assert not {"privileged", "cap_add", "network_mode"} & service.keys()
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert service["environment"].items() >= NO_TELEMETRY.items()


def closed(schema):
    """Refuse the unknown keys that the API server would drop from a custom resource."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: closed(child) for name, child in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    return schema


@pytest.fixture(scope="module")
def validate():
    """Check a manifest strictly, against Kubernetes' schema or the one in the operator's wheel."""
    (path,) = [
        file for file in importlib.metadata.files("dask-kubernetes") if file.match("crds/daskcluster.yaml")
    ]
    definition = yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]
    schemas = {
        f"{definition['group']}/{version['name']}": closed(version["schema"]["openAPIV3Schema"])
        for version in definition["versions"]
    }

    def check(manifest):
        if manifest["kind"] == definition["names"]["kind"]:
            body = {key: manifest[key] for key in manifest.keys() - {"apiVersion", "kind", "metadata"}}
            jsonschema.Draft4Validator(schemas[manifest["apiVersion"]]).validate(body)
        else:
            kubernetes_validate.validate(manifest, KUBERNETES_VERSION, strict=True)

    return check


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_fits_its_schema(name, validate):
    validate(MANIFESTS[name])


@pytest.mark.parametrize("name", ["Deployment/prefect-worker", "DaskCluster/nnscale"])
def test_the_schemas_reject_a_misspelt_key(name, validate):
    manifest = copy.deepcopy(MANIFESTS[name])
    (container,) = next(values_of("containers", manifest))
    container["securityContext"]["readOnlyRootFileSystem"] = True
    with pytest.raises(jsonschema.ValidationError, match="'readOnlyRootFileSystem' was unexpected"):
        validate(manifest)


def test_the_kustomization_lists_every_file_and_this_version():
    assert {path.name for path in KUBERNETES.iterdir()} == {"kustomization.yaml", *KUSTOMIZATION["resources"]}
    assert [(image["name"], image["newTag"]) for image in KUSTOMIZATION["images"]] == [
        ("nnscale-dask", VERSION)
    ]


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs `kubectl`")
def test_kustomize_sets_the_image_in_every_pod():
    rendered = list(yaml.safe_load_all(subprocess.check_output(["kubectl", "kustomize", KUBERNETES])))
    (image,) = KUSTOMIZATION["images"]
    assert list(values_of("image", rendered)) == [f"{image['newName']}:{VERSION}"] * len(PODS)


def test_every_role_has_a_pod_and_a_compose_service():
    assert PODS.keys() == SERVICES.keys()


@pytest.mark.parametrize("name", PODS)
def test_a_pod_meets_the_restricted_standard_and_is_silent(name):
    pod = PODS[name]
    (container,) = pod["containers"]
    context = pod["securityContext"] | container["securityContext"]
    assert context["runAsNonRoot"]
    assert context["runAsUser"] > 0
    assert context["allowPrivilegeEscalation"] is False
    assert context["capabilities"] == {"drop": ["ALL"]}
    assert context["seccompProfile"] == {"type": "RuntimeDefault"}
    for key in ["hostNetwork", "hostPID", "hostIPC", "hostPort", "hostPath", "privileged"]:
        assert not list(values_of(key, pod))
    assert pod["automountServiceAccountToken"] is False
    assert container["image"] == "nnscale-dask"
    assert container["resources"]["limits"]["memory"]
    assert pod_environment(name).items() >= NO_TELEMETRY.items()


@pytest.mark.parametrize("name", PODS)
def test_a_pod_has_what_it_mounts_and_probes(name):
    pod = PODS[name]
    (container,) = pod["containers"]
    assert {mount["name"] for mount in container["volumeMounts"]} == {each["name"] for each in pod["volumes"]}
    assert all(f"PersistentVolumeClaim/{claim}" in MANIFESTS for claim in values_of("claimName", pod))
    ports = {port["name"] for port in container.get("ports", [])}
    assert {probe["port"] for probe in values_of("httpGet", container)} <= ports


def test_pods_give_credentials_and_data_to_the_workers_alone():
    for value in ["nnscale-s3", "nnscale-data"]:
        holders = {name for name, pod in PODS.items() if value in json.dumps(pod)}
        assert holders == {"prefect-worker", "dask-worker"}


def test_nothing_is_published_beyond_the_cluster():
    assert not {"Ingress", "HTTPRoute", "Secret"} & set(values_of("kind", MANIFESTS))
    services = [each["spec"] for each in MANIFESTS.values() if each["kind"] == "Service"]
    for service in [*services, CLUSTER["scheduler"]["service"]]:
        assert service["type"] == "ClusterIP"
        assert "externalIPs" not in service
    labels = MANIFESTS[f"Namespace/{KUSTOMIZATION['namespace']}"]["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"


def test_only_the_namespace_and_the_operator_may_connect():
    own, operator = [each["spec"] for each in MANIFESTS.values() if each["kind"] == "NetworkPolicy"]
    assert (own["podSelector"], own["ingress"]) == ({}, [{"from": [{"podSelector": {}}]}])
    service = CLUSTER["scheduler"]["service"]
    assert operator["podSelector"]["matchLabels"] == service["selector"]
    (rule,) = operator["ingress"]
    assert set(values_of("port", rule)) == set(values_of("port", service))
    # As two peers, either selector would be enough to get in.
    assert [set(peer) for peer in rule["from"]] == [{"namespaceSelector", "podSelector"}]
