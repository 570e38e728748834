import csv
import io
import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import yaml
from typer.testing import CliRunner

from tailwatch.cli.main import build_app
from tailwatch.config.load import load_settings
from tailwatch.inputs.files import read_file
from tailwatch.model.errors import TailwatchError
from tests.inputs.test_presets import LINES
from tests.support.alertmanager import Receiver
from tests.support.job import avro_event

START_MS = 1767607200000
LATENCIES_MS = [20 + number % 50 for number in range(299)] + [640]


def run(*arguments, **options):
    result = CliRunner().invoke(build_app(("init", "check")), list(map(str, arguments)), **options)
    if result.exception:
        raise result.exception
    return result


def iso(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).isoformat()


def json_lines(make):
    return "".join(json.dumps(make(START_MS + 1000 * n, ms)) + "\n" for n, ms in enumerate(LATENCIES_MS))


def table(make):
    rows = list(map(json.loads, json_lines(make).splitlines()))
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=";")
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


SHAPES = {
    "own schema": json_lines(lambda at, ms: {"timestamp": at, "latency_ms": ms, "service": "shop"}),
    "nested, with units in names": json_lines(
        lambda at, ms: {
            "ts": at / 1000,
            "app": {"name": "shop"},
            "http": {"durationMicros": ms * 1000, "bytes": 7},
        }
    ),
    "start and end": json_lines(
        lambda at, ms: {"svc": "shop", "startedAt": iso(at - ms), "endedAt": iso(at)}
    ),
    "start and a duration": json_lines(
        lambda at, ms: {"service": "shop", "start": iso(at - ms), "took": f"{ms}ms"}
    ),
    "a list of events": json_lines(
        lambda at, ms: {"records": [{"time": iso(at), "application": "shop", "elapsed_s": ms / 1000}]}
    ),
    "JSON in a string": json_lines(
        lambda at, ms: {"time": iso(at), "log": json.dumps({"service": "shop", "latency_ns": ms * 10**6})}
    ),
    "a table with no service": table(
        lambda at, ms: {"date": iso(at)[:10], "time": iso(at)[11:19], "time-taken": ms}
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_printed_settings_read_the_file_rightly(shape, tmp_path):
    (tmp_path / "shop.log").write_text(SHAPES[shape])
    (tmp_path / "tailwatch.yaml").write_text(run("init", tmp_path / "shop.log").stdout)
    settings = load_settings(tmp_path / "tailwatch.yaml", {})
    batches = [batch.events for batch in read_file(tmp_path / "shop.log", settings)]
    events = [events.event(row) for events in batches for row in range(len(events))]
    expected = [(START_MS + 1000 * n, ms, "shop") for n, ms in enumerate(LATENCIES_MS)]
    assert [(event.timestamp, event.latency_ms, event.service) for event in events] == expected
    assert [(goal.service, goal.threshold) for goal in settings.objectives] == [
        (("shop",), 1000),
        (("*",), 1000),
    ]


def test_a_unit_that_nothing_gives_is_a_loud_guess_until_it_is_given():
    text = json_lines(lambda at, ms: {"time": iso(at), "service": "shop", "duration": ms / 1000})
    guessed = run("init", "-", input=text)
    assert "  # GUESS: nothing gives the unit of duration" in guessed.stdout
    assert "Warning: latency_unit: s is a guess" in guessed.stderr
    assert "2026-01-05T10:00:00Z  20 ms  shop" in guessed.stderr

    given = run("init", "-", "--latency-unit", "ms", "--threshold", "2s", input=text)
    assert "is a guess" not in given.stderr
    settings = yaml.safe_load(given.stdout)
    assert (settings["input"]["latency_unit"], settings["threshold"]) == ("ms", "2s")
    assert "objectives" not in settings


def test_routes_failures_and_few_labels_are_proposed_and_names_stay_text():
    def request(at, ms):
        number = at // 1000
        own = {
            "url": f"/users/{number}/cart" if number % 2 else "/",
            "status": 500 if number % 100 == 0 else 200,
        }
        labels = {"version": f"v{number % 3}", "zone": f"z{number}", "method": "GET" if number % 5 else "PUT"}
        return {"timestamp": at, "latency_ms": ms, "service": "a\nprefix: stolen\x1b[2J", **own, **labels}

    result = run("init", "-", input=json_lines(request))
    settings = yaml.safe_load(result.stdout)
    assert settings.keys() == {"input", "group_by", "objectives"}
    assert (settings["input"]["route_field"], settings["input"]["error"]) == ("url", ["status=5*"])
    assert settings["group_by"] == ["route", "version"]
    assert settings["input"]["routes"] == ["/", "/users/{id}/cart", "/**"]
    assert (settings["objectives"][1]["availability"], settings["objectives"][1]["by"]) == ("99.9%", [])
    assert "\x1b" not in result.stdout + result.stderr


@pytest.mark.parametrize("case", LINES)
def test_a_tools_own_output_gets_its_preset(case):
    lines = [LINES[case](status) for status in (200, 200, 503)]
    text = "\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines)
    result = run("init", "-", input=text)
    preset = "envoy" if case == "istio" else case.split()[0]
    assert yaml.safe_load(result.stdout)["input"]["preset"] == preset
    assert ("time_zone: UTC is a guess" in result.stderr) == (preset == "haproxy")


def test_a_record_that_shares_names_with_a_tool_does_not_get_its_preset_and_units():
    text = json_lines(lambda at, ms: {"ts": at / 1000, "duration": ms, "status": 200, "service": "shop"})
    settings = yaml.safe_load(run("init", "-", input=text).stdout)["input"]
    assert (settings.get("preset"), settings["latency_unit"]) == (None, "ms")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            "".join(
                f'::1 - - [05/Jan/2026:10:00:0{n} +0000] "GET / HTTP/1.1" 200 5 "-" "curl"\n'
                for n in range(5)
            ),
            "log no latency",
        ),
        (json_lines(lambda at, ms: {"time": iso(at), "wait": ms}), "give --latency-field.*time, wait"),
        ("", "empty"),
    ],
    ids=["no latency in the line", "no latency by name", "empty"],
)
def test_input_that_cannot_be_guessed_says_what_to_give(text, advice):
    with pytest.raises(TailwatchError, match=advice):
        run("init", "-", input=text)


def test_a_topic_gives_settings_that_check_accepts_and_whose_route_it_proves(job):
    job.send(
        [avro_event(job.past_ms + n, latency_ms=ms, region="ab"[n % 2]) for n, ms in enumerate(LATENCIES_MS)],
        timestamp=job.past_ms,  # or near each quarter hour, their age would look like a zone's offset
    )
    config = job.directory / "tailwatch.yaml"
    with Receiver() as pager:
        config.write_text(json.dumps({"notify": {"webhooks": {"pager": {"url": pager.url}}}}))
        secret = {"TAILWATCH_HTTP_TOKEN": "hush"}
        config.write_text(run("init", *job.flags, "--config", config, env=secret).stdout)
        assert "hush" not in config.read_text()
        checked = run("check", "--config", config, "--connect", "--send-test-alert").stdout
        assert [body["state"] for body in pager.bodies] == ["firing", "resolved"]
        assert "series: service, region" in checked
        assert "objective latency: matches 300 of the sample's 300 requests" in checked
        assert "warning" not in checked

        pager.respond = lambda body: 403
        with pytest.raises(TailwatchError, match=r"the check failed: target .*pager"):
            run("check", "--config", config, "--send-test-alert")
    with pytest.raises(TailwatchError, match=f"did you mean {job.input}"):
        run("init", "--bootstrap", job.bootstrap, "--input-topic", job.input + "n")


def test_a_terminal_is_not_shown_the_secrets_among_the_given_settings(tmp_path):
    hook = {"format": "slack", "url": "https://example.com/hush-1"}
    given = {"http_token": "hush-2", "kafka": {"client_id": "ours"}, "notify": {"webhooks": {"chat": hook}}}
    (config := tmp_path / "given.yaml").write_text(yaml.dump(given))
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "tailwatch", "init", "--expand", "--preset", "k6", "--config", config]
    subprocess.run(command, stdout=terminal, check=True)
    os.close(terminal)
    shown = os.read(screen, 4000).decode()
    os.close(screen)
    assert "hush" not in shown
    assert "# notify.webhooks.chat.url is a secret" in shown
    assert yaml.safe_load(shown)["kafka"] == given["kafka"]
