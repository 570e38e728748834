"""Runs the property tests on new seeds for as long as you like, with bounds checks on, on one core."""

import argparse
import faulthandler
import os
import secrets
import tempfile
import time
from collections import Counter, defaultdict
from functools import partial
from itertools import count
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=1, help="after the first round, which compiles")
    parser.add_argument("--seed", type=int, default=secrets.randbits(40), help="of the first round")
    options = parser.parse_args()
    faulthandler.enable()  # a guard page ends the process
    os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from tests.fuzz.batches import check_batches
    from tests.fuzz.cases import WRITERS
    from tests.fuzz.decoders import check_decoders
    from tests.support.registry import MockRegistry

    print(f"Starting from --seed {options.seed}", flush=True)
    totals, deadline_s = defaultdict(Counter), None
    with tempfile.TemporaryDirectory() as folder, MockRegistry() as registry:
        checks = {
            kind: partial(check_decoders, kind, folder=Path(folder), registry=registry) for kind in WRITERS
        }
        for seed in count(options.seed):
            for kind, check in (checks | {"batches": check_batches}).items():
                try:
                    totals[kind] += check(seed) + Counter(rounds=1)
                except Exception:
                    print(f"{kind} failed. To see it again: python -m tests.fuzz --minutes 0 --seed {seed}")
                    raise
            registry.schemas.clear()
            registry.requests.clear()
            deadline_s = deadline_s or time.monotonic() + 60 * options.minutes
            if time.monotonic() >= deadline_s:
                break
    for kind, counts in totals.items():
        print(f"{kind}: {', '.join(f'{number:,} {name}' for name, number in counts.items())}")


if __name__ == "__main__":
    main()
