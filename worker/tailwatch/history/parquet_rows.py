"""The rows of the copy's Parquet files.

A piece has two files. The smaller has each record's counts, and then digests merged over a bundle of 24
intervals, which for hourly roll-ups is a day. The other has each record's digest and tail, in the same order.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tailwatch.digest import Cuts, Digests
from tailwatch.digest.arrays import Ints, offsets_of
from tailwatch.digest.memory_layout import cut_values
from tailwatch.history.merging import merge_by
from tailwatch.history.tails import TAIL_PARTS, tail_columns
from tailwatch.model.series import CACHED_SERIES, Series, parse_series
from tailwatch.model.validity import END_OF_TIME_MS

VERSION = 2  # raise it when the files change; those of another version are never opened
INTERVALS_A_BUNDLE = 24

_FEWEST_RECORDS_TO_MERGE = 1000
# A question about one service reads whole row groups.
_COUNT_ROWS_A_GROUP, _MERGED_ROWS_A_GROUP = 30_000, 1000
_DIGEST_BYTES_A_GROUP = 2 << 20
_TAIL_GROUPS_AT_ONCE = 8


class DamagedFile(OSError):
    pass


class RowKind(IntEnum):
    RECORD = 0
    WITHDRAWN = 1
    FAULTY = 2  # its digest is damaged, or the record could not be read at all
    BY_SERIES = 3
    BY_SERVICE = 4


_TEXT, _WHOLE = pa.string(), pa.int64()
FETCHED = pa.schema(
    {
        **{
            "series": _TEXT,
            "service": _TEXT,
            "start": _WHOLE,
            "end": _WHOLE,
            "id": _TEXT,
            "late": pa.bool_(),
        },
        **{"partition": _WHOLE, "offset": _WHOLE, "written_ms": _WHOLE, "digest": pa.binary()},
    }
)
_SCHEMA = pa.schema(
    {
        **dict(zip(FETCHED.names, FETCHED.types, strict=True)),
        **{"records": _WHOLE, "kind": pa.int8()},
        # What its bundle covers in this piece, or 0 if that has not been merged.
        **{"merged_from": _WHOLE, "merged_to": _WHOLE},
        **{"count": _WHOLE, "max_ms": pa.float64(), "cuts": pa.list_(pa.float64()), "over": pa.list_(_WHOLE)},
        # As in the ledger, these are zero unless requests were sampled.
        **{"unseen": _WHOLE, "count_squares": _WHOLE, "over_squares": pa.list_(_WHOLE)},
        "tail_from_ms": pa.float64(),
    }
)
_DIGESTS = pa.schema(dict.fromkeys(("digest", *TAIL_PARTS), pa.binary()))
_REPEATING = ["series", "service", "start", "end", "merged_from", "merged_to", "kind", "partition", "records"]
_REPEATING += ["unseen", "count_squares", "cuts.list.element", "over_squares.list.element"]
_MERGING_WAYS: dict[str, np.ufunc] = {"start": np.minimum, "end": np.maximum, "records": np.add}
_MERGING_WAYS |= {"merged_from": np.minimum, "merged_to": np.maximum}


def bundle_starts(table: pa.Table) -> Ints:
    starts_ms, ends_ms = table["start"].to_numpy(), table["end"].to_numpy()
    bundles_ms: Ints = starts_ms - starts_ms % ((ends_ms - starts_ms) * INTERVALS_A_BUNDLE)
    return bundles_ms


@lru_cache(maxsize=CACHED_SERIES)
def whole_service(series: Series) -> Series:
    """What the rows that are merged by service call it. Failed requests stay apart."""
    return Series.of(series.service, dict(series.labels), ())


def write_piece(
    fetched: pa.Table, rows: Ints, pause: Callable[[], None], counts_path: Path, digests_path: Path
) -> None:
    """Of these rows of a table in one chunk, sorted by service. Calls `pause` between short steps."""
    series = fetched["series"].chunk(0).dictionary_encode()
    ranks = pc.rank(series.dictionary).to_numpy().astype(np.int64)[series.indices.to_numpy()]
    rows = rows[ranks[rows].argsort(kind="stable")]
    figures = fetched.drop_columns("digest")
    for name, column in {"records": np.ones(len(ranks), np.int64), **_bundles(fetched, ranks)}.items():
        figures = figures.append_column(name, pa.array(column))
    counts, merged = [], defaultdict(list)
    with _writer(digests_path, _DIGESTS) as digests_file:

        def write(kind: RowKind, rows: Ints, blobs: Any, more: Mapping[str, Any] = {}) -> pa.Table:
            if len(rows):
                parts = (more.get(name, pa.nulls(len(rows), pa.binary())) for name in TAIL_PARTS)
                digests_file.write_table(pa.table([blobs, *parts], schema=_DIGESTS))
            counts.append(_table(kind, figures.take(rows), more))
            return counts[-1]

        is_withdrawn = fetched["digest"].is_null().to_numpy()[rows]
        for own, blobs in _chunks(fetched["digest"].chunk(0), rows[~is_withdrawn]):
            digests, faults = Digests.from_row_bytes(blobs.to_numpy(zero_copy_only=False).tolist())
            if faults:
                write(RowKind.FAULTY, own[list(faults)], [b""] * len(faults))
                sound = np.delete(np.arange(len(own)), list(faults))
                own, blobs = own[sound], blobs.take(sound)
            table = (
                write(RowKind.RECORD, own, blobs, _count_columns(digests) | tail_columns(digests))
                if len(own)
                else None
            )
            for kind in (
                (RowKind.BY_SERIES, RowKind.BY_SERVICE) if table and table["merged_to"][0].as_py() else ()
            ):
                table, digests = _merged(kind, table, digests)
                merged[kind].append(table)
            pause()
        write(RowKind.WITHDRAWN, rows[is_withdrawn], [None] * int(is_withdrawn.sum()))
    with _writer(counts_path, _SCHEMA) as counts_file:
        counts_file.write_table(pa.concat_tables(counts), _COUNT_ROWS_A_GROUP)
        for tables in merged.values():
            counts_file.write_table(pa.concat_tables(tables), _MERGED_ROWS_A_GROUP)


def read_digests(path: str, rows: Ints, parts: list[str]) -> Iterator[tuple[Ints, list[pa.Array]]]:
    """A few megabytes at a time: places in `rows`, and those rows' parts. Raises DamagedFile."""
    at_once = 1 if "digest" in parts else _TAIL_GROUPS_AT_ONCE
    try:
        with pq.ParquetFile(path, memory_map=True) as file:
            groups = range(file.num_row_groups)
            firsts = offsets_of(np.array([file.metadata.row_group(group).num_rows for group in groups]))
            runs = (firsts.searchsorted(rows, "right") - 1) // at_once * at_once
            for first in np.unique(runs).tolist():
                table = file.read_row_groups(groups[first : first + at_once], parts, use_threads=False)
                places = np.flatnonzero(runs == first)
                yield places, [part.combine_chunks() for part in table.take(rows[places] - firsts[first])]
    except (OSError, pa.ArrowException) as error:
        raise DamagedFile(f"{path}: {error}") from None


def _chunks(digests: pa.Array, rows: Ints) -> Iterator[tuple[Ints, pa.Array]]:
    ends = pc.binary_length(digests).fill_null(0).to_numpy()[rows].cumsum() // _DIGEST_BYTES_A_GROUP
    for own in filter(len, np.split(rows, np.flatnonzero(np.diff(ends)) + 1)):
        yield own, digests.take(own)


def _bundles(table: pa.Table, series: Ints) -> dict[str, Ints]:
    """What each row's bundle covers in this piece. Zero if merging would not halve the rows."""
    starts_ms, ends_ms = table["start"].to_numpy(), table["end"].to_numpy()
    bundles = _numbered(bundle_starts(table), ends_ms - starts_ms)
    from_ms, to_ms = np.full(len(bundles), END_OF_TIME_MS), np.zeros(len(bundles), np.int64)
    np.minimum.at(from_ms, bundles, starts_ms)
    np.maximum.at(to_ms, bundles, ends_ms)
    is_worth_it = len(table) >= max(_FEWEST_RECORDS_TO_MERGE, 2 * _numbered(series, bundles).max(initial=0))
    return {"merged_from": from_ms[bundles] * is_worth_it, "merged_to": to_ms[bundles] * is_worth_it}


def _numbered(*columns: Any) -> Ints:
    """From 0 up, with one number for the rows that are equal in every column."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        places = pa.array(column).dictionary_encode().indices.to_numpy()
        keys = np.unique(keys * len(keys) + places, return_inverse=True)[1]
    return keys


def _merged(kind: RowKind, table: pa.Table, digests: Digests) -> tuple[pa.Table, Digests]:
    """Digests with other cuts stay apart, as merging would lose those."""
    series = table["series"].combine_chunks()
    if kind == RowKind.BY_SERVICE:
        series = pa.array([whole_service(parse_series(name)) for name in series.to_pylist()], _TEXT)
    columns = {name: table[name].to_numpy() for name in _MERGING_WAYS}
    places: dict[Cuts, int] = {}
    cuts = [places.setdefault(own, len(places)) for own in digests.cuts]
    keys = _numbered(series, columns["merged_from"], columns["merged_to"], cuts)
    order, firsts = keys.argsort(), offsets_of(np.bincount(keys))[:-1]
    digests, names = merge_by(digests, keys), pa.table({"series": series, "service": table["service"]})
    sums = {name: way.reduceat(columns[name][order], firsts) for name, way in _MERGING_WAYS.items()}
    return _table(kind, names.take(order[firsts]), sums | {"digest": digests.row_bytes()}), digests


def _count_columns(digests: Digests) -> dict[str, Any]:
    edges = offsets_of(digests.heads["cut_count"]).astype(np.int32)
    over, squared = digests.counts_over_cuts(), digests.squared
    over_squares = over if squared is digests else squared.counts_over_cuts()
    lists = {"cuts": cut_values(digests.cuts), "over": over, "over_squares": over_squares - over}
    return {name: pa.ListArray.from_arrays(edges, values) for name, values in lists.items()} | {
        "count": digests.count,
        "max_ms": digests.max,
        "unseen": digests.count - digests.observed.count,
        "count_squares": squared.count - digests.count,
    }


def _table(kind: RowKind, table: pa.Table, more: Mapping[str, Any]) -> pa.Table:
    """With nulls in the columns that neither gives."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    given |= {
        name: pa.array(column, _SCHEMA.field(name).type)
        for name, column in more.items()
        if name not in TAIL_PARTS
    }
    given["kind"] = pa.array(np.full(len(table), kind, np.int8))
    columns = [given[own.name] if own.name in given else pa.nulls(len(table), own.type) for own in _SCHEMA]
    return pa.table(columns, schema=_SCHEMA)


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    ranged = ["service", "kind", "start", "end", "merged_from", "merged_to"]
    return pq.ParquetWriter(
        path, schema, compression="none", use_dictionary=_REPEATING, write_statistics=ranged
    )
