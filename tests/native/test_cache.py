import os
import shutil
import subprocess
import sys

import pytest

from tailwatch.native import compiling

HELPER = """
from collections import namedtuple
from compiling import inlined
{name} = namedtuple("{name}", "x")
ARGUMENT = {name}(0)
@inlined
def helper(): return {answer}
"""
LOOP = """
from compiling import compiled
from helper import ARGUMENT, helper
@compiled
def loop(argument): return helper()
print(loop(ARGUMENT), "loaded" if loop.stats.cache_hits else "compiled")
"""
# While it saves the code for an integer, a second process compiles and saves that for a float.
RACE = """
import os, subprocess, sys
from compiling import compiled
@compiled
def double(number): return 2 * number
def replace_after_the_other(*paths, replace=os.replace):
    os.replace = replace
    subprocess.run([sys.executable, "-B", __file__, "1.25"], check=True)
    replace(*paths)
if "race" in sys.argv:
    os.replace = replace_after_the_other
print(double(eval(sys.argv[1])), "loaded" if double.stats.cache_hits else "compiled")
"""


@pytest.fixture
def run_program(tmp_path):
    shutil.copy(compiling.__file__, tmp_path)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(source, *arguments):
        (tmp_path / "loop.py").write_text(source)
        command = [sys.executable, "-B", tmp_path / "loop.py", *arguments]
        return subprocess.check_output(command, env=environment, text=True).strip()

    return run


def test_processes_that_compile_at_the_same_time_each_keep_their_code(run_program):
    assert run_program(RACE, "3", "race") == "2.5 compiled\n6 compiled"
    assert [run_program(RACE, "3"), run_program(RACE, "1.25")] == ["6 loaded", "2.5 loaded"]


def test_the_cache_is_used_until_a_helper_in_another_file_changes(tmp_path, run_program):
    def run(answer, argument_class="Point"):
        (tmp_path / "helper.py").write_text(HELPER.format(answer=answer, name=argument_class))
        return run_program(LOOP)

    assert [run(1), run(1), run(2)] == ["1 compiled", "1 loaded", "2 compiled"]
    assert run(2, argument_class="Renamed") == "2 compiled"
