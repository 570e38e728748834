"""Small files in real tools' formats, each with the same ten requests. They are not in the repository."""

import json

import pytest

from tailwatch.config.settings import Settings
from tailwatch.inputs.decoding import Decoder
from tailwatch.inputs.files import file_records
from tests.inputs.decoding.samples import NOW_MS, records_of, rows_of
from tests.inputs.files.reading import read_all

LATENCIES_MS = [12, 15, 18, 21, 25, 31, 40, 55, 1250, 2400]
HOUR_MS = 3_600_000


def input_settings(flags):
    given = {}
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        name = flag.removeprefix("--").removeprefix("input-").replace("-", "_")
        given[name] = [*given.get(name, ()), value] if name in ("include", "exclude") else value
    return given


def as_on_a_topic(path, settings):
    if path.suffix == ".json":
        return [path.read_bytes()]
    if path.suffix == ".jsonl" or settings.input.line_pattern:
        return path.read_bytes().splitlines()
    # A table's header has no place on a topic, so a shipper makes an object of each row.
    batches = [found.records for found in file_records(path, settings)]
    return [records.value(row) for records in batches for row in range(len(records))]


def test_every_case_gives_its_ten_requests_as_a_file_and_on_a_topic(traces):
    folder = traces.parent / "inputs"
    if not folder.exists():
        pytest.skip(f"{folder} is absent")
    for case in json.loads((folder / "cases.json").read_text()):
        path, given = folder / case["file"], input_settings(case["flags"])
        found = read_all(path, **given)
        assert sorted(event.latency_ms for event in found.events) == LATENCIES_MS, path.name
        assert all(NOW_MS <= event.timestamp < NOW_MS + HOUR_MS for event in found.events), path.name
        assert len(set(found.series)) == 1, path.name

        settings = Settings(input=given)
        decoded = Decoder(settings).decode(records_of(as_on_a_topic(path, settings)), NOW_MS)
        expected = [(*event[:2], series) for event, series in zip(found.events, found.series, strict=True)]
        assert rows_of(decoded) == sorted(expected), path.name
