"""A secret that is given either as a value or as a file. No error here quotes it."""

from pathlib import Path

from pydantic import SecretStr

from tailwatch.model.errors import TailwatchError


def read_secret(value: SecretStr | None, file: Path | None, setting: str) -> str | None:
    """`setting` names the file's setting, for errors."""
    if file is None:
        return value.get_secret_value() if value else None
    try:
        secret = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise TailwatchError(f"cannot read {setting} {file}: {error.strerror}") from None
    except UnicodeError:
        raise TailwatchError(f"{setting} {file} is not UTF-8 text") from None
    if not secret:
        raise TailwatchError(f"{setting} {file} is empty")
    return secret
