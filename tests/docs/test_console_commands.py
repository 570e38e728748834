"""The manual's `console` blocks, as typed but for their addresses, on a broker of their own."""

import gzip
import re
import subprocess
from contextlib import ExitStack, suppress

import pytest

from tests.docs.pages import console_commands
from tests.docs.shell import Shell
from tests.support.job import Job, total
from tests.support.kafka import LIGHT_JVM, Broker
from tests.support.postgres import open_postgres
from tests.support.programs import REPOSITORY, require, wait_for

COMMANDS = list(dict.fromkeys(console_commands()))
SEND = "tailwatch send examples/events.csv --bootstrap localhost:9092"
RUN = "tailwatch run --bootstrap localhost:9092 --threshold 1s"
SPANS = "PodName,EndTimeUnixNano,Duration,TraceID\ncart-5d4f-x2x,1767607200000000000,1500,4bf9\n"

# How each command starts, and what it must print. The first that fits counts.
FINISHING = {
    "tailwatch replay --prefix": r"checkout +[\d,]+ .* (met|missed)",
    "tailwatch report .*--html": "Wrote january.html",
    "tailwatch report .*--csv": "tail,checkout,",
    "tailwatch report": r"checkout +[\d,]+ .* missed",
    "tailwatch query .*--by service": "tail budget spent",
    "tailwatch query .*--list-labels": "Services: checkout",
    "tailwatch replay": "1 events",
    "tailwatch status": "tailwatch is well",
    "tailwatch check --connect": "ok      services: checkout",
    "tailwatch query --service checkout --from 6h": "checkout: no requests",
    "tailwatch query .*--json": '"type":"query"',
    "tailwatch query": r"checkout: [\d,]+ requests",
    "tailwatch tail .*--exit-at-end": '"type":"window"',
    "tailwatch export .*psql": "COPY [1-9]",
    "tailwatch export": "Exported [1-9]",
    "psql": "checkout",
    "curl": '"type":"query"',
}
LASTING = {
    "tailwatch run": "Agent recovered",
    "tailwatch rollup": "Agent recovered",
    "tailwatch tail .*--from-start": "FIRING checkout",
    "python examples/consumer.py": '"p99.9_ms"',
}
# These need Docker, a cluster or many minutes.
NOT_RUN = ("docker ", "pip install", "python -m benchmarks", "make ", "helm install")


def expected(command, table):
    return next((printed for start, printed in table.items() if re.match(start, command)), None)


def wait_until_printed(text, process, printed, timeout_s=90):
    """If the process ends or hangs first, the failure shows all that it printed."""
    with suppress(TimeoutError):
        wait_for(lambda: text in printed() or process.poll() is not None, text, timeout_s)
    assert (text in printed(), process.poll()) == (True, None), printed()


pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """After the first steps of docs/start.md, with their worker still running."""
    directory = tmp_path_factory.mktemp("manual")
    (directory / "examples").symlink_to(REPOSITORY / "examples")
    (directory / "tailwatch.yaml").symlink_to(REPOSITORY / "examples" / "tailwatch.yaml")
    (directory / "spans.csv.gz").write_bytes(gzip.compress(SPANS.encode()))
    for program in ("curl", "jq"):
        require(program)
    with ExitStack() as stack:
        broker = stack.enter_context(Broker(directory / "kafka", jvm=LIGHT_JVM))
        variables = stack.enter_context(open_postgres()) | {"TAILWATCH_HTTP_TOKEN": "sesame"}
        shell = Shell(directory, broker.bootstrap, variables)
        job = Job(broker.bootstrap, "tailwatch", directory)
        for topic in ("eu.tailwatch.rollups", "us.tailwatch.rollups", "latency.daily"):
            job.create(topic)
        assert "Sent 4,800 events to latency-events." in shell.run(SEND)
        wait_until_printed("Agent recovered", *stack.enter_context(shell.start(RUN)), timeout_s=240)
        assert total(job.wait_for_total("rollups", 4800)) == 4800
        yield shell


def test_every_command_is_run_or_known_not_to_be():
    assert {SEND, RUN} <= set(COMMANDS)
    others = [one for one in COMMANDS if not (expected(one, FINISHING | LASTING) or one.startswith(NOT_RUN))]
    assert others == [SEND]


@pytest.mark.parametrize("command", [one for one in COMMANDS if expected(one, FINISHING)])
@pytest.mark.kafka
def test_a_command_that_finishes_succeeds(shell, command):
    assert re.search(expected(command, FINISHING), shell.run(command))


@pytest.mark.parametrize(
    "command",
    [one for one in COMMANDS if one != RUN and expected(one, LASTING) and not expected(one, FINISHING)],
)
@pytest.mark.kafka
def test_a_command_that_lasts_gets_to_work(shell, command):
    apart = {"TAILWATCH_HTTP": "127.0.0.1:0"} | ({"TAILWATCH_PREFIX": "other"} if " run " in command else {})
    with shell.start(command, **apart) as (process, printed):
        wait_until_printed(expected(command, LASTING), process, printed)


def test_make_knows_the_targets_and_helm_takes_the_values():
    substitutes = {"make ": "make --dry-run ", "helm install ": f"{require('helm')} template "}
    for start, substitute in substitutes.items():
        commands = [one.replace(start, substitute, 1) for one in COMMANDS if one.startswith(start)]
        assert commands
        subprocess.run(["bash", "-e", "-c", "\n".join(commands)], cwd=REPOSITORY, check=True)
