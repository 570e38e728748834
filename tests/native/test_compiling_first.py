"""A worker compiles before it joins its group, so no record makes the group wait."""

import json
import subprocess
import sys

from tests.support.programs import REPOSITORY

PROGRAM = """
import gc, json, numba
from benchmarks.decoding import DECODED, add_schemas, batch_of, settings_of
from tailwatch.agent.compiling import compile_loops
from tailwatch.core.engine import Engine
from tailwatch.core.windows.digest_records import digest_tables
from tailwatch.core.windows.fold import WindowFolder
from tailwatch.core.windows.partial import Partial, PartitionProgress, Progress
from tailwatch.inputs.decoding import Decoder
from tailwatch.metrics.request_counters import RequestCounters
from tailwatch.model.columns import Reject
from tailwatch.outputs.encodings import OutputWriter
from tailwatch.runtime.wall_clock import now_ms
from tests.support.registry import MockRegistry

def signatures():
    loops = (one for one in gc.get_objects() if type(one) is numba.core.registry.CPUDispatcher)
    ours = (loop for loop in loops if loop.__module__.startswith("tailwatch"))
    return sorted(loop.__name__ for loop in ours for _ in loop.signatures)

with MockRegistry() as registry:
    add_schemas(registry)
    settings = settings_of(DECODED["avro-registry"], registry.url)
    decoder, folder, writer = Decoder(settings), WindowFolder(settings), OutputWriter(settings)
    decoder.compile()
    compile_loops()
    writer.compile_letters()
    before = signatures()
    for name in ("base", "json", "avro-registry"):
        decoded = decoder.decode(records := batch_of(DECODED[name], 50_000), now_ms())
    writer.encode_letters(records, [Reject(0, "unreadable", "")])
    engine = Engine(settings, "", 0, {})
    progress = Progress(now_ms(), {"in": 1}, [PartitionProgress("in", 0, now_ms(), False, True)])
    sent = Partial(2 * list(folder.fold_events(decoded.events)), progress).to_bytes("")
    engine.apply(Partial.from_bytes(sent, ""), 0)
    assert writer.encode_digests("out", next(digest_tables(engine.output.closed[0], "")))
    RequestCounters(settings, 0).add(engine.output.closed[0])
    print(json.dumps([before, signatures()]))
"""


def test_with_a_registry_every_loop_is_ready_before_the_first_record():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=REPOSITORY)
    before, after = json.loads(printed)
    assert {"walk_events", "walk_json", "walk_avro", "walk_protobuf", "_join_neighbours"} <= set(before)
    assert after == before
