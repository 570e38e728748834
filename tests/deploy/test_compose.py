"""The Compose stack without Docker: its commands and files, on the real programs, moved to loopback."""

import json
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tailwatch.runtime.wall_clock import now_ms
from tests.support.alertmanager import Alertmanager
from tests.support.job import Job, avro_event
from tests.support.programs import REPOSITORY, require, wait_for
from tests.support.prometheus import Prometheus
from tests.support.registry import MockRegistry
from tests.support.worker import Worker

DASHBOARD = json.loads((REPOSITORY / "deploy/compose/grafana/dashboards/tailwatch.json").read_text())
VARIABLES = {"job": "tailwatch", "service": ".*", "objective": ".*", "by": "service_name"}
VARIABLES |= {"__rate_interval": "1m", "__range": "5m"}


@pytest.fixture(scope="module")
def services():
    command = [require("docker-compose"), "config", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=REPOSITORY, capture_output=True, check=True).stdout)[
        "services"
    ]


def test_images_are_pinned_ports_are_on_loopback_and_servers_have_health_checks(services):
    assert len(services) == 8
    for name, service in services.items():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"]), name
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}, name
        assert "healthcheck" in service or "ports" not in service, name
        assert all(Path(volume["source"]).exists() for volume in service.get("volumes", ())), name


def test_the_rules_that_watch_the_worker():
    command = [require("promtool"), "test", "rules", Path(__file__).with_name("rules.test.yaml")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def dashboard_queries():
    for panel in DASHBOARD["panels"]:
        yield from (target["expr"] for target in panel.get("targets", ()))
    for variable in DASHBOARD["templating"]["list"]:
        if listed := re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]):
            yield f"count by ({listed[2]}) ({listed[1]})"


def test_the_stack_delivers_alerts_and_answers_every_dashboard_query(services, bootstrap, prefix, tmp_path):
    job = Job(bootstrap, prefix, tmp_path)
    ours = {
        "TAILWATCH_PREFIX": prefix,
        "TAILWATCH_INPUT_TOPIC": job.input,
        "TAILWATCH_WINDOW": "1s",
        "TAILWATCH_GRACE": "1s",
    }
    with ExitStack() as stack:
        registry = stack.enter_context(MockRegistry())
        alertmanager = Alertmanager(tmp_path / "alertmanager")
        moved = {
            "kafka:19092": bootstrap,
            "http://registry:8081": registry.url,
            "alertmanager:9093": alertmanager.url.removeprefix("http://"),
            "/etc/tailwatch": str(tmp_path),
        }

        def local(text):
            return re.sub("|".join(moved), lambda found: moved[found[0]], text)

        def mount(service, folder):
            for volume in services[service]["volumes"]:
                (folder / Path(volume["target"]).name).write_text(local(Path(volume["source"]).read_text()))

        def start(*command):
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
            stack.callback(process.kill)

        mount("alertmanager", alertmanager.directory)
        stack.enter_context(alertmanager)
        workers = []
        for name in ("worker-1", "worker-2"):
            mount(name, tmp_path)
            command, *flags = map(local, services[name]["command"])
            env = {key: local(value) for key, value in services[name]["environment"].items()} | ours
            workers.append(Worker(tmp_path / name, *flags, command=command, env=env).start())
            stack.callback(workers[-1].kill)
            moved[f"{name}:8460"] = f"127.0.0.1:{workers[-1].port}"
        mount("prometheus", tmp_path)
        prometheus = stack.enter_context(Prometheus(tmp_path))
        start(
            sys.executable,
            "-m",
            "tailwatch",
            *map(local, services["fleet"]["command"]),
            "--input-topic",
            job.input,
        )
        for worker in workers:
            worker.wait_ready()
        job.send([b"junk", *[avro_event(now_ms(), "stuck", 5000)] * 200])

        def answered(query):
            return prometheus.query(re.sub(r"\$(\w+)", lambda found: VARIABLES[found[1]], query))

        wait_for(lambda: alertmanager.active(service="stuck"), "the page")
        job.send([avro_event(now_ms(), "stuck", 30_000)] * 200)
        wait_for(lambda: "30,000 ms" in str(alertmanager.active(service="stuck")), "fresh figures")
        wait_for(lambda: alertmanager.active(alertname="TailwatchHeartbeat"), "the heartbeat")
        wait_for(lambda: len(answered("up == 1")) == 2, "both workers to be scraped")
        for query in dashboard_queries():
            wait_for(lambda query=query: answered(query), f"an answer to {query}")
        assert f"{prefix}.digests-value" in registry.subjects
