"""No container engine runs here. These tests hold the files in deploy/ to the product and to each other."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from dragoman.catalog.config_file import load_config
from dragoman.cli.commands import app
from dragoman.store.buckets import open_bucket
from dragoman.store.postgres import postgres_engine
from tests.support.gateway import ROOT

DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
OBJECTS = {each["kind"]: each for each in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())}
POD = OBJECTS["StatefulSet"]["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
CLOSING_SECONDS = 30


def instruction(name):
    return re.findall(rf"(?m)^{name} (.*)", DOCKERFILE)[-1]


def test_the_images_command_is_one_of_ours_and_listens_on_its_port():
    command, bound, _ = app.parse_args(json.loads(instruction("CMD")), exit_on_error=False)
    assert command.__name__ == "serve" and bound.arguments["host"] == "0.0.0.0"
    assert bound.arguments["port"] == int(instruction("EXPOSE")) == CONTAINER["ports"][0]["containerPort"]


def test_what_the_image_copies_exists_and_is_not_ignored():
    copied = {name for line in re.findall(r"(?m)^COPY (?!--)(.*)", DOCKERFILE) for name in line.split()[:-1]}
    assert copied == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert all((ROOT / name).exists() for name in copied)


def test_the_health_check_tells_a_gateway_from_none(gateway, closed_port):
    *_, script = json.loads(instruction("HEALTHCHECK").partition("CMD")[2])
    for port, status in ((gateway.port, 0), (closed_port, 1)):
        command = [sys.executable, "-c", script.replace("8400", str(port))]
        assert subprocess.run(command, capture_output=True).returncode == status


@pytest.mark.parametrize("probe", ["startupProbe", "readinessProbe", "livenessProbe"])
def test_probes_need_no_key(gateway, probe):
    assert gateway.get(CONTAINER[probe]["httpGet"]["path"], key="").status == 200


def test_every_variable_is_a_documented_one():
    files = [DEPLOY / name for name in ("Dockerfile", "compose.yaml", "kubernetes.yaml")]
    used, known = (
        {name for path in paths for name in re.findall(r"DRAGOMAN_\w+", path.read_text())}
        for paths in (files, [ROOT / "docs/configuration.md"])
    )
    assert used and used <= known


def test_each_node_keeps_its_data_on_a_volume_of_its_own():
    volume = instruction("VOLUME")
    assert Path(re.search(r"DRAGOMAN_DATA_DIR=(\S+)", DOCKERFILE)[1]).is_relative_to(volume)
    nodes = re.findall(r"server (\w+):8400", (DEPLOY / "nginx.conf").read_text())
    assert nodes and all(SERVICES[name]["volumes"] == [f"{name}:{volume}"] for name in nodes)
    [claim] = OBJECTS["StatefulSet"]["spec"]["volumeClaimTemplates"]
    assert {"name": claim["metadata"]["name"], "mountPath": volume} in CONTAINER["volumeMounts"]
    assert instruction("USER") == "{runAsUser}:{runAsGroup}".format(**POD["securityContext"])


def test_the_urls_name_the_services_and_have_no_default_password():
    filled = {
        name: re.sub(r"\$\{\w+:\?[^}]*\}", "given", value)
        for name, value in SERVICES["node1"]["environment"].items()
    }
    url = postgres_engine(filled["DRAGOMAN_DATABASE_URL"]).url
    assert url.password == filled["DRAGOMAN_ADMIN_KEY"] == "given"
    assert url.username == url.database == SERVICES[url.host]["environment"]["POSTGRES_USER"]
    bucket = open_bucket(filled["DRAGOMAN_STORAGE_URL"]).config
    assert (bucket["secret_access_key"], bucket["endpoint"]) == ("given", "http://storage:8333")
    assert bucket["access_key_id"] == SERVICES["storage"]["environment"]["AWS_ACCESS_KEY_ID"]


def test_the_configs_load_and_their_drains_fit_the_grace_periods(tmp_path):
    (tmp_path / "pod.toml").write_text(OBJECTS["ConfigMap"]["data"]["dragoman.toml"])
    for path, grace in (
        (tmp_path / "pod.toml", POD["terminationGracePeriodSeconds"]),
        (DEPLOY / "dragoman.toml", int(SERVICES["node1"]["stop_grace_period"].removesuffix("s"))),
    ):
        server = load_config(path, {}).server
        assert server.drain_delay_seconds + server.drain_seconds + CLOSING_SECONDS <= grace
