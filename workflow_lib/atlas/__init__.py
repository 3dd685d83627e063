"""Marker tables, marker selection, sums over markers, and matching samples to an atlas."""
