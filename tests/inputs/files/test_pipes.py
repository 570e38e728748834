"""A pipe that stays open, as from `tail -F`."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tailwatch.config.settings import Settings
from tailwatch.inputs.files import read_file
from tests.inputs.decoding.samples import NOW_MS, event
from tests.support.outputs import read_committed
from tests.support.programs import wait_for

LINE = {"line_pattern": r"(?P<timestamp>\d+) (?P<service>\w+) (?P<latency_ms>\d+)"}


@pytest.mark.parametrize(
    ("opening", "row", "mapping"),
    [
        ("", json.dumps(event(latency_ms="%d")), {}),
        ("", json.dumps(event(latency_ms="%d"), indent=2), {}),
        ("timestamp,service,latency_ms\n", f'{NOW_MS},"a",%d', {}),
        ("", f"{NOW_MS} a %d", LINE),
    ],
    ids=["json", "indented", "csv", "text"],
)
def test_each_row_comes_through_before_the_next_is_written(opening, row, mapping):
    reading, writing = os.pipe()
    with (
        os.fdopen(reading, "rb"),
        os.fdopen(writing, "w", buffering=1) as pipe,
        closing(read_file(Path(f"/dev/fd/{reading}"), Settings(input=mapping))) as batches,
    ):
        pipe.write(opening)
        for number in range(2):
            print(row % number, file=pipe)
            assert next(batches).events.latency_ms.tolist() == [number]


def test_send_delivers_lines_while_its_input_is_open(job):
    flags = ("--bootstrap", job.bootstrap, "--input-topic", job.input, "--line-pattern", LINE["line_pattern"])
    command = [sys.executable, "-m", "tailwatch", "send", "-", *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as sender:
        for count in (1, 2):
            print(f"{NOW_MS} a 1", file=sender.stdin, flush=True)
            wait_for(lambda n=count: len(read_committed(job.bootstrap, job.input)) == n, "the line to arrive")
        assert sender.communicate()[0].startswith("Sent 2 events")
