"""Machine instructions that Numba does not offer. None checks its index: callers do."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from tailwatch.native.compiling import Bytes, inlined

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_TRIPLE, _, _FEATURES = cpu_target.target_context.codegen().magic_tuple()
_X86_CRC = _TRIPLE.startswith("x86_64") and "+sse4.2" in _FEATURES.split(",")
_ARM_CRC = _TRIPLE.startswith(("aarch64", "arm64")) and "+crc" in _FEATURES.split(",")
_HARDWARE_CRC = _X86_CRC or _ARM_CRC

_CRC_TABLE = np.arange(256, dtype=np.int64)
for _ in range(8):
    _CRC_TABLE = (_CRC_TABLE >> 1) ^ (_CRC_TABLE & 1) * 0x82F63B78


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, bits: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), ir.IntType(bits).as_pointer())


def _loader(bits: int, big_endian: bool) -> Any:
    """Big-endian integers are Kafka's, and signed. Little-endian ones are the codecs', and unsigned."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = builder.load(_pointer(context, builder, signature.args[0], args[0], args[1], bits), align=1)
        return builder.sext(builder.bswap(value), _I64) if big_endian else builder.zext(value, _I64)

    return intrinsic(lambda _, data, at: (numba.int64(data, numba.int64), generate))


big16, big32, big64 = (_loader(bits, big_endian=True) for bits in (16, 32, 64))
byte, little16, little32, little64 = (_loader(bits, big_endian=False) for bits in (8, 16, 32, 64))


def _copy(_: Any, out: Any, to: Any, data: Any, at: Any, size: Any) -> Any:
    """Volatile, or LLVM spends seconds vectorizing loops that run once or twice."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _pointer(context, builder, out, args[0], args[1], 8)
        source = _pointer(context, builder, data, args[2], args[3], 8)
        memmove = builder.module.declare_intrinsic("llvm.memmove", [target.type, source.type, _I64])
        builder.call(memmove, [target, source, args[4], cgutils.true_bit])

    return numba.void(out, numba.int64, data, numba.int64, numba.int64), generate


def _crc_word(_: Any, crc: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, width = ("llvm.x86.sse42.crc32.64.64", _I64) if _X86_CRC else ("llvm.aarch64.crc32cx", _I32)
        step = cgutils.get_or_insert_function(builder.module, ir.FunctionType(width, [width, _I64]), name)
        return builder.zext(builder.call(step, [builder.trunc(args[0], width), args[1]]), _I64)

    return numba.int64(numba.int64, numba.int64), generate


copy: Any = intrinsic(_copy)
crc_word: Any = intrinsic(_crc_word)


@inlined
def crc32c(data: Bytes, at: int, end: int) -> int:
    crc = 0xFFFFFFFF
    if _HARDWARE_CRC:
        while at + 8 <= end:
            crc = crc_word(crc, little64(data, at))
            at += 8
    while at < end:
        crc = _CRC_TABLE[(crc ^ byte(data, at)) & 0xFF] ^ (crc >> 8)
        at += 1
    return crc ^ 0xFFFFFFFF
