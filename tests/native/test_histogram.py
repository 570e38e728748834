import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tailwatch.digest import Digests, Shape
from tailwatch.native.histogram import bucket_counts

# Many lie on an edge, and several edges share half an octave.
NUMBERS = st.sampled_from([0.0, 5e-324, 1.0, 1.1, 1.2, 1.5, 2.0]) | st.floats(0, allow_infinity=False)


@given(st.lists(st.lists(NUMBERS, min_size=1, max_size=9), min_size=1, max_size=4), st.sets(NUMBERS))
def test_each_value_counts_under_the_first_edge_that_it_does_not_exceed(rows, edges):
    numbers = np.repeat(range(len(rows)), list(map(len, rows)))
    digests = Digests.from_values(np.concatenate(rows), numbers, len(rows), Shape(), [()] * len(rows))
    expected = np.zeros((2, len(edges) + 1), int)
    for number, row in enumerate(rows):
        for value in row:
            expected[number % 2, sum(value > edge for edge in edges)] += 1
    counts = bucket_counts(digests, np.arange(len(rows)) % 2, 2, np.array(sorted(edges), float))
    assert counts.tolist() == expected.tolist()
