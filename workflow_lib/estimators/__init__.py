"""One file per method: pure functions of arrays."""
