import json

import numpy as np
import pytest

from tailwatch.model.times import format_time
from tests.support.job import avro_event, json_lines, metric, tailwatch
from tests.support.programs import wait_for


def test_commands_the_api_and_metrics_count_a_real_workers_events_once_late_ones_included(job):
    rng = np.random.default_rng(3)
    times, latencies = job.past_ms + rng.integers(20_000, size=1200), rng.lognormal(4, 1.5, 1200)
    events = [
        avro_event(time, latency_ms=ms) for time, ms in zip(times.tolist(), latencies.tolist(), strict=True)
    ]
    job.send(events[:1000])
    start, end = job.past_ms + 3000, job.past_ms + 17_000
    with job.worker("--threshold", "300ms") as worker:
        job.wait_for_total("rollups", 1000)
        job.send(events[1000:])
        assert any(record["late"] for record in job.wait_for_total("rollups", 1200))
        job.wait_for_total("digests", 1200)
        served = worker.get(f"/api/v1/query?service=shop&from={format_time(start)}&to={format_time(end)}")[1]
        budget = pytest.approx(1 - (latencies > 300).mean() / 0.001)
        wait_for(lambda: metric(worker, "tailwatch_error_budget_remaining_ratio") == budget, "the budget")
        (drawn,) = json.loads(worker.get("/api/v1/budget?service=shop")[1])["objectives"]
    where = (
        "--bootstrap",
        job.bootstrap,
        "--prefix",
        job.prefix,
        "--service",
        "shop",
        "--threshold",
        "300ms",
    )
    (printed,) = json_lines(
        tailwatch("query", *where, "--from", format_time(start), "--to", format_time(end), "--json")
    )

    inside = latencies[(start <= times) & (times < end)]
    assert json.loads(served) == printed
    assert (printed["count"], printed["min_ms"], printed["max_ms"]) == (
        len(inside),
        inside.min(),
        inside.max(),
    )
    assert printed["over"][0]["count_bounds"] == [(inside > 300).sum()] * 2
    assert all(printed["records"].values())
    (reported,) = json_lines(tailwatch("report", *where, "--json"))
    assert reported["budget_remaining"] == drawn["budget_remaining"] == budget
