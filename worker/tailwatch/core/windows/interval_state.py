"""One window or roll-up, as stacks that share no service, so that each can be merged or written alone.

A service is never divided: readers take one of its roll-up records to mean that the rest are there too.
"""

from collections.abc import Iterator

import numpy as np

from tailwatch.core.catalog import numbered, service_key
from tailwatch.core.windows.block import Block
from tailwatch.core.windows.stack import BlockStack, StoredBlock
from tailwatch.digest import Shape
from tailwatch.digest.arrays import Ints

# Merging many series is slow, so the unmerged layers may hold this much for each series, up to a limit.
_ROOM_BYTES_A_SERIES, _MOST_ROOM_BYTES = 8 << 10, 16 << 20
# Stacks are merged one at a time by `tidy_one`. One that is this many times past due is merged at once.
_OVERDUE = 1.5
_NO_STACK = -1


class IntervalState:
    """With no `stack_series` it is one stack. `numbers` gives each new layer its number."""

    def __init__(self, shape: Shape, numbers: Iterator[int], stack_series: int | None) -> None:
        self._shape = shape
        self._numbers = numbers
        self._stack_series = stack_series
        self.stacks: list[BlockStack] = []
        self._stack_of: dict[int, BlockStack] = {}  # by `service_key`

    def layers(self) -> Iterator[StoredBlock]:
        return (layer for stack in self.stacks for layer in stack.layers)

    def restore(self, layer: StoredBlock) -> None:
        """Call in order of number. A layer that does not fit one stack is divided, and so stored again."""
        services = np.unique(layer.series.facts(service_key, np.int64)).tolist()
        stacks = {self._stack_of.get(service) for service in services} - {None}
        if not self._stack_series:
            self._push(next(iter(self.stacks), None), layer, [])
        elif len(stacks) == 1 or not (stacks or self._is_too_wide(len(layer.series), len(services))):
            self._push(next(iter(stacks), None), layer, services)
        else:
            self._divide(layer.block())

    def add(self, block: Block) -> None:
        if self._stack_series:
            self._divide(block)
        else:
            self._push(next(iter(self.stacks), None), StoredBlock(next(self._numbers), block), [])
        limit = _OVERDUE if len(self.stacks) > 1 else 1
        for stack, untidiness in self._untidiness().items():
            if untidiness > limit:
                self._tidy(stack)

    def add_known_services(self, block: Block) -> Block | None:
        """Take the rows of the services that it holds, and give back the others."""
        keys = numbered(block.series).facts(service_key, np.int64)
        is_known = np.isin(keys, list(self._stack_of))
        if is_known.any():
            self.add(block.take(np.flatnonzero(is_known)))
        return None if is_known.all() else block.take(np.flatnonzero(~is_known))

    def tidy_one(self) -> None:
        """Merge the stack that needs it most, if any does."""
        untidiness = self._untidiness()
        if untidiness[stack := max(untidiness, key=untidiness.__getitem__)] > 1:
            self._tidy(stack)

    def pop(self) -> Block:
        """Remove the first stack, and merge it."""
        return self._remove(self.stacks[0]).merged()

    def _untidiness(self) -> dict[BlockStack, float]:
        counts = {stack: len(stack.layers[0].series) for stack in self.stacks}
        room_bytes = min(_ROOM_BYTES_A_SERIES, _MOST_ROOM_BYTES // sum(counts.values()))
        return {stack: stack.untidiness(room_bytes * count) for stack, count in counts.items()}

    def _tidy(self, stack: BlockStack) -> None:
        stack.tidy()
        services = sum(holder is stack for holder in self._stack_of.values())
        if len(stack.layers) == 1 and self._is_too_wide(stack.series_count, services):
            self._divide(self._remove(stack).merged())

    def _is_too_wide(self, series: int, services: int) -> bool:
        return self._stack_series is not None and services > 1 and series > 2 * self._stack_series

    def _divide(self, block: Block) -> None:
        keys, service_of_row, sizes = np.unique(
            numbered(block.series).facts(service_key, np.int64), return_inverse=True, return_counts=True
        )
        stacks: list[BlockStack | None] = [*self.stacks]
        places = {stack: place for place, stack in enumerate(stacks)}
        service_places = np.array([places.get(self._stack_of.get(key), _NO_STACK) for key in keys.tolist()])
        self._assign_stacks(service_places, sizes, stacks)
        place_of_row = service_places[service_of_row]
        for place in np.unique(service_places).tolist():
            rows = np.flatnonzero(place_of_row == place)
            # All of the block stays in use, until the next commit stores its parts.
            part = block if len(rows) == len(block) else block.take(rows, may_share=True)
            layer = StoredBlock(next(self._numbers), part)
            self._push(stacks[place], layer, keys[service_places == place].tolist())

    def _assign_stacks(self, service_places: Ints, sizes: Ints, stacks: list[BlockStack | None]) -> None:
        """Put new services in the last stack while it has room, and then in new ones, listed as None."""
        room = (self._stack_series or 0) - self.stacks[-1].series_count if self.stacks else 0
        for service in np.flatnonzero(service_places == _NO_STACK).tolist():
            if sizes[service] > room:
                stacks.append(None)
                room = self._stack_series or 0
            service_places[service] = len(stacks) - 1
            room -= sizes[service]

    def _push(self, stack: BlockStack | None, layer: StoredBlock, services: list[int]) -> None:
        if stack:
            stack.layers.append(layer)
        else:
            self.stacks.append(stack := BlockStack(self._shape, layer))
        self._stack_of.update(dict.fromkeys(services, stack))

    def _remove(self, stack: BlockStack) -> BlockStack:
        self.stacks.remove(stack)
        self._stack_of = {
            service: holder for service, holder in self._stack_of.items() if holder is not stack
        }
        return stack
