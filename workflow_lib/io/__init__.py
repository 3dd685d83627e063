"""Streams, delimited text, spreadsheets and downloads."""
