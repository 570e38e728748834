"""JSON as programs write it. A flaw inside one value must not cost the record its other fields."""

import json
import re
from typing import Any

import orjson

from tailwatch.model.validity import Invalid

# Takes NaN, lone surrogates and raw control characters, all of which orjson refuses.
LENIENT_JSON = json.JSONDecoder(strict=False)
_BYTE_ESCAPE = re.compile(rb"\\\\|\\x([0-9A-Fa-f]{2})")


def read_json(data: bytes) -> Any:
    """A byte that is not UTF-8 becomes a lone surrogate. Raises Invalid."""
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        text = _BYTE_ESCAPE.sub(_respell, data).decode(errors="surrogateescape")
    try:
        return LENIENT_JSON.decode(text)
    except (ValueError, RecursionError) as error:
        raise Invalid("unreadable", f"the record is not valid JSON: {error}"[:200]) from None


def _respell(escape: re.Match[bytes]) -> bytes:
    r"""Apache, and nginx without escape=json, write a quote in a header as \x22."""
    if not escape[1]:
        return escape[0]
    code = int(escape[1], 16)
    return b"\\u%04x" % code if code < 0x80 else bytes([code])
