"""Plans for the line walker, from a pattern. Python's parser reads it, where that reads it as RE2 does."""

import re
from collections.abc import Iterable, Mapping, Set
from functools import lru_cache, partial, reduce
from itertools import groupby
from re import _constants as syntax  # type: ignore[attr-defined]
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from tailwatch.inputs.decoding.plans.table import NO_CELL, NoPlan, WantedValue
from tailwatch.native.line_matcher import (
    ANYTHING,
    ASCII,
    LINE_END,
    Codes,
    LineMatcher,
    MachineCode,
    Step,
    TooManySteps,
)

_DIGITS, _SPACES = frozenset(b"0123456789"), frozenset(b"\t\n\f\r ")
_WORD = frozenset(code for code in ASCII if chr(code).isalnum()) | {ord("_")}
_CATEGORIES = {
    **{syntax.CATEGORY_DIGIT: _DIGITS, syntax.CATEGORY_NOT_DIGIT: ASCII - _DIGITS},
    **{syntax.CATEGORY_SPACE: _SPACES, syntax.CATEGORY_NOT_SPACE: ASCII - _SPACES},
    **{syntax.CATEGORY_WORD: _WORD, syntax.CATEGORY_NOT_WORD: ASCII - _WORD},
}
# Flags, POSIX classes and odd ways to write a count mean something else to Python.
_READ_OTHERWISE = re.compile(r"\(\?[^:P]|\[:|\{,|\{0\d|,0\d")

_Item = tuple[Any, Any]  # of a parsed pattern: what it is, and its details


def plan_lines(pattern: str, members: Mapping[str, WantedValue]) -> tuple[MachineCode, list[int]]:
    """Also gives the cells that it fills."""
    if _READ_OTHERWISE.search(re.sub(r"\\.", "", pattern)) or not pattern.isascii():
        raise NoPlan
    try:
        parsed = _parser.parse(pattern)
    except re.error:
        raise NoPlan from None
    wanted = {group: members[name] for name, group in parsed.state.groupdict.items() if name in members}
    if any(value.below for value in wanted.values()):
        raise NoPlan
    cells = {group: value.cell for group, value in wanted.items() if value.cell != NO_CELL}
    return _matcher(f"{_passed_over(parsed[0])}(?:{pattern})", tuple(cells.items())), list(cells.values())


def _passed_over(first: _Item) -> str:
    """What may lie before a match that starts with this item. The match that starts first counts."""
    match first:
        case syntax.AT, syntax.AT_BEGINNING:
            return ""
        case syntax.SUBPATTERN, (*_, items) if items:
            return _passed_over(items[0])
        case syntax.MIN_REPEAT | syntax.MAX_REPEAT, (_, syntax.MAXREPEAT, items) if _is_one_byte(items):
            # Where it failed at the start of a run of such bytes, it would fail further in too.
            if run := "".join(f"\\x{code:02x}" for code in sorted(_bytes_of(items[0]))):
                return f"(?:[{run}]*[^{run}])*?"
    return ".*?"


@lru_cache(maxsize=32)
def _matcher(pattern: str, cells: tuple[tuple[int, int], ...]) -> MachineCode:
    code, items = LineMatcher(), _parser.parse(pattern)
    planner = _LinePlanner(code, dict(cells), _sure_groups(items))
    try:
        return code.finish(planner.sequence(items, ANYTHING, code.match))
    except TooManySteps:
        raise NoPlan from None


class _LinePlanner:
    """Each method gives a step that leads to `then`, which can match only before one of `followers`."""

    def __init__(self, code: LineMatcher, cell_by_group: Mapping[int, int], sure_groups: Set[int]) -> None:
        self._code, self._cell_by_group, self._sure_groups = code, cell_by_group, sure_groups

    def sequence(self, items: Iterable[_Item], followers: Codes, then: Step) -> Step:
        for is_literal, group in groupby(reversed(list(items)), lambda item: item[0] is syntax.LITERAL):
            backwards = list(group)
            if is_literal and max(code for _, code in backwards) in ASCII:
                then = self._code.literal(bytes(code for _, code in reversed(backwards)), then)
                followers = _bytes_of(backwards[-1])
                continue
            for item in backwards:
                then, followers = self._item(item, followers, then), _firsts([item], followers)
        return then

    def _item(self, item: _Item, followers: Codes, then: Step) -> Step:
        code, (kind, detail) = self._code, item
        if kind is syntax.SUBPATTERN:
            if (cell := self._cell_by_group.get(detail[0])) is None:
                return self.sequence(detail[-1], followers, then)
            edge = partial(code.field_edge, cell, is_optional=detail[0] not in self._sure_groups)
            return edge(is_end=False, then=self.sequence(detail[-1], followers, edge(is_end=True, then=then)))
        if kind is syntax.BRANCH:
            choices = (self.sequence(choice, followers, then) for choice in reversed(detail[1]))
            return reduce(lambda other, preferred: code.either(preferred, other), choices)
        if kind in (syntax.MAX_REPEAT, syntax.MIN_REPEAT):
            return self._repeat(*detail, is_greedy=kind is syntax.MAX_REPEAT, followers=followers, then=then)
        if kind is syntax.AT and detail in (syntax.AT_BEGINNING, syntax.AT_END):
            return code.anchor(detail is syntax.AT_END, then)
        return code.run(_bytes_of(item), 1, 1, followers, then)

    def _repeat(
        self, least: int, most: int, items: Any, *, is_greedy: bool, followers: Codes, then: Step
    ) -> Step:
        code, is_endless, is_byte = self._code, most == syntax.MAXREPEAT, _is_one_byte(items)
        if is_byte and is_greedy:
            return code.run(_bytes_of(items[0]), least, None if is_endless else most, followers, then)
        if most > 1 and not items.getwidth()[0]:  # Engines differ on how often such a thing repeats.
            raise NoPlan
        firsts = _firsts(items, ANYTHING)

        def once(after: Step) -> Step:
            return self.sequence(items, followers | firsts if most > 1 else followers, after)

        def perhaps_once(after: Step) -> Step:
            if is_greedy:
                return code.either(once(after), then, firsts)
            step = code.either(then, once(after))
            if is_byte and is_endless and firsts - followers:  # It cannot end before those.
                return code.run(firsts - followers, 0, None, followers, step)
            return step

        step = code.loop(perhaps_once) if is_endless else then
        for _ in range(0 if is_endless else most - least):
            step = perhaps_once(step)
        for _ in range(least):
            step = once(step)
        return step


def _firsts(items: Iterable[_Item], followers: Codes) -> Codes:
    """What a match of these items, and of what follows them, can start with."""
    for item in reversed(list(items)):
        match item:
            case syntax.SUBPATTERN, (*_, inner):
                followers = _firsts(inner, followers)
            case syntax.BRANCH, (_, choices):
                followers = frozenset().union(*(_firsts(choice, followers) for choice in choices))
            case syntax.MAX_REPEAT | syntax.MIN_REPEAT, (least, _, inner):
                followers = _firsts(inner, followers) | (frozenset() if least else followers)
            case syntax.AT, place:
                followers = frozenset({LINE_END}) if place is syntax.AT_END else followers
            case _:
                followers = _bytes_of(item)
    return followers


def _sure_groups(items: Iterable[_Item]) -> set[int]:
    """Those that every match passes through once."""
    groups = (detail for kind, detail in items if kind is syntax.SUBPATTERN)
    return {number for outer, *_, inner in groups for number in (outer, *_sure_groups(inner))}


def _is_one_byte(items: Any) -> bool:
    return len(items) == 1 and items[0][0] in (syntax.LITERAL, syntax.NOT_LITERAL, syntax.ANY, syntax.IN)


def _bytes_of(item: _Item) -> Codes:
    """Those of ASCII that this item matches, if it matches one character."""
    kind, detail = item
    if kind is syntax.IN:
        listed = frozenset().union(*(_bytes_of(part) for part in detail if part[0] is not syntax.NEGATE))
        return ASCII - listed if detail[0][0] is syntax.NEGATE else listed
    if kind is syntax.RANGE:
        return ASCII.intersection(range(detail[0], detail[1] + 1))
    if kind is syntax.CATEGORY:
        return _CATEGORIES[detail]
    if kind is syntax.LITERAL:
        return ASCII & {detail}
    if kind in (syntax.NOT_LITERAL, syntax.ANY):
        return ASCII - {detail}
    raise NoPlan
