"""The procedures of docs/operations.md, as typed."""

import json
import signal
from datetime import UTC, datetime

import yaml

from tests.docs.pages import block_with
from tests.docs.shell import Shell
from tests.support.alertmanager import Receiver
from tests.support.job import json_lines, tailwatch
from tests.support.kafka import LIGHT_JVM
from tests.support.maven import classpath
from tests.support.programs import require, wait_for
from tests.support.worker import Worker

HOUR_MS = 3_600_000
KAFKA_TOOLS = {
    "kafka-topics.sh": "TopicCommand",
    "kafka-consumer-groups.sh": "consumer.group.ConsumerGroupCommand",
}


def iso(time_ms):
    return datetime.fromtimestamp(time_ms / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def requests_from(start_ms, count, took_us):
    return [json.dumps({"timestamp": start_ms + n, "service": "shop", "took": took_us}) for n in range(count)]


def test_a_stretch_is_repaired_without_a_second_page_and_the_job_is_then_removed(job):
    start_ms, config = job.past_ms, job.directory / "tailwatch.yaml"
    jars = classpath("org.apache.kafka:kafka-tools:4.1.1", "org.slf4j:slf4j-simple:1.7.36")
    java = (
        f"{require('java')} {' '.join(LIGHT_JVM)} -Dorg.slf4j.simpleLogger.defaultLogLevel=error -cp '{jars}'"
    )
    replacements = {
        "2026-01-05T10:00:00Z": iso(start_ms),
        "2026-01-05T11:00:00Z": iso(start_ms + HOUR_MS),
        "--prefix repair": f"--prefix {job.prefix}-repair",
        r"'tailwatch\.": rf"'{job.prefix}\.",
        **{script: f"{java} org.apache.kafka.tools.{name}" for script, name in KAFKA_TOOLS.items()},
    }
    shell = Shell(job.directory, job.bootstrap, replacements=replacements)

    with Receiver() as pager:
        targets = {"notify": {"webhooks": {"pager": {"url": pager.url}}}}
        settings = {
            **{"bootstrap": job.bootstrap, "prefix": job.prefix, "input_topic": job.input},
            **{"idle_timeout": "2s", "partitions": 1, "objectives": [{"threshold": "1s"}]},
            "input": {"latency_field": "took"},
        }

        def states():
            return [(body["state"], body["reason"]) for body in pager.bodies]

        # Read as milliseconds, every request is slow. Twenty truly are.
        config.write_text(yaml.safe_dump(settings | targets))
        job.send(requests_from(start_ms, 200, 40_000) + requests_from(start_ms, 20, 2_000_000))
        with Worker(job.directory / "worker", "--config", config) as worker:
            job.wait_for_total("rollups", 220)
            wait_for(states, "the first page")
            assert worker.stop() == 0

        settings["input"]["latency_unit"] = "us"
        maintenance = yaml.safe_load(shell.localise(block_with("yaml", "  - {from: 2026-01-05T10:00:00Z")))
        config.write_text(yaml.safe_dump(settings | targets | maintenance))
        (job.directory / "repair.yaml").write_text(yaml.safe_dump(settings))
        run, query = block_with("shell", "--config repair.yaml").splitlines()
        with shell.start(run):
            wait_for(
                lambda: "220 requests" in shell.run(f"{query} || true"), "the stretch to be counted again"
            )
        answer = json.loads(shell.run(f"{query} --json").splitlines()[-1])
        assert (answer["count"], answer["min_ms"], answer["max_ms"]) == (220, 40, 2000)
        assert [state for state, _ in states()].count("firing") == 1

        with Worker(job.directory / "worker", "--config", config) as worker:
            # A true incident, two hours on, is all that the budget knows of. It is still firing at the end.
            job.send(requests_from(start_ms + 2 * HOUR_MS, 150, 3_000_000))
            job.wait_for_total("rollups", 370)
            span = ("--from", iso(start_ms), "--to", iso(start_ms + 3 * HOUR_MS))
            (row,) = json_lines(tailwatch("report", "--config", config, *span, "--json"))
            assert (row["count"], row["bad_count"]) == (150, 150)
            wait_for(lambda: states()[-1][0] == "firing", "the page for it")

            config.write_text(yaml.safe_dump(settings | targets | {"objectives": []}))
            worker.process.send_signal(signal.SIGHUP)
            wait_for(lambda: states()[-1] == ("resolved", "removed"), "the page to be withdrawn")
            assert worker.stop() == 0

    def remains():
        groups = [group.group_id for group in job.admin.list_consumer_groups().result().valid]
        return {
            name
            for name in (*groups, *job.admin.list_topics(timeout=30).topics)
            if name.startswith(f"{job.prefix}.")
        }

    assert {f"{job.prefix}.changelog", f"{job.prefix}.ingest"} <= remains()
    shell.run(f"set -e\n{block_with('shell', 'kafka-topics.sh')}")
    wait_for(lambda: not remains(), "the topics and groups to go", 20)
    assert {job.input, f"{job.prefix}-repair.rollups"} <= set(job.admin.list_topics(timeout=30).topics)
