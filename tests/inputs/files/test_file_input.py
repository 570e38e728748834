import gzip
import time

import pytest

from tailwatch.cli.file_input import read_events
from tailwatch.config.settings import Settings
from tailwatch.model.errors import TailwatchError

HEADER = "timestamp,service,latency_ms\n"
GOOD, BAD = "1767607200000,a,1\n", "1767607200000,a,slow\n"


@pytest.fixture
def count_events(tmp_path):
    def count(content, **mapping):
        (tmp_path / "in.csv").write_text(content)
        return sum(map(len, read_events(Settings(input=mapping), [tmp_path / "in.csv"])))

    return count


def test_the_first_bad_rows_are_shown_by_line_and_all_are_counted(count_events, capsys):
    assert count_events(HEADER + GOOD + BAD * 25) == 1
    printed = capsys.readouterr()
    *shown, summary = printed.err.splitlines()
    assert (len(shown), printed.out) == (10, "")
    assert shown[0].endswith("in.csv, line 3: the latency 'slow' is not a number")
    assert summary == "Skipped 25 bad rows: 25 bad_latency."


def test_a_row_from_the_far_future_is_a_bad_row_as_in_the_worker(count_events, capsys):
    assert count_events(f"{HEADER}{GOOD}{int(time.time() + 86_400) * 1000},a,1\n") == 1
    assert "1 future" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "mapping", "message"),
    [
        ("", {}, "there are no events"),
        (HEADER, {}, "there are no events"),
        (HEADER + "1767607200,a,1\n" * 3, {}, "line 2: .* looks like seconds.*none of the 3 rows"),
        (HEADER + GOOD, {"include": "service=b"}, "left out all 1 events"),
    ],
)
def test_input_with_no_event_in_it_is_an_error(count_events, content, mapping, message):
    with pytest.raises(TailwatchError, match=message):
        count_events(content, **mapping)


def test_a_long_file_of_bad_rows_is_refused_before_its_end(tmp_path):
    (tmp_path / "bad.gz").write_bytes(
        gzip.compress((HEADER + BAD.replace("a", "a" * 200) * 20_000).encode())[:-9]
    )
    with pytest.raises(TailwatchError, match="rows read is valid"):
        next(read_events(Settings(), [tmp_path / "bad.gz"]))


@pytest.mark.parametrize("second", ["missing.csv", "other-columns.csv", "bad-rows.csv"])
def test_a_fault_in_a_later_file_is_found_before_any_event_is_given(tmp_path, second):
    (tmp_path / "good.csv").write_text(HEADER + GOOD)
    (tmp_path / "other-columns.csv").write_text("a,b\n1,2\n")
    (tmp_path / "bad-rows.csv").write_text(HEADER + BAD)
    with pytest.raises(TailwatchError, match=second):
        next(read_events(Settings(), [tmp_path / "good.csv", tmp_path / second]))
