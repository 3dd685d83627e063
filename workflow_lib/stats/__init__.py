"""Group tests and survival."""
