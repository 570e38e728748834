import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has AVX-512")

PROBE = """
import os, sys, pathlib, tailwatch.cli.main as command
assert "numpy" not in sys.modules
command.avoid_slow_sorting(pathlib.Path(sys.argv[1]))
from numpy._core._multiarray_umath import __cpu_features__ as features
print("NPY_DISABLE_CPU_FEATURES" in os.environ and not features["X86_V4"])
"""


@pytest.mark.parametrize(
    ("vendor", "family", "variables", "is_turned_off"),
    [
        ("AuthenticAMD", 25, {}, True),
        ("AuthenticAMD", 26, {}, False),
        ("GenuineIntel", 6, {}, False),
        ("AuthenticAMD", 25, {"NPY_ENABLE_CPU_FEATURES": "X86_V2"}, False),  # with both, NumPy does not load
    ],
)
def test_the_command_turns_off_avx_512_only_where_it_sorts_slowly(
    vendor, family, variables, is_turned_off, tmp_path
):
    (about := tmp_path / "cpuinfo").write_text(
        f"processor\t: 0\nvendor_id\t: {vendor}\ncpu family\t: {family}\n"
    )
    others = {name: value for name, value in os.environ.items() if not name.startswith("NPY_")}
    command = [sys.executable, "-W", "error", "-c", PROBE, about]
    assert subprocess.check_output(command, env=others | variables, text=True) == f"{is_turned_off}\n"
