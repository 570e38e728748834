"""The agent compiles its loops at the start, and not while a page waits."""

import numpy as np

from tailwatch.digest import Digests, Shape
from tailwatch.native import compiled_steps
from tailwatch.native.histogram import bucket_counts
from tailwatch.outputs.avro_rows import centroids, longs, rows_of


def compile_loops() -> None:
    values, rows = np.zeros(1), np.zeros(1, np.int64)
    digests = Digests.from_values(values, rows, 1, Shape(), [()], steps=compiled_steps())
    rows_of(1, longs(digests.count), centroids(digests))
    bucket_counts(digests, rows, 1, values)
