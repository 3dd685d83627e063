"""Indexes, minibwa and duplicates."""
