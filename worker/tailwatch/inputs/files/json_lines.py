"""One JSON object a line."""

from collections.abc import Iterator, Sequence
from functools import partial

import orjson

from tailwatch.inputs.files.batches import Batcher, Draft, FileBatch
from tailwatch.inputs.files.text import Text
from tailwatch.model.columns import Event
from tailwatch.model.validity import Invalid, shown


def read_json_lines(text: Text, batcher: Batcher) -> Iterator[FileBatch]:
    for first_line, block in text.blocks():
        lines = {number: line for number, line in enumerate(block.split("\n"), first_line) if line.strip()}
        yield batcher.finish([*lines], Draft.blank(len(lines)), partial(_event, batcher, [*lines.values()]))


def _event(batcher: Batcher, lines: Sequence[str], row: int) -> Event | None:
    try:
        fields = orjson.loads(lines[row])
    except orjson.JSONDecodeError as error:
        raise Invalid("unreadable", f"the line is not one JSON object: {error.msg}") from None
    if not isinstance(fields, dict):
        raise Invalid("unreadable", f"the line is not a JSON object, but {shown(fields)}")
    return batcher.event(fields)
