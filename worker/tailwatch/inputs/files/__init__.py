"""Events from CSV, TSV and JSON Lines files, in batches of bounded size, by the worker's own rules."""

import re
from collections.abc import Iterator
from pathlib import Path

from tailwatch.config.settings import Settings
from tailwatch.inputs.files.batches import Batcher, FileBatch
from tailwatch.inputs.files.json_lines import read_json_lines
from tailwatch.inputs.files.tables import read_table
from tailwatch.inputs.files.text import STANDARD_INPUT, open_text
from tailwatch.model.errors import TailwatchError
from tailwatch.model.validity import END_OF_TIME_MS

__all__ = ["STANDARD_INPUT", "FileBatch", "read_file"]

_JSON_ARRAY = re.compile(r"\[\s*\{")
_JSON_LINE = re.compile(r'^\{".*\}$', re.MULTILINE)


def read_file(path: Path, settings: Settings, latest_ms: int = END_OF_TIME_MS) -> Iterator[FileBatch]:
    """The content tells the format, not the name. Raises TailwatchError if the file as a whole is unfit."""
    with open_text(path) as text:
        batcher = Batcher(settings, text, latest_ms)
        opening = "".join(text.head).lstrip()
        if _JSON_ARRAY.match(opening):
            raise TailwatchError(f"{text.name} is a JSON array; `jq -c '.[]'` makes it one object a line")
        if opening.startswith("{") or _JSON_LINE.search(opening):
            yield from read_json_lines(text, batcher)
        elif opening:
            yield from read_table(text, batcher)
