"""The compiled loops check no index, so their tests run again with Numba's checks on."""

import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from tailwatch.native.compiling import compiled
from tailwatch.native.intrinsics import get, little64, put
from tests.support.programs import REPOSITORY

IS_CHECKED = bool(numba.config.BOUNDSCHECK)
SUITES = [
    "tests/native/test_bounds.py",
    "tests/native/test_record_batches.py",
    "tests/inputs/decoding/test_compiled.py",
]


@pytest.mark.skipif(IS_CHECKED, reason="this is that run")
def test_no_loop_steps_outside_an_array():
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *SUITES]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    done = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]


def _step(data, word_at, get_at, put_at):
    put(data, put_at, little64(data, word_at) + get(data, get_at))


if IS_CHECKED:

    def test_the_checks_cover_our_own_instructions():
        step, data = compiled(_step), np.zeros(16, np.uint8)
        step(data, 8, 15, 15)
        for places in ((9, 0, 0), (-1, 0, 0), (0, 16, 0), (0, -1, 0), (0, 0, 16)):
            with pytest.raises(IndexError):
                step(data, *places)
