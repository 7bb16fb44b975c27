"""docker-compose.yml without Docker: its own commands, environment and health checks, as local processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from contextlib import ExitStack
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from app.demo.local import free_port
from tests.support.nextbuy import Client
from tests.support.operations import TRAINING_SECONDS
from tests.support.processes import Daemon, wait_until
from tests.support.servers import require_program

ROOT = Path(__file__).parents[2]
DOCKERFILE = (ROOT / "Dockerfile").read_text()


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    """The file as Compose understands it, away from any .env of the checkout's."""
    plugins = [ROOT / ".venv/compose/bin", "/usr/libexec/docker/cli-plugins", "/usr/lib/docker/cli-plugins"]
    program = require_program(
        "docker-compose", *(path for place in plugins for path in Path(place).glob("docker-compose"))
    )
    folder = tmp_path_factory.mktemp("compose")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    done = subprocess.run([program, "config", "--format", "json"], cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))


class Host:
    """Stands in for Docker: a volume is a folder, and each service has a free port on loopback."""

    def __init__(self, folder, services, postgres_programs):
        self.folder = folder
        self.ports = {usual: str(free_port()) for usual in ("8000", "5432", "6379")}
        self.path = os.pathsep.join(
            [str(Path(sys.executable).parent), str(postgres_programs), os.environ["PATH"]]
        )
        self.mounts = {
            mount["target"]: folder / mount["source"] for service in services for mount in service["volumes"]
        }
        for volume in self.mounts.values():
            volume.mkdir()

    def localise(self, text):
        text = re.sub(r"(?<=@)(postgres|redis)(?=:)|0\.0\.0\.0", "127.0.0.1", text)
        places = self.ports | {target: str(volume) for target, volume in self.mounts.items()}
        return re.sub(rf"(?<![\w/])({'|'.join(places)})\b", lambda found: places[found[0]], text)


class Container(Daemon):
    def __init__(self, host, service):
        super().__init__(host.folder)
        self.host, self.service, self.as_user = host, service, {}
        self.command = [host.localise(word) for word in service["command"]]
        self.environment = {"PATH": host.path, "OMP_NUM_THREADS": "1", "NEXTBUY_TEXT_ENCODER": "none"}
        self.environment |= {
            name: host.localise(value) for name, value in service.get("environment", {}).items()
        }

    def run(self, words):
        return subprocess.run(
            words, env=self.environment, cwd=self.folder, capture_output=True, text=True, **self.as_user
        )

    def launch(self, **options):
        if self.command[0] == "postgres":
            self._set_up_as_the_postgres_image_does()
        if self.command[0] == "redis-server":
            self.command += ["--bind", "127.0.0.1", "--port", self.host.ports["6379"]]
        return subprocess.Popen(
            self.command, env=self.environment, cwd=self.folder, **self.as_user, **options
        )

    def answers(self):
        form, *words = map(self.host.localise, self.service["healthcheck"]["test"])
        is_healthy = self.run(["sh", "-c", *words] if form == "CMD-SHELL" else words).returncode == 0
        time.sleep(0 if is_healthy else 1)
        return is_healthy

    def _set_up_as_the_postgres_image_does(self):
        data, user = self.host.mounts["/var/lib/postgresql/data"], self.environment["POSTGRES_USER"]
        if os.geteuid() == 0:
            shutil.chown(data, "nobody")
            self.as_user = {"user": "nobody"}
        self.environment |= {"PGDATA": str(data), "PGPORT": self.host.ports["5432"]}
        password = f"--pwfile={self.environment['POSTGRES_PASSWORD_FILE']}"
        script = f"""initdb --no-sync --encoding=UTF8 --auth=scram-sha-256 --username={user} {password}
            echo 'CREATE DATABASE {user}' | postgres --single postgres"""
        self.run(["sh", "-ec", script]).check_returncode()
        self.command += ["--listen_addresses=127.0.0.1", "--unix_socket_directories="]


def test_only_the_api_is_published_and_every_service_comes_back(compose):
    services = compose["services"]
    published = [
        (name, port["host_ip"], port["published"])
        for name in services
        for port in services[name].get("ports", [])
    ]
    assert published == [("api", "127.0.0.1", "8000")]
    for name in ("api", "worker", "postgres", "redis"):
        assert services[name]["restart"] == "unless-stopped"
    for name in ("postgres", "redis"):
        assert all(compose["networks"][network]["internal"] for network in services[name]["networks"])


def test_the_image_is_given_every_package_and_does_not_run_as_root():
    copied = {
        path
        for line in re.findall(r"^COPY (?!--)(.*) \S+$", DOCKERFILE, re.MULTILINE)
        for path in line.split()
    }
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"][
        "wheel"
    ]["packages"]
    assert (
        set(packages)
        <= copied
        == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    )
    assert all((ROOT / path).exists() for path in copied)
    assert re.findall(r"^USER (.*)", DOCKERFILE.rpartition("FROM ")[2], re.MULTILINE) == ["10001"]


def test_the_manuals_first_lines_lead_to_a_trained_shop(compose, postgres):
    require_program("redis-server")
    services = compose["services"]
    order = TopologicalSorter({name: service.get("depends_on", {}) for name, service in services.items()})
    load, show_key = re.findall(
        r"^docker compose exec api (.*)", (ROOT / "docs/deploy.md").read_text(), re.MULTILINE
    )[:2]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder).chmod(0o755)
        host = Host(Path(folder), services.values(), postgres.programs)
        containers = {name: Container(host, services[name]) for name in order.static_order()}
        for container in containers.values():
            if container.service["restart"] == "no":
                container.run(container.command).check_returncode()
            else:
                stack.enter_context(container)
        api, password_file = containers["api"], host.mounts["/secrets"] / "password"
        password = password_file.read_text().strip()
        containers["password"].run(containers["password"].command).check_returncode()
        assert password_file.read_text().strip() == password, "a second start keeps the password"
        assert "NOAUTH" in api.run(["redis-cli", "-p", host.ports["6379"], "ping"]).stdout

        api.run(shlex.split(load)).check_returncode()
        key = api.run(shlex.split(host.localise(show_key))).stdout.strip()
        client = stack.enter_context(Client(f"http://127.0.0.1:{host.ports['8000']}", key))
        run = wait_until(lambda: time.sleep(1) or client.ok("GET", "/status")["last_run"], TRAINING_SECONDS)
        assert (run["cause"], run["status"]) == ("first_model", "published"), run
        wait_until(lambda: client.ok("GET", "/recommend/u0")["model_version"] == run["version"])
        report = api.run(["nextbuy", "doctor"]).stdout
        assert {line.split()[0] for line in report.splitlines() if "Data folder" not in line} == {"ok"}, (
            report
        )
        for container in (api, containers["worker"]):
            assert password not in container.log
            assert key not in container.log
