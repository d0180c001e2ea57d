"""deploy/containers, checked without a container engine."""

import json
import re

import pytest
import yaml
from hosts import DEPLOY, require, run

pytestmark = pytest.mark.slow

CONTAINERS = DEPLOY / "containers"


def copied_into_image():
    lines = [line.split() for line in (CONTAINERS / "Dockerfile").read_text().splitlines()]
    return {source for words in lines if words[:1] == ["COPY"] for source in words[1:-1]}


def programs_in_image():
    return {path.name for source in copied_into_image() for path in DEPLOY.parent.glob(source)}


def test_the_build_context_is_exactly_what_the_image_copies():
    ignored = (CONTAINERS / "Dockerfile.dockerignore").read_text().splitlines()
    assert "*" in ignored
    assert {line[1:] for line in ignored if line.startswith("!")} == copied_into_image()
    assert all(any(DEPLOY.parent.glob(source)) for source in copied_into_image())


def test_the_image_has_the_library_that_rasterio_links_to():
    steps = (CONTAINERS / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    assert any(re.match(r"RUN .*apt-get install [^&]* libexpat1\b", step) for step in steps)


def test_the_compose_file_is_valid_and_publishes_no_port(tmp_path):
    require("docker-compose")
    env = {"DFCM_USER": "1000:1000", "DFCM_KEYS": str(tmp_path), "DFCM_DATA": str(tmp_path)}
    command = "docker-compose", "--profile", "client", "config", "--format", "json"
    services = json.loads(run(*command, env=env, cwd=CONTAINERS).stdout)["services"]
    assert services.keys() == {"scheduler", "worker", "client"}
    for service in services.values():
        assert (service["entrypoint"] or service["command"])[0] in programs_in_image()
        assert "ports" not in service


def test_the_kubernetes_objects_are_valid_and_start_the_images_scripts():
    require("kubernetes-validate")
    file = CONTAINERS / "kubernetes.yaml"
    _service, *workloads = yaml.safe_load_all(file.read_text())
    assert run("kubernetes-validate", "--strict", file).stdout.count("passed") == 4
    for workload in workloads:
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        assert container["command"][0] in programs_in_image()


def test_the_shell_scripts_pass_shellcheck():
    require("shellcheck")
    assert run("shellcheck", *DEPLOY.glob("*/*.sh"), *DEPLOY.glob("*/*.sbatch")).stdout == ""
