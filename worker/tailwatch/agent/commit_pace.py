"""How soon a partition commits. Each commit grows the changelog; uncommitted work is only read again."""

from tailwatch.core.engine import Engine

QUIET_COMMIT_S = 3.0
BUSY_COMMIT_S = 0.4
ALERT_COMMIT_S = 0.1
MOST_WAITING_BYTES = 16 << 20  # of a backlog's closed spans


def commit_pause_s(engine: Engine, now_ms: int, has_history_to_adopt: bool) -> float:
    """From one commit to the next."""
    output, clock = engine.output, engine.clock
    if output.alerts:
        return ALERT_COMMIT_S if clock.input_is_live else BUSY_COMMIT_S
    if has_history_to_adopt or (output.closed and clock.caught_up(now_ms)):
        return BUSY_COMMIT_S
    # In a backlog, a window that opens and closes between two commits never reaches the changelog.
    waiting_bytes = sum(closed.block.digests.nbytes for closed in output.closed)
    return BUSY_COMMIT_S if waiting_bytes > MOST_WAITING_BYTES else QUIET_COMMIT_S
