"""From the settings and a schema to a plan: gives each named field a cell, and picks the walker."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from tailwatch.config.field_syntax import ANY_PART, ANY_REST, parse_line_pattern, parse_route
from tailwatch.config.inputs import InputSettings, Unit
from tailwatch.digest.arrays import Ints
from tailwatch.formats.writer_schema import WriterSchema
from tailwatch.inputs.decoding.plans.avro import plan_avro
from tailwatch.inputs.decoding.plans.json import lone_json_event, plan_json
from tailwatch.inputs.decoding.plans.lines import plan_lines
from tailwatch.inputs.decoding.plans.plan import EventPlan, LoneEvent, Plan, Walker
from tailwatch.inputs.decoding.plans.table import NO_CELL, NoPlan, PlanTable, WantedValue
from tailwatch.inputs.decoding.plans.table_cells import copy_columns, plan_columns
from tailwatch.inputs.decoding.plans.zones import zone_table
from tailwatch.inputs.fields import NamedField
from tailwatch.inputs.mapping import KAFKA_KEY, KAFKA_TIMESTAMP, FieldMapping
from tailwatch.inputs.paths import roots_of
from tailwatch.inputs.weights import TRACE_STATE
from tailwatch.native import routes
from tailwatch.native.key_table import FOR_WEIGHT
from tailwatch.native.timings import TimeCells, Timing
from tailwatch.native.walkers.avro_walker import walk_avro
from tailwatch.native.walkers.json_walker import walk_json
from tailwatch.native.walkers.line_walker import match_lines
from tailwatch.native.walkers.protobuf_walker import walk_protobuf

_UNIT_DIGITS: dict[Unit, int] = {"s": 9, "ms": 6, "us": 3, "ns": 0}
_NO_TIME = TimeCells(NO_CELL, NO_CELL, NO_CELL, 0)
_FROM_KAFKA = (KAFKA_KEY, KAFKA_TIMESTAMP)
_MADE_FOR_SPANS = {"timestamp", "latency_ms", "trace_id"}


class Planner:
    """Its methods raise NoPlan."""

    def __init__(self, settings: InputSettings, mapping: FieldMapping) -> None:
        self._settings, self._mapping = settings, mapping
        self._numbers = count(1)
        self._timing = [field for field in (mapping.start, mapping.end, mapping.latency) if field]
        labels = [name for name in mapping.wanted_labels if name not in mapping.made_labels]
        self._give_cells(_with_halves([*mapping.naming_paths, *mapping.weight_paths]), labels)

    def _give_cells(self, naming: list[str], labels: list[str]) -> None:
        self._naming = naming
        paths = dict.fromkeys([*naming, *_with_halves(field.path for field in self._timing)])
        self._cells = dict(zip(paths, count(0, 2)))
        self._label_cells = dict(zip(labels, count(2 * len(paths), 2)))
        self._wanted = WantedValue(
            below=frozenset((path, cell) for path, cell in self._cells.items() if path not in _FROM_KAFKA),
            exact=frozenset((("labels", name), cell) for name, cell in self._label_cells.items()),
        )

    def events(self) -> EventPlan:
        table, labels = PlanTable(), self._mapping.wanted_labels
        names = table.add_names(dict(zip(labels, count(1, 2))))
        return EventPlan(next(self._numbers), table.finish(names), 2 * len(labels))

    def json(self) -> Plan:
        path, inherited = self._settings.events_field, self._mapping.naming_roots
        write = partial(plan_json, wanted=self._wanted, events_field=path, inherited=inherited)
        return self._plan(walk_json, write, partial(lone_json_event, path))

    def avro(self, writer: WriterSchema) -> Plan:
        return self._plan(walk_avro, partial(plan_avro, schema=writer.definition, wanted=self._wanted))

    def protobuf(self, descriptor: Any) -> Plan:
        from tailwatch.inputs.decoding.plans.protobuf import plan_protobuf  # loads protobuf

        timing_cells = {self._cells[field.path] for field in self._timing}
        return self._plan(
            walk_protobuf, lambda table: plan_protobuf(table, descriptor, self._wanted, timing_cells)
        )

    def lines(self) -> Plan:
        """Only the fields that a line can have get cells, as each costs time."""
        pattern, own = self._settings.line_pattern or "", copy(self)
        fields = {*parse_line_pattern(pattern).groupindex, *_FROM_KAFKA}
        # A line that does not match has NULL in every cell, so a spare one in the key keeps it apart.
        own._give_cells([path for path in self._naming if roots_of(path) & fields], [*self._label_cells][:1])
        matcher, cells = plan_lines(pattern, own._wanted.members())
        cells += own._label_cells.values()
        return own._plan(partial(match_lines, matcher), lambda table: table.add(*map(table.fills, cells)))

    def columns(self, names: tuple[str, ...]) -> Plan:
        """Pass it through `with_table` for each batch."""
        cells = plan_columns(names, self._wanted)

        def write(table: PlanTable) -> int:
            return table.add(*map(table.fills, cells.values()))

        return self._plan(partial(copy_columns, cell_by_name=cells), write)

    def spans(self) -> Plan:
        from tailwatch.inputs.decoding.plans.otlp import SpanCells, lone_span, plan_otlp  # loads protobuf

        self._check_kafka_paths()
        if self._mapping.naming_roots & _MADE_FOR_SPANS or KAFKA_TIMESTAMP in self._naming:
            raise NoPlan
        table, places = PlanTable(), SpanCells.of(self._naming, self._mapping.naming_roots)
        root = plan_otlp(table, places)
        of_parts = dict(places.parts)
        named = [*places.attributes.items(), (TRACE_STATE, of_parts.pop("trace_state"))]
        parts = self._key_parts(table, named, of_parts.values())
        start, end = (_NO_TIME._replace(whole=cell) for cell in (places.start, places.end))
        timing = Timing(start, end, NO_CELL, 0, zone_table("UTC"))
        key_cell = places.attributes.get(KAFKA_KEY, NO_CELL)
        words, number = table.finish(root), next(self._numbers)
        of_many = (lone_span, places.leave_out_inner)
        return Plan(number, words, places.end + 2, walk_protobuf, timing, parts, key_cell, NO_CELL, *of_many)

    def _plan(
        self, walk: Walker, write: Callable[[PlanTable], int], lone_event: LoneEvent | None = None
    ) -> Plan:
        """`write` puts the walker's part into the table, and returns where it starts."""
        self._check_kafka_paths()
        is_indirect = any(field.capture or field.otherwise for field in self._timing)
        if is_indirect or (self._settings.events_field and not lone_event):
            raise NoPlan
        table, mapping, cells = PlanTable(), self._mapping, self._cells
        root = write(table)
        parts = self._key_parts(
            table, [(path, cells[path]) for path in self._naming], self._label_cells.values()
        )
        timing = Timing(
            self._time_cells(mapping.start),
            self._time_cells(mapping.end),
            cells[mapping.latency.path] if mapping.latency else NO_CELL,
            _UNIT_DIGITS[self._settings.latency_unit],
            zone_table(self._settings.time_zone),
        )
        key_cell, time_cell = (cells.get(path, NO_CELL) for path in _FROM_KAFKA)
        width = 2 * (len(cells) + len(self._label_cells))
        return Plan(
            next(self._numbers),
            table.finish(root),
            width,
            walk,
            timing,
            parts,
            key_cell,
            time_cell,
            lone_event,
        )

    def _check_kafka_paths(self) -> None:
        """A plan can take the record's key and timestamp only whole."""
        paths = [
            *self._mapping.naming_paths,
            *self._mapping.weight_paths,
            *(field.path for field in self._timing),
        ]
        if any(name in path and name != path for path in paths for name in _FROM_KAFKA):
            raise NoPlan

    def _time_cells(self, field: NamedField | None) -> TimeCells:
        if field is None:
            return _NO_TIME
        halves = [self._cells[half] for half in field.path.split("+")]
        date, clock = halves if len(halves) == 2 else (NO_CELL, NO_CELL)
        return TimeCells(self._cells[field.path], date, clock, _UNIT_DIGITS[self._settings.time_unit])

    def _key_parts(self, table: PlanTable, named: list[tuple[str, int]], other_cells: Iterable[int]) -> Ints:
        templates, wildcards = [], {ANY_PART: routes.ANY_PART, ANY_REST: routes.ANY_REST}
        for parts in map(parse_route, self._settings.routes):
            templates += [len(parts), *(wildcards.get(part) or table.add_names({part: 1}) for part in parts)]
        # Of these, a key holds only the part that matters.
        reduced: dict[str | None, int] = dict.fromkeys(self._paths_for_weight_only(), FOR_WEIGHT)
        reduced[self._path_for_route_only()] = table.add(*templates, 0)
        table.filled.update(cell for path, cell in named if path in _FROM_KAFKA)
        of_key = [
            *((cell, reduced.get(path, 0)) for path, cell in named),
            *((cell, 0) for cell in other_cells),
        ]
        of_key.sort(key=lambda part: part[1] != FOR_WEIGHT)
        return np.array([part for part in of_key if part[0] in table.filled], np.int64).ravel()

    def _paths_for_weight_only(self) -> set[str]:
        if set(self._settings.weight_field or "") & set("~+"):
            return set()
        return {*self._mapping.weight_paths}.difference(_with_halves(self._mapping.naming_paths))

    def _path_for_route_only(self) -> str | None:
        """Where anything else looks at the same field, its raw value must be in the key."""
        mapping, route = self._mapping, self._mapping.route
        others = [
            mapping.service,
            *(mapping.made_labels.get(name, NamedField(name)) for name in mapping.wanted_labels),
        ]
        raw_paths = _with_halves(path for field in others if field is not route for path in field.paths)
        raw_paths += _with_halves(mapping.weight_paths)
        is_direct = route and not route.capture and route.path not in _with_halves(route.paths[1:])
        return route.path if route and is_direct and route.path not in raw_paths else None


def _with_halves(paths: Iterable[str]) -> list[str]:
    """`date+time` is a field of that name, or else those two."""
    return list(dict.fromkeys(part for path in paths for part in (path, *path.split("+"))))
