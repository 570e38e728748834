"""An edited objective's budget, read back from the topics of a real worker."""

import json
import signal

import pytest

from tailwatch.model.times import format_time
from tests.support.job import avro_event, json_lines, metric, tailwatch
from tests.support.programs import wait_for

SERVICES = ("shop", "search", "cart")


def test_after_an_edit_the_metrics_and_the_report_give_one_budget(job):
    config = job.directory / "settings.yaml"

    def configure(threshold, **others):
        objectives = [{"name": "tail", "threshold": threshold, "quantile": "p80"}]
        config.write_text(json.dumps({"objectives": objectives, "input": {"error": ["status=5*"]}, **others}))

    def wait_for_budgets(expected):
        def budgets():
            return [
                metric(worker, "tailwatch_error_budget_remaining_ratio", service_name=one) for one in SERVICES
            ]

        wait_for(lambda: budgets() == pytest.approx(expected), f"budgets of {expected}")

    # Each second has ten requests. In the seventh, all are slow; in the rest, one fails and two are slowish.
    usual = [(10.0, "200")] * 7 + [(550.0, "200")] * 2 + [(1.0, "500")]
    job.send(
        avro_event(job.past_ms + second * 1000, service, latency_ms, status=status)
        for second in range(15)
        for service in SERVICES
        for latency_ms, status in ([(900.0, "200")] * 10 if second == 6 else usual)
    )
    configure("500ms")
    with job.worker("--config", config) as worker:
        job.wait_for_total("rollups", 450)
        wait_for_budgets([1 - 52 / 30] * 3)
        seventh = {"from": format_time(job.past_ms + 6000), "to": format_time(job.past_ms + 7000)}
        configure("600ms", maintenance=[{"service": "shop", **seventh}])
        worker.process.send_signal(signal.SIGHUP)
        expected = [1 - 14 / 28, 1 - 24 / 30, 1 - 24 / 30]
        wait_for_budgets(expected)
        assert " WARNING " not in worker.log

    flags = ("--bootstrap", job.bootstrap, "--prefix", job.prefix, "--config", config)
    lines = json_lines(tailwatch("report", *flags, "--period", "30d", "--json"))
    reported = {line["service"]: line["budget_remaining"] for line in lines}
    assert [reported[service] for service in SERVICES] == pytest.approx(expected)
