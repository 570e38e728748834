"""One partition's state as changelog entries.

Keys are `PARTITION/owner`, `PARTITION/head` and `PARTITION/NAME#CHUNK`.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from tailwatch import stored
from tailwatch.errors import TailwatchError
from tailwatch.windows.partial import require_layout

CHUNK_BYTES = 512 << 10
Changes = dict[bytes, bytes | None]


def owner_key(partition: int) -> bytes:
    return b"%d/owner" % partition


def partition_of_key(key: bytes) -> int:
    return int(key.partition(b"/")[0])


class Checkpoint:
    def __init__(self, partition: int, layout: str, entries: Mapping[bytes, bytes]) -> None:
        """Open what recovery read. `entries` may hold other partitions too."""
        self._prefix = b"%d/" % partition
        self._layout = layout
        self._crcs: dict[bytes, int] = {}
        chunks: dict[str, dict[int, bytes]] = defaultdict(dict)
        for key, value in entries.items():
            if key.startswith(self._prefix) and b"#" in key:
                name, _, number = key.removeprefix(self._prefix).decode().rpartition("#")
                chunks[name][int(number)] = value
                self._crcs[key] = _crc(key, value)
        self.blobs = {name: b"".join(parts[n] for n in sorted(parts)) for name, parts in chunks.items()}
        head_bytes = entries.get(self._prefix + b"head")
        head: dict[str, Any] = (
            stored.load("head", head_bytes)
            if head_bytes
            else {"layout": layout, "next_offset": 0, "checksum": 0}
        )
        require_layout(head["layout"], layout)
        if head["checksum"] != sum(self._crcs.values()):
            raise TailwatchError(
                f"the state recovered for partition {partition} has a hole; restart the worker, and if this "
                "repeats, records were deleted from the changelog: start a new --prefix"
            )
        self.next_offset: int = head["next_offset"]

    def advance(self, blobs: Mapping[str, bytes], next_offset: int) -> Changes:
        """The entries that turn the last state into this one. None deletes a key."""
        changes: Changes = {}
        for name, old in self.blobs.items():
            if blobs.get(name) != old:  # instant for the same object
                changes.update(dict.fromkeys(self._chunk_keys(name, old)))
        for name, new in blobs.items():
            if self.blobs.get(name) != new:
                changes.update(
                    (key, new[at : at + CHUNK_BYTES]) for key, at in self._chunk_keys(name, new).items()
                )
        for key, value in changes.items():
            if value is None:
                del self._crcs[key]
            else:
                self._crcs[key] = _crc(key, value)
        self.blobs, self.next_offset = dict(blobs), next_offset
        head = {"layout": self._layout, "next_offset": next_offset, "checksum": sum(self._crcs.values())}
        return changes | {self._prefix + b"head": stored.store("head", head)}

    def _chunk_keys(self, name: str, blob: bytes) -> dict[bytes, int]:
        starts = range(0, len(blob), CHUNK_BYTES)
        return {b"%b%b#%d" % (self._prefix, name.encode(), number): at for number, at in enumerate(starts)}


def _crc(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))
