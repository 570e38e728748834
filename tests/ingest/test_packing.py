import numpy as np
import pytest

from tailwatch.core.windows.block import Block
from tailwatch.core.windows.partial import Partial, WindowPiece
from tailwatch.digest import Digests, Shape
from tailwatch.ingest.packing import pack
from tailwatch.model.series import Series


@pytest.mark.parametrize("weight", [1, 1_000_000])
def test_small_rows_beside_the_largest_digests_fit_kafkas_limit_and_none_is_lost(weight):
    random = np.random.default_rng(1)
    sizes = np.where(np.arange(9000) % 1500, 20, 60_000)
    rows = np.arange(len(sizes)).repeat(sizes)
    values = np.exp2(random.uniform(-1000, 900, len(rows)))
    cuts, weights = [()] * len(sizes), np.full(len(rows), weight)
    digests = Digests.from_values(values, rows, len(sizes), Shape("tail", 1000, 1024), cuts, weights)
    series = [Series(f"service-{row}") for row in range(len(sizes))]
    piece = WindowPiece(0, Block(series, digests, np.zeros(len(sizes), np.int64)))
    records = [partial.to_bytes("") for _, partial in pack([piece], None, 1)]
    assert 400_000 < max(map(len, records)) < 800_000
    blocks = [one.block for record in records for one in Partial.from_bytes(record, "").pieces]
    assert [count for block in blocks for count in block.digests.count] == list(sizes * weight)
