"""The manual says what the product does."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from tailwatch.cli.main import build_app
from tests.docs import reference
from tests.support.programs import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def blocks(language):
    for page in PAGES:
        for number, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
        ):
            yield pytest.param(text, id=f"{page.stem}-{number}")


@pytest.mark.parametrize("script", list(blocks("sh")))
def test_commands_that_need_no_broker_run(script, tmp_path):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-eu", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


def test_other_commands_name_flags_and_make_targets_that_exist():
    commands = typer.main.get_command(build_app()).commands
    targets = re.findall(r"^(\w+):", (REPOSITORY / "Makefile").read_text(), re.M)
    text = "".join(block.values[0] for block in blocks("console")).replace("\\\n", " ")
    lines = re.findall(r"\btailwatch ((?:" + "|".join(commands) + r")\b[^|>\n]*)", text)
    assert len(lines) > 10
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        known = {flag for parameter in commands[name].params for flag in parameter.opts}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line
    assert set(re.findall(r"^(?:\$ )?make (\w+)", text, re.M)) <= set(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_settings_reference_and_schema_follow_the_model():
    hint = "run `python -m tests.docs.reference`"
    assert reference.SCHEMA_PATH.read_text() == reference.schema_text(), hint
    assert reference.VALUES_PATH.read_text() == reference.values_text(), hint
    assert reference.PAGE_PATH.read_text() == reference.page_text(), hint
