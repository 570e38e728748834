import os
import shutil
import subprocess
import sys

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


def test_the_cache_is_used_until_a_helper_in_another_file_changes(tmp_path):
    shutil.copy(compiling.__file__, tmp_path)
    (tmp_path / "loop.py").write_text(LOOP)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(answer, argument_class="Point"):
        (tmp_path / "helper.py").write_text(HELPER.format(answer=answer, name=argument_class))
        command = [sys.executable, "-B", tmp_path / "loop.py"]
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert [run(1), run(1), run(2)] == ["1 compiled", "1 loaded", "2 compiled"]
    assert run(2, argument_class="Renamed") == "2 compiled"
