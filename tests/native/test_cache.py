import os
import shutil
import subprocess
import sys

from tailwatch.native import compiling

HELPER = "from compiling import inlined\n@inlined\ndef helper(): return {}\n"
LOOP = """
from compiling import compiled
from helper import helper
@compiled
def loop(): return helper()
print(loop(), "loaded" if loop.stats.cache_hits else "compiled")
"""


def test_the_cache_is_used_until_a_helper_in_another_file_changes(tmp_path):
    shutil.copy(compiling.__file__, tmp_path)
    (tmp_path / "loop.py").write_text(LOOP)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(answer):
        (tmp_path / "helper.py").write_text(HELPER.format(answer))
        command = [sys.executable, "-B", tmp_path / "loop.py"]
        return subprocess.check_output(command, env=environment, text=True).strip()

    assert [run(1), run(1), run(2)] == ["1 compiled", "1 loaded", "2 compiled"]
