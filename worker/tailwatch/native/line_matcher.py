"""Builds the machine code that matches one line against one pattern.

It tries the pattern's choices in order of preference, so it finds the match that RE2 finds. A line that needs
too many tries is left to RE2, which takes linear time on any.

Code is built from the pattern's end backwards: each method takes what comes next, and gives its own start.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils

from tailwatch.native.cells import KIND_BITS, OUTLINE_SIZE, TEXT
from tailwatch.native.intrinsics import CPU, FEATURES, TRIPLE, VECTOR

ASCII = frozenset(range(0x80))  # No line that it is given has another byte.
LINE_END = 0x80  # stands among bytes for the lack of one
ANYTHING = ASCII | {LINE_END}
GAVE_UP, NO_MATCH, MATCH = range(3)
MOST_STEPS = 1000  # so that one pass through them all has room on the stack

Codes = frozenset[int]
Step = Any  # a block of code
_Value = Any
_I8, _I64, _LANES = ir.IntType(8), ir.IntType(64), ir.VectorType(ir.IntType(8), VECTOR)
_CHOICE_WORDS = 3  # on the stack: which code takes it up, and two values for that code
_TRIES_A_BYTE, _SPARE_TRIES = 4, 1000


class MachineCode(NamedTuple):
    address: int
    owner: object  # the code lives as long as this does


class TooManySteps(Exception):
    pass


class LineMatcher:
    """Its function takes five addresses: the line, its end, the event's cells, a stack, and the buffer."""

    def __init__(self) -> None:
        self._module, self._steps = ir.Module(), 0
        self._function = ir.Function(self._module, ir.FunctionType(_I64, [_I64] * 5), "match")
        self._start, self._end, self._cells, self._stack, self._buffer = self._function.args
        code = self._code = ir.IRBuilder(self._function.append_basic_block())
        self._at, self._top, self._tries = (code.alloca(_I64) for _ in range(3))
        code.store(self._start, self._at)
        code.store(self._stack, self._top)
        tries = code.mul(code.sub(self._end, self._start), _I64(_TRIES_A_BYTE))
        code.store(code.add(tries, _I64(_SPARE_TRIES)), self._tries)
        self._give_up, no_match, self.match = map(self._outcome, (GAVE_UP, NO_MATCH, MATCH))
        with self._step() as self._fail:
            self._require(code.icmp_unsigned("!=", code.load(self._top), self._stack), no_match)
            code.store(top := code.sub(code.load(self._top), _I64(8 * _CHOICE_WORDS)), self._top)
            which, *self._popped = (self._load(top, 8 * word) for word in range(_CHOICE_WORDS))
            self._choices = code.switch(which, self._give_up)

    def finish(self, first: Step) -> MachineCode:
        """Numba's own passes would take three times as long, and gain nothing here."""
        self._code.branch(first)
        target = binding.Target.from_triple(TRIPLE)
        machine = target.create_target_machine(cpu=CPU, features=FEATURES, opt=1, jit=True)
        module, passes = binding.parse_assembly(str(self._module)), binding.create_new_function_pass_manager()
        passes.add_sroa_pass()  # which keeps the position and the stack's top in registers
        passes.add_simplify_cfg_pass()
        tuning = binding.create_pipeline_tuning_options()
        passes.run(module.get_function("match"), binding.create_pass_builder(machine, tuning))
        (engine := binding.create_mcjit_compiler(module, machine)).finalize_object()
        return MachineCode(engine.get_function_address("match"), engine)

    def literal(self, text: bytes, then: Step) -> Step:
        code = self._code
        with self._step() as step:
            after = code.add(at := code.load(self._at), _I64(len(text)))
            self._require(code.icmp_unsigned("<=", after, self._end))
            found = self._load(at, 0, kind := ir.IntType(8 * len(text)))
            self._require(code.icmp_unsigned("==", found, kind(int.from_bytes(text, "little"))))
            self._go(after, then)
        return step

    def anchor(self, is_end: bool, then: Step) -> Step:
        with self._step() as step:
            wanted = self._end if is_end else self._start
            self._code.cbranch(
                self._code.icmp_unsigned("==", self._code.load(self._at), wanted), then, self._fail
            )
        return step

    def field_edge(self, cell: int, is_end: bool, is_optional: bool, then: Step) -> Step:
        """Unless the field is optional, any later try sets it again, so there is nothing to undo."""
        code, word = self._code, cell + (not is_end)
        if is_optional:
            with self._choice() as (undo, earlier, _):
                self._store(earlier, self._cells, 8 * word)
                code.branch(self._fail)
        with self._step() as step:
            if is_optional:
                self._push(undo, self._load(self._cells, 8 * word))
            value = code.sub(code.load(self._at), self._buffer)
            if is_end:
                size = code.sub(value, self._load(self._cells, 8 * (cell + 1)))
                value = code.or_(code.shl(size, _I64(KIND_BITS)), _I64(TEXT))
            self._store(value, self._cells, 8 * word)
            code.branch(then)
        return step

    def either(self, preferred: Step, other: Step, firsts: Codes = ANYTHING) -> Step:
        """The preferred step can match only before one of `firsts`."""
        with self._choice() as (later, at, _):
            self._charge_going_back(at)
            self._go(at, other)
        with self._step() as step:
            self._require(self._may_be(at := self._code.load(self._at), firsts), other)
            self._push(later, at)
            self._code.branch(preferred)
        return step

    def loop(self, body: Callable[[Step], Step]) -> Step:
        """`body` is given the loop's start, to go back to."""
        code = self._code
        with self._step() as step:
            last = code.add(self._stack, _I64(8 * (OUTLINE_SIZE - _CHOICE_WORDS * MOST_STEPS)))
            code.cbranch(code.icmp_unsigned("<=", code.load(self._top), last), body(step), self._give_up)
        return step

    def run(self, allowed: Codes, least: int, most: int | None, followers: Codes, then: Step) -> Step:
        """As many such bytes as can be. What comes next can match only before one of `followers`."""
        code, may_shrink = self._code, least != most and bool(allowed & followers)
        if may_shrink:
            with self._choice() as (shorter, at, shortest):
                self._require(code.icmp_unsigned(">", at, shortest))
                self._charge_going_back(at := code.sub(at, _I64(1)))
                self._push(shorter, at, shortest)
                code.store(at, self._at)
                code.cbranch(self._may_be(at, followers), then, self._fail)
        with self._step() as step:
            shortest = code.add(start := code.load(self._at), _I64(least))
            at = self._end if most is None else self._least(self._end, code.add(start, _I64(most)))
            if allowed != ASCII:
                at = self._least(at, self._first_stop(allowed, start, at))
            self._require(code.icmp_unsigned(">=", at, shortest))
            if may_shrink:
                self._push(shorter, at, shortest)
            self._go(at, then)
        return step

    def _first_stop(self, allowed: Codes, start: _Value, end: _Value) -> _Value:
        """Where a byte first is not allowed, or else at or past `end`.

        Many fields are as long as in the line before. To test that guess lets the processor run ahead.
        """
        code, found = self._code, self._at
        guess = ir.GlobalVariable(self._module, _I64, self._module.get_unique_name("guess"))
        guess.initializer, guess.linkage = _I64(0), "internal"
        code.store(code.add(start, length := code.load(guess)), found)
        seen = self._count_allowed(allowed, start)
        with code.if_then(code.icmp_unsigned("!=", seen, length)):
            code.store(code.add(start, seen), found)
            code.store(code.and_(seen, _I64(VECTOR - 1)), guess)  # A full look does not say how long it is.
            with code.if_then(code.icmp_unsigned("==", seen, _I64(VECTOR))):
                code.branch(scan := code.append_basic_block())
                code.position_at_end(scan)
                seen = self._count_allowed(allowed, at := code.load(found))
                code.store(at := code.add(at, seen), found)
                has_stopped = code.icmp_unsigned("!=", seen, _I64(VECTOR))
                self._require(code.or_(has_stopped, code.icmp_unsigned(">=", at, end)), scan)
        return code.load(found)

    def _count_allowed(self, allowed: Codes, at: _Value) -> _Value:
        """How many stand in a row there, up to VECTOR."""
        code, bytes_, hits = self._code, self._load(at, 0, _LANES), ir.IntType(VECTOR)(0)
        ranges, stop_ranges = _ranges(allowed), _ranges(ASCII - allowed)
        for low, end in min(ranges, stop_ranges, key=len):
            above, width = code.sub(bytes_, _LANES([low] * VECTOR)), _LANES([end - low - 1] * VECTOR)
            hits = code.or_(hits, code.bitcast(code.icmp_unsigned("<=", above, width), hits.type))
        stops = hits if len(stop_ranges) < len(ranges) else code.not_(hits)
        return code.zext(code.cttz(stops, cgutils.false_bit), _I64)

    @contextmanager
    def _step(self) -> Iterator[Step]:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise TooManySteps
        with self._code.goto_block(step := self._function.append_basic_block()):
            yield step

    @contextmanager
    def _choice(self) -> Iterator[tuple[_Value, _Value, _Value]]:
        """Code that runs when all after a `_push` has failed. Gives its number, and the pushed values."""
        with self._step() as step:
            self._choices.add_case(number := _I64(len(self._choices.cases)), step)
            yield number, *self._popped

    def _push(self, *words: _Value) -> None:
        top = self._code.load(self._top)
        for place, word in enumerate(words):
            self._store(word, top, 8 * place)
        self._code.store(self._code.add(top, _I64(8 * _CHOICE_WORDS)), self._top)

    def _charge_going_back(self, to: _Value) -> None:
        """A try, and more for the bytes that may be read again."""
        code = self._code
        cost = code.add(code.lshr(code.sub(code.load(self._at), to), _I64(4)), _I64(1))
        code.store(tries := code.sub(code.load(self._tries), cost), self._tries)
        self._require(code.icmp_signed(">", tries, _I64(0)), self._give_up)

    def _outcome(self, outcome: int) -> Step:
        with self._step() as step:
            self._code.ret(_I64(outcome))
        return step

    def _require(self, condition: _Value, otherwise: Step = None) -> None:
        self._code.cbranch(condition, rest := self._code.append_basic_block(), otherwise or self._fail)
        self._code.position_at_end(rest)

    def _go(self, at: _Value, then: Step) -> None:
        self._code.store(at, self._at)
        self._code.branch(then)

    def _may_be(self, at: _Value, codes: Codes) -> _Value:
        """Only a single byte is worth testing for."""
        if len(codes) != 1 or LINE_END in codes:
            return cgutils.true_bit
        return self._code.icmp_unsigned("==", self._load(at, 0, _I8), _I8(min(codes)))

    def _least(self, one: _Value, other: _Value) -> _Value:
        return self._code.select(self._code.icmp_unsigned("<", one, other), one, other)

    def _load(self, address: _Value, offset: int, kind: Any = _I64) -> _Value:
        return self._code.load(self._pointer(address, offset, kind), align=1)

    def _store(self, word: _Value, address: _Value, offset: int) -> None:
        self._code.store(word, self._pointer(address, offset, _I64))

    def _pointer(self, address: _Value, offset: int, kind: Any) -> _Value:
        return self._code.inttoptr(self._code.add(address, _I64(offset)), kind.as_pointer())


def _ranges(codes: Codes) -> list[list[int]]:
    """The first of each stretch of them, and the one past its last."""
    edges: list[list[int]] = (
        np.flatnonzero(np.diff([code in codes for code in range(-1, 0x81)])).reshape(-1, 2).tolist()
    )
    return edges
