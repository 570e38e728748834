"""OpenTelemetry spans: a Protobuf plan in which resources, scopes and events repeat."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, TracesData

from tailwatch.inputs.decoding.plans.protobuf import ProtobufPlanner
from tailwatch.inputs.decoding.plans.table import NO_CELL, PlanTable, WantedValue
from tailwatch.inputs.weights import SAMPLE_RATES, TRACE_STATE
from tailwatch.model.spans import SCALARS
from tailwatch.native import cells
from tailwatch.native.cells import Cells
from tailwatch.native.compiling import Bytes
from tailwatch.native.walkers import protobuf_walker as actions
from tailwatch.native.walkers.inner_spans import leave_out_inner_spans

_OLD_SCOPE_SPANS = 1000  # the number that `instrumentation_library_spans` had
_LINEAGE = ("span_id", "parent_span_id", "flags")
_SPAN_PARTS = {"span.name": "name", "span.status": "status.code", TRACE_STATE: "trace_state"}
_OWN_FIELDS = {"span.kind", *_SPAN_PARTS}


class SpanCells(NamedTuple):
    """The attributes' cells come first. Where a span lacks one, it gets its resource's."""

    attributes: dict[str, int]  # by path
    parts: dict[str, int]  # by path in the Span message
    lineage: dict[str, int]  # likewise, but no part of a key
    start: int
    end: int

    @classmethod
    def of(cls, paths: Iterable[str], roots: set[str]) -> "SpanCells":
        parts = ["kind", *(part for path, part in _SPAN_PARTS.items() if path in roots)]
        free = count(0, 2)
        cells_of = [{name: next(free) for name in names} for names in (paths, parts, _LINEAGE)]
        return cls(cells_of[0], cells_of[1], cells_of[2], next(free), next(free))

    def leave_out_inner(self, data: Bytes, walked: Cells, meanings: NDArray[np.int32]) -> None:
        servers = np.zeros(2 << len(meanings).bit_length(), np.int64)
        own, parent, flags = self.lineage.values()
        leave_out_inner_spans(data, walked, self.parts["kind"], own, parent, flags, servers, meanings)


def plan_otlp(table: PlanTable, places: SpanCells) -> int:
    planner = ProtobufPlanner(table, {places.start, places.end})
    parts = places.parts | places.lineage
    parts |= {"start_time_unix_nano": places.start, "end_time_unix_nano": places.end}
    span = planner.message(
        Span.DESCRIPTOR,
        WantedValue(below=frozenset(parts.items())).members(),
        {Span.ATTRIBUTES_FIELD_NUMBER: _attributes(planner, table, places.attributes)},
    )
    event = planner.field(actions.EVENT, detail=span)
    # A sample rate is seldom on a scope, so that is left to the plain decoder.
    rates = planner.pairs(dict.fromkeys(SAMPLE_RATES, (planner.defer, [])), _any_value(planner))
    library = planner.message(
        InstrumentationScope.DESCRIPTOR, {}, {InstrumentationScope.ATTRIBUTES_FIELD_NUMBER: rates}
    )
    of_scope = {ScopeSpans.SCOPE_FIELD_NUMBER: planner.field(actions.MESSAGE, detail=library)}
    scope = planner.message(ScopeSpans.DESCRIPTOR, {}, of_scope | {ScopeSpans.SPANS_FIELD_NUMBER: event})
    # What every span has of itself hides a resource's attribute of that name.
    inherited = {path: cell for path, cell in places.attributes.items() if path not in _OWN_FIELDS}
    shared = {Resource.ATTRIBUTES_FIELD_NUMBER: _attributes(planner, table, inherited)}
    resource = planner.message(Resource.DESCRIPTOR, {}, shared)
    fields = {
        ResourceSpans.RESOURCE_FIELD_NUMBER: planner.field(actions.RESOURCE, mark=1, detail=resource),
        ResourceSpans.SCOPE_SPANS_FIELD_NUMBER: planner.field(actions.MESSAGE, detail=scope),
        _OLD_SCOPE_SPANS: planner.defer,
    }
    group = planner.message(ResourceSpans.DESCRIPTOR, {}, fields)
    groups = planner.field(actions.GROUP, cell=2 * len(places.attributes), detail=group)
    top = planner.message(TracesData.DESCRIPTOR, {}, {TracesData.RESOURCE_SPANS_FIELD_NUMBER: groups})
    return planner.field(actions.MESSAGE, detail=top)


def lone_span(data: memoryview, extents: list[int]) -> bytes:
    """A record that holds only this span, and its resource."""
    span = data[extents[cells.EVENT_START] : extents[cells.EVENT_END]].tobytes()
    resource = data[extents[cells.RESOURCE_START] : extents[cells.RESOURCE_END]].tobytes()
    scope = _wrapped(ResourceSpans.SCOPE_SPANS_FIELD_NUMBER, _wrapped(ScopeSpans.SPANS_FIELD_NUMBER, span))
    group = _wrapped(ResourceSpans.RESOURCE_FIELD_NUMBER, resource) + scope
    return _wrapped(TracesData.RESOURCE_SPANS_FIELD_NUMBER, group)


def _attributes(planner: ProtobufPlanner, table: PlanTable, cell_by_path: Mapping[str, int]) -> int:
    values = {}
    for key, wanted in WantedValue(below=frozenset(cell_by_path.items())).members().items():
        mark = table.new_mark()  # for the value, and inside it for all of its types
        # Any other type counts as absent, so that a span gets its resource's value.
        types = {
            field.number: planner.scalar(field, wanted, mark)[0] if field.name in SCALARS else planner.defer
            for field in AnyValue.DESCRIPTOR.fields
        }
        value = planner.field(
            actions.MESSAGE, mark=mark, detail=planner.message(AnyValue.DESCRIPTOR, {}, types)
        )
        values[key] = value, [] if wanted.cell == NO_CELL else [wanted.cell, cells.NULL]
    return planner.pairs(values, _any_value(planner))


def _any_value(planner: ProtobufPlanner) -> int:
    return planner.field(actions.MESSAGE, detail=planner.message(AnyValue.DESCRIPTOR, {}))


def _wrapped(number: int, content: bytes) -> bytes:
    head, length = bytearray([number << 3 | actions.LENGTH_PREFIXED]), len(content)
    while length >= 0x80:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content
