"""A file is cut into records, in batches of bounded size, and the worker's own decoder reads them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tailwatch.config.inputs import RegistrySettings
from tailwatch.config.settings import Settings
from tailwatch.digest.arrays import Ints
from tailwatch.inputs.decoding import Decoder
from tailwatch.inputs.files import binary
from tailwatch.inputs.files.header import WantedColumns
from tailwatch.inputs.files.json_documents import read_documents
from tailwatch.inputs.files.rows import Rows, rows_of_lines
from tailwatch.inputs.files.tables import read_table
from tailwatch.inputs.files.text import BLOCK_BYTES, STANDARD_INPUT, InputFile, open_file
from tailwatch.inputs.json_text import read_json
from tailwatch.inputs.mapping import FieldMapping
from tailwatch.inputs.watch import InputWatch
from tailwatch.model.columns import Events, Records, Reject
from tailwatch.model.validity import END_OF_TIME_MS, Invalid

__all__ = ["STANDARD_INPUT", "FileBatch", "FileRecords", "file_records", "read_file"]

_JSON_OPENING = re.compile(r"\{|\[\s*[{\[\]]|\[\s*$")
_JSON_LINE = re.compile(r'\[?\{".*\}\]?\s*')
_SPAN_BATCH = re.compile(r'"(?:resourceSpans|resource_spans|batches)"')
_CONTROL_CHARACTER = re.compile(rb"[\x00-\x08\x0e-\x1a]")
# The compiled decoder takes about as long to load as the plain one takes over this much.
_COMPILED_FROM_BYTES = 2 << 20


class FileRecords(NamedTuple):
    records: Records
    lines: Sequence[int] | Ints  # where each record starts, from 1
    faults: Sequence[Reject]  # by line: what could not be made into a record
    name: str
    bytes_read: int  # of the file as stored; 0 for a pipe
    settings: Settings  # to decode the records with


@dataclass(frozen=True)
class FileBatch:
    name: str
    events: Events
    rejects: list[Reject]  # `row` is the line, from 1
    excluded: int
    bytes_read: int
    warnings: list[str]


def read_file(
    path: Path, settings: Settings, now_ms: Callable[[], int] = lambda: END_OF_TIME_MS
) -> Iterator[FileBatch]:
    """Raises TailwatchError if the file as a whole is unfit. A pipe can stay open for days, hence a clock."""
    decoder, watch, is_compiled, decoded_bytes = None, None, False, 0
    for found in file_records(path, settings):
        batch_bytes = len(found.records.buffer)
        decoded_bytes += batch_bytes
        # A pipe that only trickles is never held up for the loading.
        pays_to_compile = decoded_bytes >= _COMPILED_FROM_BYTES and 4 * batch_bytes >= _COMPILED_FROM_BYTES
        if decoder is None or (pays_to_compile and not is_compiled):
            decoder, is_compiled = Decoder(found.settings, compiled=pays_to_compile), pays_to_compile
        watch = watch or InputWatch(found.settings, decoder)
        decoded = decoder.decode(found.records, now_ms())
        watch.observe(found.records, decoded)
        rejects = [reject._replace(row=int(found.lines[reject.row])) for reject in decoded.rejects]
        rejects = sorted([*rejects, *found.faults])
        # A pipe may never end.
        warnings = watch.due_warnings() if path == STANDARD_INPUT else []
        yield FileBatch(
            found.name, _joined(decoded.events), rejects, decoded.excluded, found.bytes_read, warnings
        )
    if watch and (warnings := watch.remaining_warnings()):
        yield FileBatch(found.name, _joined([]), [], 0, found.bytes_read, warnings)


def _joined(parts: Sequence[Events]) -> Events:
    """The decoder gives its rare records apart from the others. Sent after those, they would be late."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Events(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int32), [], [].__getitem__)
    times_ms = np.concatenate([part.timestamp_ms for part in parts])
    order = times_ms.argsort(kind="stable")
    owners = np.repeat(range(len(parts)), list(map(len, parts)))[order]
    rows = np.concatenate([np.arange(len(part)) for part in parts])[order]
    return Events(
        times_ms[order],
        np.concatenate([part.latency_ms for part in parts])[order],
        np.concatenate([part.series_index for part in parts])[order],
        parts[0].series,  # one list serves a whole batch
        lambda index: parts[owners[index]].event(rows.item(index)),
    )


def file_records(path: Path, settings: Settings, any_header: bool = False) -> Iterator[FileRecords]:
    """The content tells the format, not the name. `any_header` takes a table that lacks the named columns."""
    with open_file(path) as file:
        batches, unused = _read_binary(file, settings) or _read_text(file, settings, any_header)
        # One settings file can serve both `send` and `run`, so what describes only the topic is set aside.
        given = settings.input.model_copy(update=unused)
        settings = settings.model_copy(update={"input": given, "registry": RegistrySettings()})
        for rows in batches:
            if len(rows.records) or rows.faults:
                yield FileRecords(*rows, file.name, file.bytes_read, settings)


_Reading = tuple[Iterator[Rows], dict[str, str | None]]
_AS_JSON = {"format": "auto", "schema_file": None, "message": None, "line_pattern": None}


def _read_binary(file: InputFile, settings: Settings) -> _Reading | None:
    if file.opening.startswith(binary.AVRO_MAGIC):
        return binary.read_avro(file), _AS_JSON
    has_mark = file.opening.startswith((b"\xff\xfe", b"\xfe\xff"))  # UTF-16 is full of zeros
    if has_mark or not _CONTROL_CHARACTER.search(file.opening[:256]):
        return None
    if settings.input.format == "otlp":
        return binary.read_span_batches(file), {}
    return (binary.read_delimited(file), {}) if settings.input.schema_file else None


def _read_text(file: InputFile, settings: Settings, any_header: bool) -> _Reading:
    lines = (rows_of_lines(block, first_line) for first_line, block in file.blocks())
    if settings.input.line_pattern:
        return lines, {}
    while not any(map(str.strip, file.head)) and file.extend_head():
        pass
    first = next(filter(None, map(str.strip, file.head)), "")
    if not first:
        return lines, _AS_JSON
    has_json_line = any(map(_JSON_LINE.fullmatch, file.head))
    # The message should blame such a comment, not a missing column.
    has_comment = first.startswith(("/", "`")) and not {"{", "["}.isdisjoint(file.head)
    if not (has_json_line or has_comment or _JSON_OPENING.match(first)):
        mapping = FieldMapping(settings.input.model_copy(update=_AS_JSON), settings.group_by)
        header = WantedColumns(mapping).find_header(file, any_header)
        return read_table(file, header, mapping), _AS_JSON | {"events_field": None}
    is_lines = _is_one_record(first) or (has_json_line and not _opens_document(first))
    holds_events = '"latency_ms"' in first and not _SPAN_BATCH.search(first)
    kind = "auto" if holds_events else settings.input.format
    return lines if is_lines else read_documents(file), _AS_JSON | {"format": kind}


def _is_one_record(line: str) -> bool:
    """A long array is better taken an item at a time."""
    try:
        return len(line) < BLOCK_BYTES and read_json(line.encode(errors="surrogateescape")) is not None
    except Invalid:
        return False


def _opens_document(line: str) -> bool:
    """Otherwise it is a comment, or a line that was cut."""
    return line.startswith("[") or (line.startswith("{") and line.endswith(("{", "[", ",")))
