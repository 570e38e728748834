"""Machine instructions that Numba does not offer. They check an index only under NUMBA_BOUNDSCHECK=1."""

from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from tailwatch.native.compiling import Bytes, inlined

VECTOR = 32  # bytes that are compared at once
_I8, _I32, _I64, _F64 = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
TRIPLE, CPU, FEATURES = cpu_target.target_context.codegen().magic_tuple()
_X86_CRC = TRIPLE.startswith("x86_64") and "+sse4.2" in FEATURES.split(",")
_ARM_CRC = TRIPLE.startswith(("aarch64", "arm64")) and "+crc" in FEATURES.split(",")
_HARDWARE_CRC = _X86_CRC or _ARM_CRC
# Callers leave out the first parameter of an intrinsic, which a type checker cannot know.
_declare: Callable[[Any], Callable[..., int]] = intrinsic

_CRC_TABLE = np.arange(256, dtype=np.int64)
for _ in range(8):
    _CRC_TABLE = (_CRC_TABLE >> 1) ^ (_CRC_TABLE & 1) * 0x82F63B78


def _pointer(context: Any, builder: Any, array_type: Any, array: Any, at: Any, size: Any, kind: Any) -> Any:
    """To the `size` bytes at `at`."""
    parts = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for edge in (at, builder.add(at, size)):
            cgutils.do_boundscheck(context, builder, edge, builder.add(parts.nitems, _I64(1)))
    return builder.bitcast(builder.gep(parts.data, [at]), kind.as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any, kind: Any, size: int) -> Any:
    return builder.load(
        _pointer(context, builder, signature.args[0], args[0], args[1], _I64(size), kind), align=1
    )


def _loader(bits: int, big_endian: bool) -> Callable[[Bytes, int], int]:
    """Big-endian integers are Kafka's, and signed. Little-endian ones are unsigned, but for 64 bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = _load(context, builder, signature, args, ir.IntType(bits), bits // 8)
        return builder.sext(builder.bswap(value), _I64) if big_endian else builder.zext(value, _I64)

    return _declare(lambda _, data, at: (numba.int64(data, numba.int64), generate))


big16, big32, big64 = (_loader(bits, big_endian=True) for bits in (16, 32, 64))
byte, little16, little32, little64 = (_loader(bits, big_endian=False) for bits in (8, 16, 32, 64))


def _bytes_within(_: Any, data: Any, at: Any, least: Any, most: Any) -> Any:
    """A bit for each of the VECTOR bytes at `at` that is from `least` to `most`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _load(context, builder, signature, args, ir.VectorType(_I8, VECTOR), VECTOR)
        lanes = ir.Constant(ir.VectorType(_I32, VECTOR), None)
        low, high = (
            builder.shuffle_vector(builder.insert_element(vector, edge, _I32(0)), vector, lanes)
            for edge in args[2:]
        )
        hits = builder.icmp_unsigned("<=", builder.sub(vector, low), builder.sub(high, low))
        return builder.zext(builder.bitcast(hits, ir.IntType(VECTOR)), _I64)

    return numba.int64(data, numba.int64, numba.uint8, numba.uint8), generate


def _count_equal(_: Any, data: Any, at: Any, other: Any) -> Any:
    """For how many bytes, up to VECTOR, the two places hold the same."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(_I8, VECTOR)
        pair = (_load(context, builder, signature, (args[0], place), kind, VECTOR) for place in args[1:])
        differences = builder.bitcast(builder.icmp_unsigned("!=", *pair), ir.IntType(VECTOR))
        return builder.zext(builder.cttz(differences, cgutils.false_bit), _I64)

    return numba.int64(data, numba.int64, numba.int64), generate


def _copy(_: Any, out: Any, to: Any, data: Any, at: Any, size: Any) -> Any:
    """Volatile, or LLVM spends seconds vectorizing loops that run once or twice."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _pointer(context, builder, out, args[0], args[1], args[4], _I8)
        source = _pointer(context, builder, data, args[2], args[3], args[4], _I8)
        memmove = builder.module.declare_intrinsic("llvm.memmove", [target.type, source.type, _I64])
        builder.call(memmove, [target, source, args[4], cgutils.true_bit])

    return numba.void(out, numba.int64, data, numba.int64, numba.int64), generate


def _item_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    parts = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, args[1], parts.nitems)
    return builder.gep(parts.data, [args[1]])


def _get(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` in 64 bits, without the test for an index that counts from the end."""
    kind = numba.float64 if array.dtype == numba.float64 else numba.int64

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.unpack_value(builder, array.dtype, _item_pointer(context, builder, signature, args))
        return context.cast(builder, item, array.dtype, kind)

    return kind(array, numba.int64), generate


def _put(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array[index] = value`, likewise."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        context.pack_value(builder, array.dtype, args[2], _item_pointer(context, builder, signature, args))

    return numba.void(array, numba.int64, array.dtype), generate


def _put32(_: Any, out: Any, to: Any, value: Any) -> Any:
    """Its low four bytes, little-endian."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, out, args[0], args[1], _I64(4), _I32), align=1)

    return numba.void(out, numba.int64, numba.uint32), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache. Any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        item = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [_I8.as_pointer(), _I32, _I32, _I32])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [builder.bitcast(item, _I8.as_pointer()), _I32(0), _I32(3), _I32(1)])

    return numba.void(array, numba.int64), generate


def _instruction(signature: Any, generate: Callable[..., Any]) -> Any:
    return signature, lambda _context, builder, _signature, args: generate(builder, *args)


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    return _instruction(numba.float64(*[numba.float64] * 3), ir.IRBuilder.fma)


def _shift_right(_: Any, bits: Any, count: Any) -> Any:
    """Fills with zeros, where `>>` repeats the sign."""
    return _instruction(numba.int64(numba.int64, numba.int64), ir.IRBuilder.lshr)


def _fold_product(_: Any, one: Any, other: Any) -> Any:
    """The two halves of their 128-bit product, combined by exclusive or."""

    def generate(builder: Any, *factors: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(factor, wide) for factor in factors))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _I64)

    return _instruction(numba.int64(numba.int64, numba.int64), generate)


def _as_float(_: Any, bits: Any) -> Any:
    return _instruction(numba.float64(numba.int64), lambda builder, bits: builder.bitcast(bits, _F64))


def _as_bits(_: Any, number: Any) -> Any:
    return _instruction(numba.int64(numba.float64), lambda builder, number: builder.bitcast(number, _I64))


def _widen_float(_: Any, bits: Any) -> Any:
    """From the bits of a 32-bit float to those of the same number in 64."""

    def generate(builder: Any, bits: Any) -> Any:
        single = builder.bitcast(builder.trunc(bits, _I32), ir.FloatType())
        return builder.bitcast(builder.fpext(single, _F64), _I64)

    return _instruction(numba.int64(numba.int64), generate)


def _call(_: Any, address: Any, words: Any) -> Any:
    """The function at that address, which takes this tuple of integers and gives one."""

    def generate(builder: Any, address: Any, arguments: Any) -> Any:
        function = builder.inttoptr(address, ir.FunctionType(_I64, [_I64] * len(words)).as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, arguments))

    return _instruction(numba.int64(numba.int64, words), generate)


def _crc_word(_: Any, crc: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, width = ("llvm.x86.sse42.crc32.64.64", _I64) if _X86_CRC else ("llvm.aarch64.crc32cx", _I32)
        step = cgutils.get_or_insert_function(builder.module, ir.FunctionType(width, [width, _I64]), name)
        return builder.zext(builder.call(step, [builder.trunc(args[0], width), args[1]]), _I64)

    return numba.int64(numba.int64, numba.int64), generate


bytes_within, call, count_equal = map(_declare, (_bytes_within, _call, _count_equal))
fold_product = _declare(_fold_product)
copy, crc_word, get, prefetch, put, put32 = map(_declare, (_copy, _crc_word, _get, _prefetch, _put, _put32))
multiply_add, shift_right, as_bits, as_float, widen_float = map(
    _declare, (_multiply_add, _shift_right, _as_bits, _as_float, _widen_float)
)
get_float: Callable[..., float] = get
leading_zeros = cast(Callable[[int], int], numbers.leading_zeros)
trailing_zeros = cast(Callable[[int], int], numbers.trailing_zeros)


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
