"""One partition's state as changelog entries, under `PARTITION/owner`, `PARTITION/head` and `PARTITION/SLOT`.

Slots are used again, so that recovery has few tombstones to read however long Kafka keeps them. The head
lists the slots in use: a replica that was down while a tombstone was compacted away brings its key back.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, SupportsBytes

from tailwatch.core.windows.partial import require_layout
from tailwatch.formats import stored
from tailwatch.model.errors import TailwatchError

PART_BYTES = 500 << 10
Changes = dict[bytes, bytes | None]


def owner_key(partition: int) -> bytes:
    return b"%d/owner" % partition


def partition_of_key(key: bytes) -> int:
    return int(key.partition(b"/")[0])


@dataclass(frozen=True, slots=True)
class _Slot:
    name: str
    part: int
    blob: bytes  # all of it

    def __bytes__(self) -> bytes:
        data = self.blob[self.part * PART_BYTES : (self.part + 1) * PART_BYTES]
        return stored.store("slot", {"name": self.name, "part": self.part, "data": data})


class Checkpoint:
    def __init__(self, partition: int, layout: str, entries: Mapping[bytes, SupportsBytes]) -> None:
        """Open what recovery read. `entries` may hold other partitions too."""
        self._partition = partition
        self._layout = layout
        head: dict[str, Any] = {"layout": layout, "next_offset": 0, "slots": b"", "checksum": 0}
        if head_bytes := bytes(entries.get(self._key("head"), b"")):
            head = stored.load("head" if stored.is_a("head", head_bytes) else "head-v2", head_bytes)
        require_layout(head["layout"], layout)
        self.next_offset: int = head["next_offset"]
        self.topic_id: str = head.get("topic_id", "")  # of `partials`; version 1 does not say

        in_use = int.from_bytes(head["slots"], "little")
        slots = (slot for slot in range(in_use.bit_length()) if in_use >> slot & 1)
        values = {slot: bytes(entries.get(self._key(slot), b"")) for slot in slots}
        self._crcs = {slot: zlib.crc32(value) for slot, value in values.items()}
        if head["checksum"] != sum(self._crcs.values()) or (not head_bytes and self._key(0) in entries):
            raise TailwatchError(
                f"the state recovered for partition {partition} has a hole; restart the worker, and if this "
                "repeats, records were deleted from the changelog: start a new --prefix"
            )
        self._slots: dict[str, list[int]] = defaultdict(list)
        parts: dict[str, dict[int, bytes]] = defaultdict(dict)
        for slot, value in values.items():
            record = stored.load("slot", value)
            self._slots[record["name"]].append(slot)
            parts[record["name"]][record["part"]] = record["data"]
        self.blobs = {name: b"".join(data[n] for n in sorted(data)) for name, data in parts.items()}

    def advance(self, blobs: Mapping[str, bytes], next_offset: int) -> Changes:
        """The entries that turn the last state into this one. None deletes a key."""
        changes: Changes = {}
        for name, old in self.blobs.items():
            if blobs.get(name) != old:  # instant for the same object
                for slot in self._slots.pop(name):
                    del self._crcs[slot]
                    changes[self._key(slot)] = None
        free = (slot for slot in count() if slot not in self._crcs)
        for name in [name for name in blobs if name not in self._slots]:
            for part in range(-(-len(blobs[name]) // PART_BYTES) or 1):
                slot, value = next(free), bytes(_Slot(name, part, blobs[name]))
                self._slots[name].append(slot)
                self._crcs[slot] = zlib.crc32(value)
                changes[self._key(slot)] = value
        self.blobs, self.next_offset = dict(blobs), next_offset
        return changes | {self._key("head"): self._head()}

    def without_copies(self, changes: Changes) -> Mapping[bytes, SupportsBytes | None]:
        """The last changes, sharing memory with the blobs. A table would otherwise hold the state again."""
        return changes | {
            key: _Slot(name, part, self.blobs[name])
            for name, slots in self._slots.items()
            for part, key in enumerate(map(self._key, slots))
            if key in changes
        }

    def _head(self) -> bytes:
        in_use = sum(1 << slot for slot in self._crcs)
        slots = in_use.to_bytes(-(-in_use.bit_length() // 8), "little")
        place = {"layout": self._layout, "topic_id": self.topic_id, "next_offset": self.next_offset}
        return stored.store("head-v2", place | {"slots": slots, "checksum": sum(self._crcs.values())})

    def _key(self, name: int | str) -> bytes:
        return f"{self._partition}/{name}".encode()
