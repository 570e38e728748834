"""docs/start.md, from real nginx and from the OpenTelemetry SDK to a page in Alertmanager."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests
import yaml
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, StatusCode

from tailwatch.config.units import parse_latency_ms
from tests.docs.pages import block_with
from tests.docs.shell import Shell
from tests.support.alertmanager import Alertmanager
from tests.support.collector import collector_program
from tests.support.job import metric, total
from tests.support.programs import free_port, listening, require, wait_for

INIT, RUN = block_with("shell", "tailwatch init --bootstrap").splitlines()
QUICK = {"WINDOW": "1s", "GRACE": "1s", "IDLE_TIMEOUT": "2s"}


@pytest.fixture(scope="module")
def alertmanager(tmp_path_factory):
    with Alertmanager(tmp_path_factory.mktemp("alertmanager")) as running:
        yield running


def shell_for(job, alertmanager, **replacements):
    variables = {f"TAILWATCH_{name}": value for name, value in (QUICK | {"PREFIX": job.prefix}).items()}
    names = {"access-logs": job.input, "http://localhost:9093": alertmanager.url}
    return Shell(job.directory, job.bootstrap, variables, names | replacements)


def initialise(shell):
    shell.run(INIT)
    settings = yaml.safe_load((shell.directory / "tailwatch.yaml").read_text())
    return settings, parse_latency_ms(settings["objectives"][0]["threshold"])


def assert_all_took_the_compiled_path(shell, event_count):
    worker = SimpleNamespace(
        get=lambda path: (200, requests.get(f"http://{shell.http}{path}", timeout=30).text)
    )
    assert metric(worker, "tailwatch_events_total") == event_count
    assert metric(worker, "tailwatch_input_records_total") > 0
    assert metric(worker, "tailwatch_slow_path_records_total") == 0


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(self.headers.get("X-Work-Seconds", 0)))
        self.send_response(int(self.headers.get("X-Status", 200)))
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def shop_behind_nginx(shell):
    port, home = free_port(), shell.directory
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as shop:
        threading.Thread(target=shop.serve_forever, args=[0.02], daemon=True).start()
        temporary = "".join(
            f"{kind}_temp_path {home};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (home / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid {home}/nginx.pid; error_log stderr; events {{}}
            http {{
                {temporary}
                {shell.localise(block_with("nginx", "log_format timed"))}
                server {{ listen 127.0.0.1:{port};
                          location / {{ proxy_pass http://127.0.0.1:{shop.server_port}; }} }}
            }}""")
        try:
            with shell.start(f"{require('nginx', '/usr/sbin/nginx')} -e stderr -c {home}/nginx.conf"):
                wait_for(lambda: listening(port), "nginx")
                yield f"http://127.0.0.1:{port}"
        finally:
            shop.shutdown()


def test_an_nginx_log_pages_for_slow_and_for_failing_requests(job, alertmanager):
    require("kcat")
    shell = shell_for(job, alertmanager, **{"/var/log/nginx": job.directory})
    log = job.directory / "access.log"
    with ExitStack() as stack:
        url = stack.enter_context(shop_behind_nginx(shell))
        pool = stack.enter_context(ThreadPoolExecutor(4))

        def visit(paths, **headers):
            list(pool.map(lambda path: requests.get(url + path, headers=headers, timeout=60), paths))
            wait_for(lambda: log.read_text().count("\n") == len(paths), "nginx to log them")
            shell.run(block_with("shell", "kcat -P"))
            log.write_text("")

        visit([path for number in range(75) for path in (f"/orders/{number}?full=1", "/cart")])
        settings, threshold_ms = initialise(shell)
        assert (settings["input"]["preset"], settings["group_by"]) == ("nginx", ["route"])

        stack.enter_context(shell.start(RUN))
        job.wait_for_total("digests", 150)
        assert not job.read("alerts")
        visit(["/cart"] * 8, **{"X-Work-Seconds": str(threshold_ms / 1000 + 0.05)})
        wait_for(
            lambda: alertmanager.active(objective="latency", tailwatch=job.prefix), "a page for slowness"
        )
        visit(["/orders/7"] * 12, **{"X-Status": "503"})
        wait_for(
            lambda: alertmanager.active(objective="availability", tailwatch=job.prefix), "a page for failures"
        )

        digests = job.wait_for_total("digests", 170)
        assert total(digests, labels={"route": "/cart"}) == 83
        assert total(digests, labels={"route": "/orders/{id}"}) == 75
        assert total(digests, labels={"route": "/orders/{id}", "__error__": "true"}) == 12
        assert_all_took_the_compiled_path(shell, 170)


def test_spans_from_the_sdk_page_through_the_collector(job, alertmanager):
    port = free_port()
    shell = shell_for(job, alertmanager, **{"localhost:4318": f"127.0.0.1:{port}"})
    recipe = yaml.safe_load(shell.localise(block_with("yaml", "exporters: [kafka]")))
    recipe["exporters"]["kafka"]["traces"] = {"topic": job.input}
    (job.directory / "collector.yaml").write_text(yaml.safe_dump(recipe))
    provider = TracerProvider(resource=Resource({"service.name": "pay"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"http://127.0.0.1:{port}/v1/traces")))
    tracer = provider.get_tracer("pay")

    def serve(count, latency_ms, status=StatusCode.UNSET):
        trace_ids = []
        for number in range(count):
            end_ns = time.time_ns()
            route = {"http.route": ("/charge", "/refund")[number % 2]}
            span = tracer.start_span(
                "POST", kind=SpanKind.SERVER, attributes=route, start_time=end_ns - int(latency_ms * 1e6)
            )
            tracer.start_span("SELECT", kind=SpanKind.CLIENT).end()
            span.set_status(status)
            span.end(end_ns)
            trace_ids.append(f"{span.get_span_context().trace_id:032x}")
        assert provider.force_flush()
        return trace_ids

    with ExitStack() as stack:
        stack.enter_context(shell.start(f"{collector_program()} --config collector.yaml"))
        stack.callback(provider.shutdown)
        wait_for(lambda: listening(port), "the Collector")
        serve(200, latency_ms=40)
        settings, threshold_ms = initialise(shell)
        assert (settings["input"]["preset"], settings["group_by"], threshold_ms) == ("otlp", ["route"], 100)

        stack.enter_context(shell.start(RUN))
        job.wait_for_total("digests", 200)
        slow_trace_ids = serve(10, latency_ms=900)
        serve(1, latency_ms=2, status=StatusCode.ERROR)
        (page,) = wait_for(lambda: alertmanager.active(objective="latency", service="pay"), "a page")
        assert any(trace_id in str(page["annotations"]) for trace_id in slow_trace_ids)
        digests = job.wait_for_total("digests", 211)
        assert total(digests, labels={"route": "/charge", "__error__": "true"}) == 1
        assert_all_took_the_compiled_path(shell, 211)
