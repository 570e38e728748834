"""Finds a table's header and separator, by the columns that the settings ask for."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tailwatch.inputs.files.text import Text
from tailwatch.inputs.mapping import FieldMapping
from tailwatch.model.errors import TailwatchError

_SEPARATORS = ",\t;|"
_SHOWN_COLUMNS = 12


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]  # as written
    names: list[str]  # as the settings spell them; empty for a column with no name
    required_column: int = 0  # one that no valid row leaves empty


def find_header(text: Text, mapping: FieldMapping) -> Header:
    """The first line that names every required column. Lines above it are titles."""
    header = max(
        _candidates(text, {*mapping.paths, *mapping.wanted_labels}),
        key=lambda found: (sum(name in found.names for name in mapping.required), len(found.names) > 1),
        default=Header(1, ",", [], []),
    )
    if missing := [name for name in mapping.required if name not in header.names]:
        if any("\0" in line for line in text.head):
            raise TailwatchError(f"{text.name} is not text: save it as CSV or JSON Lines, plain or gzipped")
        found = ", ".join(cell[:40] for cell in header.cells[:_SHOWN_COLUMNS])
        raise TailwatchError(
            f"{text.name} has no column {' or '.join(map(repr, missing))} (line {header.line} has {found}); "
            "name yours with --service-field, --time-field and --latency-field"
        )
    if repeated := [name for name, count in Counter(header.names).items() if name and count > 1]:
        raise TailwatchError(f"{text.name}, line {header.line}: two columns are named {repeated[0]!r}")
    return header._replace(required_column=header.names.index(mapping.required[0]))


def _candidates(text: Text, known: set[str]) -> Iterator[Header]:
    for number, line in enumerate(text.head, 1):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                names = [cell.strip() for cell in cells]
                while names and not names[-1]:
                    names.pop()
                respelled = {_letters(name): name for name in known.difference(names) if _letters(name)}
                names = [name if name in known else respelled.get(_letters(name), name) for name in names]
                yield Header(number, separator, cells, names)


def _letters(name: str) -> str:
    """So that `Latency (ms)` and `latencyMs` are both `latency_ms`."""
    return re.sub(r"[\W_]", "", name).casefold()
