"""The digests of many series over one interval of time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from tailwatch.core.catalog import NumberedSeries, SpelledSeries, by_service, distinct, numbered, rows_by_id
from tailwatch.core.evidence.tallies import merge_evidence
from tailwatch.digest import Digests, Shape
from tailwatch.digest.arrays import Ints
from tailwatch.formats import stored
from tailwatch.model.series import Series, parse_series
from tailwatch.native import compiled_steps

EvidenceParts = Mapping[Series, Sequence[bytes]]
# Most evidence is never read, so it is merged only to bound its size.
_MOST_EVIDENCE_PARTS = 16


@dataclass(frozen=True)
class Block:
    """Never empty. A series may have several rows until the block is merged."""

    series: Sequence[Series]
    digests: Digests
    first_offsets: Ints  # of the first partial that each row holds; record ids are made from it
    evidence: EvidenceParts = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.series)

    def take(self, rows: Ints, may_share: bool = False) -> "Block":
        series = numbered(self.series).take(rows)
        with_evidence = series.take(series.rows_of(self.evidence)) if self.evidence else ()
        evidence = {name: self.evidence[name] for name in with_evidence}
        return Block(series, self.digests.take(rows, may_share), self.first_offsets[rows], evidence)

    def to_bytes(self) -> bytes:
        record = {
            "series": "\n".join(self.series),
            "digests": self.digests.to_bytes(),
            "first_offsets": self.first_offsets.astype("<i8").tobytes(),
            "evidence": self.evidence,
        }
        return stored.store("block-v2", record)

    @classmethod
    def from_bytes(cls, data: bytes, series: Sequence[Series] | None = None) -> "Block":
        """Pass its series if they are known, and their names need not be read."""
        is_v1 = stored.is_a("block", data)
        record = stored.load("block" if is_v1 else "block-v2", data)
        return cls(
            series or SpelledSeries(record["series"] if is_v1 else record["series"].split("\n")),
            Digests.from_bytes(record["digests"]),
            np.frombuffer(record["first_offsets"], "<i8"),
            {parse_series(key): parts for key, parts in record["evidence"].items()},
        )


def merge_blocks(blocks: Sequence[Block], shape: Shape) -> Block:
    """One row a series."""
    whole = join_blocks(blocks)
    series = numbered(whole.series)
    ids = distinct(series.ids, series.catalog)
    if len(blocks) == 1 and len(ids) == len(whole):
        return whole
    ids = by_service(ids, series.catalog)
    targets = rows_by_id(ids, series.catalog)[series.ids]
    first_offsets = np.full(len(ids), np.iinfo(np.int64).max)
    np.minimum.at(first_offsets, targets, whole.first_offsets)
    digests = Digests.merge([whole.digests], [targets], len(ids), shape, compiled_steps())
    return Block(NumberedSeries(series.catalog, ids), digests, first_offsets, whole.evidence)


def join_blocks(blocks: Sequence[Block]) -> Block:
    """The rows side by side, unmerged."""
    if len(blocks) == 1:
        return blocks[0]
    catalog = numbered(blocks[0].series).catalog
    return Block(
        NumberedSeries(catalog, np.concatenate([catalog.number(block.series).ids for block in blocks])),
        Digests.concatenate([block.digests for block in blocks]),
        np.concatenate([block.first_offsets for block in blocks]),
        gather_evidence(block.evidence for block in blocks),
    )


def gather_evidence(sources: Iterable[EvidenceParts]) -> EvidenceParts:
    evidence: dict[Series, list[bytes]] = {}
    for source in sources:
        for series, parts in source.items():
            evidence.setdefault(series, []).extend(parts)
    for gathered in evidence.values():
        if len(gathered) > _MOST_EVIDENCE_PARTS:
            gathered[:] = [merge_evidence(gathered)]
    return evidence
