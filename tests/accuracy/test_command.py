import math
from fractions import Fraction

import numpy as np
import pytest

from tailwatch.accuracy.audit import FEEDS
from tests.support.job import json_lines, tailwatch

LATENCIES = {
    "busy": np.random.default_rng(1).lognormal(3, 1, 20_000).round(3),
    "[red]quiet\x1b[2J": np.array([0.0, 0.0, 7.0]),
}


@pytest.fixture(scope="module")
def events(tmp_path_factory):
    path = tmp_path_factory.mktemp("accuracy") / "events.csv"
    rows = [
        f"{1_767_607_200_000 + 400 * number},{service},{value}\n"
        for service, values in reversed(LATENCIES.items())
        for number, value in enumerate(values)
    ]
    path.write_text("timestamp,service,latency_ms\n" + "".join(rows))
    return path


def findings(*arguments):
    return json_lines(tailwatch("accuracy", *arguments, "--json"))


def test_every_figure_agrees_with_one_worked_out_from_the_file(events):
    found = findings(events)
    assert [one["feed"] for one in found] == list(FEEDS) * 10
    assert len({one["estimate_ms"] for one in found[:4]}) == 4
    for one in found:
        values, q, estimate = np.sort(LATENCIES[one["service"]]), one["quantile"], one["estimate_ms"]
        exact = values[math.ceil(Fraction(str(q)) * len(values)) - 1]
        assert (one["count"], one["exact_ms"]) == (len(values), exact)
        assert one["low_ms"] <= exact <= one["high_ms"]
        assert one["value_error"] * exact == pytest.approx(abs(estimate - exact))
        assert one["value_error"] < 0.01
        assert one["rank_distance"] == max(0, (values < estimate).mean() - q, q - (values <= estimate).mean())


def test_a_coarse_digest_shows_a_larger_error(events):
    found = findings(events, "--digest-compression", "1", "--digest-cells", "1", "--digest-scale", "k0")
    assert max(one["value_error"] for one in found) > 0.02


def test_the_table_shows_names_as_plain_text(events):
    text = tailwatch("accuracy", events).stdout
    assert "busy: 20,000 events" in text
    assert r"[red]quiet\x1b[2J: 3 events" in text
    assert "within the digest's bounds in 40 of 40 answers" in text


def test_a_file_without_events_gets_one_line(tmp_path):
    (path := tmp_path / "empty.csv").write_text("timestamp,service,latency_ms\n")
    result = tailwatch("accuracy", path)
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1)


def test_real_traces_are_within_the_targets(traces):
    found = findings(traces / "events.csv.gz")
    assert sum(one["count"] for one in found[::20]) == 112_548
    assert all(one["low_ms"] <= one["exact_ms"] <= one["high_ms"] for one in found)
    assert max(one["value_error"] for one in found if one["quantile"] == 0.999) < 0.002
