import random
import tracemalloc

from tailwatch.agent.checkpoint import PART_BYTES, Checkpoint


def test_what_the_table_keeps_spells_the_changelog_and_holds_no_copy_of_the_state():
    rng, checkpoint, changelog, table = random.Random(0), Checkpoint(0, "layout", {}), {}, {}
    blobs = {str(size): rng.randbytes(size) for size in (0, 1, PART_BYTES, 4 * PART_BYTES + 1)}
    states = [blobs, blobs | {"1": rng.randbytes(2 * PART_BYTES)}, blobs | {str(PART_BYTES): b"less"}]
    for offset, state in enumerate(states):
        changes = checkpoint.advance(state, offset)
        changelog |= changes
        table |= checkpoint.without_copies(changes)
        assert {key: value and bytes(value) for key, value in table.items()} == changelog
        assert Checkpoint(0, "layout", {key: value for key, value in table.items() if value}).blobs == state

    checkpoint = Checkpoint(0, "layout", {})
    tracemalloc.start()
    try:
        table = checkpoint.without_copies(checkpoint.advance(blobs, 0))
        held_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held_bytes < PART_BYTES // 10
