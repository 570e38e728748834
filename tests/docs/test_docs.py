"""The manual says what the product does."""

import os
import re
import subprocess

import pytest

from tests.docs import reference
from tests.docs.pages import PAGES, PATH, blocks
from tests.support.programs import REPOSITORY

SCRIPTS = blocks("sh")


@pytest.mark.parametrize("name", SCRIPTS)
def test_commands_that_need_no_broker_run(name, tmp_path):
    (tmp_path / "examples").symlink_to(REPOSITORY / "examples")
    result = subprocess.run(
        ["bash", "-eu", "-c", SCRIPTS[name]],
        cwd=tmp_path,
        env=os.environ | {"PATH": PATH},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], path


def test_the_settings_reference_and_schema_follow_the_model():
    hint = "run `python -m tests.docs.reference`"
    assert reference.SCHEMA_PATH.read_text() == reference.schema_text(), hint
    assert reference.VALUES_PATH.read_text() == reference.values_text(), hint
    assert reference.PAGE_PATH.read_text() == reference.page_text(), hint
