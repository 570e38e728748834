"""Memory between pages that cannot be touched, so that a step outside it ends the process."""

import ctypes
import mmap

import numpy as np

_NO_ACCESS = 0
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def guarded(array, at_start=False):
    """A copy that ends right before such a page, or else starts right after one."""
    room = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * mmap.PAGESIZE), np.uint8)
    for page in (0, mmap.PAGESIZE + room):
        assert _mprotect(memory.ctypes.data + page, mmap.PAGESIZE, _NO_ACCESS) == 0
    first = mmap.PAGESIZE + (0 if at_start else room - array.nbytes)
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
