import logging
import os

from tailwatch.cli.logs import configure_logs
from tailwatch.config.settings import Settings
from tests.support.job import tailwatch


def test_libraries_are_heard_when_it_is_serious_and_repeated_errors_are_thinned(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(logging.root, "level", logging.root.level)
    monkeypatch.setattr(logging.getLogger("tailwatch"), "level", logging.NOTSET)
    configure_logs(Settings())
    for library in ("faust.app", "asyncio", "aiokafka"):
        for level in ("warning", "error", "error", "critical", "critical"):
            getattr(logging.getLogger(library), level)(library)
    assert [line.split()[1:] for line in capsys.readouterr().err.splitlines()] == [
        [level, library]
        for library in ("faust.app", "asyncio", "aiokafka")
        for level in ("ERROR", "CRITICAL", "CRITICAL")
    ]


def test_a_name_that_the_locale_cannot_spell_is_escaped(tmp_path):
    config = tmp_path / "tailwatch.yaml"
    config.write_text("objectives: [{name: café, threshold: 1s}]", encoding="utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    result = tailwatch("check", "--config", config, env=os.environ | ascii_only)
    assert result.returncode == 0, result.stderr
    assert r"objective caf\xe9" in result.stdout
