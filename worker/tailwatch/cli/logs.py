"""Log lines, on standard error."""

import logging
import sys
import time

from pythonjsonlogger.orjson import OrjsonFormatter

from tailwatch.cli.terminal import printable
from tailwatch.config.settings import Settings

# These narrate every rebalance and reconnect. The worker says what matters in its own words.
_CHATTY = ("faust", "mode", "aiokafka", "librdkafka", "asyncio", "httpx", "httpx2")


class _TextFormatter(logging.Formatter):
    converter = staticmethod(time.gmtime)

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


class _ChattyFilter(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        return record.name.partition(".")[0] not in _CHATTY


class _CurrentStderr(logging.StreamHandler):  # type: ignore[type-arg]
    """A live progress bar swaps `sys.stderr`, to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        self.stream = sys.stderr
        super().emit(record)


def configure_logs(settings: Settings) -> None:
    handler = _CurrentStderr()
    if settings.log_format == "json":
        names = {"levelname": "level", "name": "logger"}
        handler.setFormatter(
            OrjsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time")
        )
    else:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%SZ"))
    debugging = settings.log_level == "debug"
    if not debugging:
        handler.addFilter(_ChattyFilter())
    # Libraries never log below INFO, where they would print credentials.
    logging.basicConfig(level=logging.INFO if debugging else logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("tailwatch").setLevel(settings.log_level.upper())
