"""Which of the processor's instructions NumPy may use."""

import os
import re
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

_ZEN_3_OR_4 = re.compile(r"AuthenticAMD\ncpu family\s*: 25\n")


def avoid_slow_sorting(cpu_info: Path = Path("/proc/cpuinfo")) -> None:
    """On AMD's Zen 4, NumPy sorts several times slower with AVX-512. Call this before NumPy loads."""
    is_chosen = os.environ.keys() & {"NPY_DISABLE_CPU_FEATURES", "NPY_ENABLE_CPU_FEATURES"}
    # One that was built for this very machine would refuse to load without them.
    is_portable = "manylinux" in str(distribution("numpy").read_text("WHEEL"))
    with suppress(OSError), cpu_info.open() as about:
        if is_portable and not is_chosen and _ZEN_3_OR_4.search(about.read(100)):
            os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"
