"""The files that are made from the settings model. `python -m tests.docs.reference` rewrites them."""

import json
from typing import get_args

from pydantic import BaseModel

from tailwatch.cli.options import RUN_FLAGS, setting_of
from tailwatch.config.settings import Settings
from tests.support.programs import REPOSITORY

SCHEMA_PATH = REPOSITORY / "schemas" / "settings.schema.json"
PAGE_PATH = REPOSITORY / "docs" / "settings.md"
MARKER = "<!-- The rest is made by `python -m tests.docs.reference`. -->\n"
FLAGS = {setting_of(flag): f"`--{flag.replace('_', '-')}`" for flag in RUN_FLAGS}


def schema_text():
    schema = Settings.model_json_schema(mode="serialization")
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=1) + "\n"


def page_text():
    return PAGE_PATH.read_text().partition(MARKER)[0] + MARKER + "".join(_tables(Settings, None, "Top level"))


def _section_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _tables(model, section, title):
    yield f"\n## {title}\n\n| Setting | Flag | Default | Meaning |\n|---|---|---|---|\n"
    nested = {}
    for name, field in model.model_fields.items():
        if inner := _section_in(field.annotation):
            nested[name] = inner
            continue
        default = field.get_default(call_default_factory=True)
        shown = "required" if field.is_required() else _spelled(default)
        meaning = " ".join(field.description.split()).replace("|", "\\|")
        yield f"| `{field.alias or name}` | {FLAGS.get((section, name), '')} | {shown} | {meaning} |\n"
    for name, inner in nested.items():
        yield from _tables(inner, name, f"`{section}.{name}`" if section else f"`{name}`")


def _spelled(default):
    if default is None or default in ((), {}):
        return ""
    if isinstance(default, bool):
        return f"`{str(default).lower()}`"
    return f"`{', '.join(default) if isinstance(default, tuple) else default}`"


if __name__ == "__main__":
    SCHEMA_PATH.write_text(schema_text())
    PAGE_PATH.write_text(page_text())
