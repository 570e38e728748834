"""Windows, objectives and evidence, and the engine that joins them. No I/O and no clock."""
