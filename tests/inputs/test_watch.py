import json

import pytest

from tailwatch.config.settings import Settings
from tailwatch.inputs import watch as watch_module
from tailwatch.inputs.decoding import Decoder
from tailwatch.inputs.watch import InputWatch
from tests.inputs.decoding.samples import NOW_MS, avro_event, json_event, records_of


def watched(values, group_by=(), **given):
    settings = Settings(group_by=group_by, input=given)
    decoder, records = Decoder(settings, compiled=False), records_of(values)
    watch = InputWatch(settings, decoder)
    watch.observe(records, decoder.decode(records, NOW_MS))
    return watch


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"group_by": "zoen"}, "group_by names 'zoen'"),
        ({"exclude": "zoen=eu"}, "exclude names 'zoen'"),
        ({"include": "zoen=eu"}, "include names 'zoen'"),
        ({"error": "zoen=eu"}, "error names 'zoen'"),
        ({"label": "z=zoen"}, "label names 'z' (from the field 'zoen')"),
        ({"route_field": "zoen"}, "route_field names 'route' (from the field 'zoen')"),
        ({"trace_field": "zoen"}, "trace_field names 'zoen'"),
        ({"service_field": "zoen", "default_service": "a"}, "service_field names 'zoen'"),
    ],
)
def test_a_name_that_is_never_seen_gets_a_warning(settings, named):
    values = [json_event()] * 9 + [json_event(zone="eu")]
    assert watched(values, **settings).warnings() == [f"{named}, but none of the 10 events looked at has it"]
    assert watched(values, **json.loads(json.dumps(settings).replace("zoen", "zone"))).warnings() == []


def test_the_series_show_a_label_that_the_sample_missed(monkeypatch):
    monkeypatch.setattr(watch_module, "_ENOUGH_EVENTS", 1)
    monkeypatch.setattr(watch_module, "_LATER_EVENTS", 1)
    values = [json_event()] * 99 + [json_event(zone="eu", why="timeout")]
    assert watched(values, "zone", error="why~.+").warnings() == []


def test_fields_are_not_missed_in_our_own_events_nor_a_presets_optional_ones():
    assert watched([avro_event(labels={"zone": "eu"})] * 9, "zone", service_field="app").warnings() == []
    line = json.dumps({"start_time": NOW_MS, "duration": 12}).encode()
    assert watched([line] * 9, preset="envoy-json").warnings() == []


@pytest.mark.parametrize(
    ("took", "unit", "advice"),
    [
        (0.25, {}, "0.25 ms; if 'took' is in a larger unit than ms"),
        (25, {"latency_unit": "us"}, "0.025 ms; if 'took' is in a larger unit than us"),
        (25_000, {}, "25000 ms; if 'took' is in a smaller unit than ms"),
        (25, {"latency_unit": "s"}, "25000 ms; if 'took' is in a smaller unit than s"),
        (0.25, {"latency_unit": "ms"}, None),
        (25, {}, None),
        ("25s", {}, None),
    ],
)
def test_latencies_that_suggest_another_unit_get_a_warning(took, unit, advice):
    warnings = watched([json_event(took=took)] * 9, latency_field="took", **unit).warnings()
    assert warnings == ([f"the median latency is {advice}, set latency_unit"] if advice else [])


def test_times_that_all_fall_in_1970_get_a_warning():
    (warning,) = watched([json_event(timestamp=46_027.4)]).remaining_warnings()
    assert warning.startswith("the latest time is 1970-01-01T00:00:46.027Z; check time_unit")


def test_warnings_come_due_after_a_while_and_only_once(monkeypatch):
    watch = watched([json_event()] * 9, "zone")
    assert watch.due_warnings() == []
    monkeypatch.setattr(watch_module, "_ENOUGH_S", 0)
    assert (len(watch.due_warnings()), watch.due_warnings(), watch.remaining_warnings()) == (1, [], [])
