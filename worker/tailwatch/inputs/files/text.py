"""A file, gzipped or not, or standard input, as blocks of text."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tailwatch.model.errors import TailwatchError
from tailwatch.model.validity import MAX_RECORD_BYTES

STANDARD_INPUT = Path("-")

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_LINES = 30
_BLOCK_CHARACTERS = 1 << 20


class Text:
    """Text that can be read once. Its first lines are also kept in `head`, to tell the format by."""

    def __init__(self, name: str, file: io.BufferedReader) -> None:
        self.name = name
        self._file = file
        data = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        # A stray byte becomes a lone surrogate, so that only its row is rejected.
        self._decoded = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)), "surrogateescape")
        self.head = [line for _ in range(_HEAD_LINES) if (line := self._rest_of_line())]

    @property
    def bytes_read(self) -> int:
        return self._file.tell() if self._file.seekable() else 0

    def blocks(self, skipped_lines: int = 0) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first."""
        line, unread = skipped_lines + 1, "".join(self.head[skipped_lines:])
        while block := unread + self._decoded.read(_BLOCK_CHARACTERS) + self._rest_of_line():
            block += self._rest_of_quote() if block.count('"') % 2 else ""
            yield line, block if block.endswith("\n") else block + "\n"
            line, unread = line + block.count("\n"), ""

    def _rest_of_quote(self) -> str:
        """A quoted cell may hold line breaks, and must not be cut in two."""
        rest = io.StringIO()
        while rest.tell() < _BLOCK_CHARACTERS and (line := self._rest_of_line()):
            rest.write(line)
            if line.count('"') % 2:
                break
        return rest.getvalue()

    def _rest_of_line(self) -> str:
        line = self._decoded.readline(MAX_RECORD_BYTES + 1)
        if len(line) > MAX_RECORD_BYTES:
            raise TailwatchError(
                f"{self.name} has a line of over {MAX_RECORD_BYTES:,} characters; write one event a line"
            )
        return line


@contextmanager
def open_text(path: Path) -> Iterator[Text]:
    piped = path == STANDARD_INPUT
    name = "standard input" if piped else str(path)
    try:
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            yield Text(name, file)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TailwatchError(f"{name} is a damaged or incomplete gzip file: {error}") from None
    except UnicodeError:
        raise TailwatchError(f"{name} is not text: save it as CSV or JSON Lines, in UTF-8") from None
    except OSError as error:
        raise TailwatchError(f"cannot read {name}: {error.strerror}") from None
