"""A file, gzipped or not, or standard input; and its text, in blocks of whole lines."""

import codecs
import gzip
import io
import json
import select
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tailwatch.model.errors import TailwatchError
from tailwatch.model.validity import MAX_DOCUMENT_BYTES

STANDARD_INPUT = Path("-")
BLOCK_BYTES = 1 << 20

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_LINES = 30
_PIPE_WAIT_S = 0.2


class InputFile:
    """It can be read once: as bytes from `data`, or as text. Its first lines tell its format."""

    def __init__(self, name: str, file: io.BufferedReader) -> None:
        self.name = name
        self._file = file
        self._is_pipe = not file.seekable()
        self.data: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        self.opening: bytes = self.data.peek(4)
        self.encoding = json.detect_encoding(self.opening)
        self.head: list[str] = []
        self._unread = ""  # the blocks that `head` came from
        self._blocks = self._read_blocks()

    @property
    def bytes_read(self) -> int:
        return 0 if self._is_pipe else self._file.tell()

    def extend_head(self) -> bool:
        """Wait for more lines. False if there are no more, or enough."""
        if len(self.head) >= _HEAD_LINES or not (block := next(self._blocks, "")):
            return False
        self._unread += block
        self.head = self._unread.split("\n", _HEAD_LINES)[:-1]
        return True

    def blocks(self, skipped_lines: int = 0) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first."""
        line, block = skipped_lines + 1, self._unread.split("\n", skipped_lines)[-1]
        self._unread, self.head = "", []
        while block := block or next(self._blocks, ""):
            yield line, block
            line, block = line + block.count("\n"), ""

    def _read_blocks(self) -> Iterator[str]:
        # A stray byte becomes a lone surrogate, so that it spoils only its own field.
        characters = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        unfinished: list[str] = []
        while data := self._read_available():
            lines, newline, rest = decoder.decode(data).rpartition("\n")
            if newline:
                yield "".join([*unfinished, lines, newline])
                unfinished = []
            unfinished.append(rest)
            if sum(map(len, unfinished)) > MAX_DOCUMENT_BYTES:
                raise TailwatchError(
                    f"{self.name} has a line of over {MAX_DOCUMENT_BYTES >> 20} MiB; write one event a line"
                )
        if last := "".join(unfinished) + decoder.decode(b"", final=True):
            yield last.removesuffix("\n") + "\n"

    def _read_available(self) -> bytes:
        """A full block, or what a pipe gives within moments of its first byte."""
        if not self._is_pipe:
            return bytes(self.data.read(BLOCK_BYTES))
        data = bytearray(self.data.read1(BLOCK_BYTES))
        deadline_s = time.monotonic() + _PIPE_WAIT_S
        while data and len(data) < BLOCK_BYTES and (left_s := deadline_s - time.monotonic()) > 0:
            if not select.select([self._file], [], [], left_s)[0] or not (
                more := self.data.read1(BLOCK_BYTES)
            ):
                break
            data += more
        return bytes(data)


@contextmanager
def open_file(path: Path) -> Iterator[InputFile]:
    piped = path == STANDARD_INPUT
    name = "standard input" if piped else str(path)
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            yield InputFile(name, file)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TailwatchError(f"{name} is a damaged or incomplete gzip file: {error}") from None
    except UnicodeError:
        raise TailwatchError(f"{name} is not text: save it as CSV or JSON Lines, in UTF-8") from None
    except OSError as error:
        raise TailwatchError(f"cannot read {name}: {error.strerror}") from None
