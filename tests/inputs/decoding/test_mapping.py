import csv
import gzip
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.config.inputs import InputSettings
from tailwatch.config.load import load_settings
from tailwatch.inputs.mapping import FieldMapping
from tailwatch.model.columns import Event
from tailwatch.model.errors import TailwatchError
from tailwatch.model.validity import Invalid
from tests.inputs.decoding.samples import NOW_MS, event

POD = "~^(.+)-[^-]+-[^-]+$"


def mapped(record, group_by=(), **settings):
    mapping = FieldMapping(InputSettings(**settings), group_by)
    found = mapping.event(record)
    return found and mapping.with_evidence(found, record)


def fault(record, **settings):
    with pytest.raises(Invalid) as raised:
        mapped(record, **settings)
    return raised.value


def test_nested_fields_units_and_captures_make_an_event():
    record = {
        "at": NOW_MS // 1000,
        "http": {"took": 1500, "req.route": "/pay"},
        "pod": "cart-api-5d8f-x2x",
        "id": 7,
    }
    assert mapped(
        record,
        service_field="pod" + POD,
        time_field="at",
        time_unit="s",
        latency_field="http.took",
        latency_unit="us",
        trace_field="id",
        label=["route=http.req.route", "pod", "absent"],
    ) == Event(NOW_MS, 1.5, "7", "cart-api", {"route": "/pay", "pod": "cart-api-5d8f-x2x"})


def test_any_two_of_start_end_and_latency_give_the_third():
    record = {"service": "a", "from": (NOW_MS - 250) * 10**6 - 1, "to": NOW_MS * 10**6, "latency_ms": 100}
    assert mapped(record, start_field="from", time_field="to", time_unit="ns")[:2] == (NOW_MS, 250.000001)
    assert mapped(record, start_field="from", time_unit="ns")[:2] == (NOW_MS - 151, 100)
    assert fault(record, start_field="to", time_field="from", time_unit="ns").reason == "negative"


@pytest.mark.parametrize("seconds", [1.1, "1.1", " 1.10 ", "11e-1"])
def test_a_change_of_unit_does_not_push_a_latency_over_a_threshold(seconds):
    assert mapped(event(latency_ms=seconds), latency_unit="s").latency_ms == 1100


def test_fractions_of_a_second_keep_their_millisecond():
    for ms in range(NOW_MS, NOW_MS + 1000):
        assert mapped(event(timestamp=ms / 1000), time_unit="s").timestamp == ms


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-01-05T10:00:00Z",
        "2026-01-05 10:00:00",
        "2026-01-05T12:00:00.000999999+02:00",
        "2026/01/05 10:00:00",
        "Mon, 05 Jan 2026 10:00:00 GMT",
        "Mon Jan 05 2026 12:00:00 GMT+0200",
        "2026-01-05 10:00:00 UTC",
        f" {NOW_MS} ",
        f"{NOW_MS}.0",
        datetime(2026, 1, 5, 10, tzinfo=UTC),
    ],
)
def test_clear_spellings_of_a_time_agree(spelling):
    assert mapped(event(timestamp=spelling)).timestamp == NOW_MS


@pytest.mark.parametrize(
    ("spelling", "advice"),
    [
        ("05/01/2026 10:00:00", "ambiguous"),
        ("10:00:00", "ambiguous"),
        ("2026-01-05 10:00:00 CST", "2026-01-05T10:00:00Z"),
        ("soon", "neither a number"),
        (True, "neither a number"),
        (NOW_MS // 1000, "looks like seconds"),
        (NOW_MS * 1000, "time_unit"),
        (-1, "before 1970"),
    ],
)
def test_a_time_that_would_need_a_guess_is_refused(spelling, advice):
    assert advice in fault(event(timestamp=spelling)).detail


def test_a_missing_field_names_the_setting_and_the_fields_there_are():
    assert fault({"app": "a"}).detail.startswith(
        "there is no field 'service' among ['app']; set service_field"
    )
    assert "captures nothing in 'db'" in fault(event(pod="db"), service_field="pod" + POD).detail


def test_labels_become_text_and_a_field_stands_in_for_a_grouped_one():
    record = event(labels={"status": 200, "ok": True, "none": None}, region="eu", other="x")
    assert mapped(record, ["region"]).labels == {"status": "200", "ok": "true", "region": "eu"}


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({"include": "service=c*"}, "cart checkout"),
        ({"include": "service=c"}, ""),
        ({"include": ["service=cart", "service=ads"]}, "cart ads"),
        ({"include": ["service=c*", "route=/pay"]}, "checkout"),
        ({"include": "route="}, "ads"),
        ({"exclude": ["route~/(health|ready)z?", "service=ads"]}, "checkout"),
        ({"include": "service=c*", "exclude": "route=/pay"}, "cart"),
        ({"exclude": "route=/.a."}, "cart checkout ads"),
    ],
)
def test_filters_match_whole_values(settings, kept):
    routes = {"cart": {"route": "/healthz"}, "checkout": {"route": "/pay"}, "ads": {}}
    passed = [
        name for name, labels in routes.items() if mapped(event(service=name, labels=labels), **settings)
    ]
    assert passed == kept.split()


def test_a_filter_may_name_the_field_that_holds_the_service():
    assert mapped(event(app="cart"), service_field="app", include="app=cart").service == "cart"


def test_a_filter_can_leave_out_records_that_are_not_requests():
    assert mapped({"type": "startup"}, include="type=request") is None


def test_a_pattern_that_would_backtrack_for_ever_answers():
    assert (
        fault(event(service="a" * 100_000 + "!"), service_field="service~^((?:a+)+)$").reason == "no_service"
    )


@pytest.mark.parametrize(
    ("given_input", "advice"),
    [
        ({"service_field": "pod~(a"}, "not an RE2 pattern"),
        ({"service_field": "pod~a"}, "exactly one"),
        ({"include": "checkout"}, "NAME=VALUE"),
        ({"start_field": "a", "time_field": "b", "latency_field": "c"}, "at most two"),
        ({"format": "otlp", "latency_unit": "ns"}, "their own times"),
    ],
)
def test_a_bad_mapping_is_refused_at_start(given_input, advice):
    with pytest.raises(TailwatchError, match=advice):
        load_settings(None, {"input": given_input})


def test_a_variable_holds_one_filter_a_line(monkeypatch):
    monkeypatch.setenv("TAILWATCH_INPUT__EXCLUDE", "route~/a{1,2}\nservice=ads")
    assert load_settings(None, {}).input.exclude == ("route~/a{1,2}", "service=ads")


scalars = st.none() | st.booleans() | st.integers(-(2**64), 2**64) | st.floats() | st.binary(max_size=4)
dates = st.text("0123456789-/:.+ TZeGMJan", max_size=30)
anything = scalars | st.text(max_size=8) | dates | st.dictionaries(st.text(max_size=2), scalars, max_size=2)


@given(st.lists(st.tuples(st.sampled_from([*event(), "start"]), anything), max_size=8))
def test_any_value_in_any_field_gives_an_event_or_a_reason(changes):
    mappings = [
        {},
        {"start_field": "start", "latency_unit": "s"},
        {"start_field": "start", "time_field": "timestamp"},
    ]
    for name, value in changes:
        for settings in mappings:
            try:
                found = mapped(event(start=NOW_MS) | {name: value}, **settings)
            except Invalid:
                continue
            assert 0 <= found.latency_ms < float("inf")
            assert 0 <= found.timestamp < 2**48


def test_published_spans_map_to_the_events_made_from_them(traces):
    settings = InputSettings(
        service_field="PodName" + POD,
        time_field="EndTimeUnixNano",
        time_unit="ns",
        latency_field="Duration",
        latency_unit="us",
    )
    with gzip.open(traces / "events.csv.gz", "rt") as file:
        expected = {(int(time), service, float(ms)) for time, service, ms, *_ in list(csv.reader(file))[1:]}
    with gzip.open(traces / "raw-spans.csv.gz", "rt") as file:
        found = {
            (e.timestamp, e.service, e.latency_ms)
            for e in map(FieldMapping(settings).event, csv.DictReader(file))
        }
    assert len(found) > 1000
    assert found <= expected
