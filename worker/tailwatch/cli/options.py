"""Flags that are settings. Their help and defaults come from the model, so each is declared once."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer

from tailwatch.config.load import load_settings
from tailwatch.config.settings import Settings

KAFKA_FLAGS = ("bootstrap", "prefix", "input_topic")
DIGEST_FLAGS = ("digest_compression", "digest_scale", "digest_cells")
WINDOW_FLAGS = ("window", "grace", "idle_timeout", "rollup", "group_by", "max_series", *DIGEST_FLAGS)
ALERT_FLAGS = ("threshold", "lookback", "min_samples", "chance")
WORKER_FLAGS = (
    *("start", "role", "reader", "partitions", "replication", "session_timeout", "stall_timeout"),
    *("output_format", "alertmanager", "http", "log_format", "log_level"),
)

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, and nothing else.")]
_ConfigFlag = Annotated[
    Path | None, typer.Option("--config", envvar="TAILWATCH_CONFIG", help="A YAML file of settings.")
]
Command = Callable[..., None]


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Give a command `--config` and a flag for each named setting, and call it with `settings` first."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def load_and_call(config: Path | None = None, **arguments: Any) -> None:
            given = {name: value for name in names if (value := arguments.pop(name, None)) is not None}
            command(load_settings(Settings, config, given), **arguments)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [*own, _keyword("config", _ConfigFlag), *(_keyword(name, _flag(name)) for name in names)]
        load_and_call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        load_and_call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return load_and_call

    return decorate


def _keyword(name: str, annotation: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _flag(name: str) -> Any:
    field = Settings.model_fields[name]
    shown = False if field.default in (None, ()) else str(field.default)
    option = typer.Option(help=field.description, show_default=shown, rich_help_panel="Settings")
    repeats = get_origin(field.annotation) is tuple
    return Annotated[list[str] | None, option] if repeats else Annotated[str | None, option]
