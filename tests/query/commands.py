"""Commands run in this process, which is far cheaper than starting one."""

import json

from typer.testing import CliRunner

from tailwatch.cli.main import build_app


def invoke(settings, command, *arguments):
    """Against the job that has these settings. An error is raised, not printed."""
    where = ["--bootstrap", settings.bootstrap, "--prefix", settings.prefix]
    app = build_app((command,))
    return CliRunner().invoke(app, [command, *map(str, arguments), *where], catch_exceptions=False)


def invoke_json(settings, command, *arguments):
    return list(map(json.loads, invoke(settings, command, *arguments, "--json").stdout.splitlines()))
