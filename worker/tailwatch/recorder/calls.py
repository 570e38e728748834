"""How a call is noted: as bytes, which cost the caller least and which NumPy reads as they are."""

import struct

import numpy as np

CALL = np.dtype([("time_s", "=f8"), ("series", "=i8"), ("latency_ms", "=f8")])
pack_call = struct.Struct("=dqd").pack
INVALID_CALL = pack_call(0, 0, -1)  # Counted along with the other invalid latencies.
