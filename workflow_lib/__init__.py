"""cytosift: from bisulfite sequencing to cell-type proportions."""

__version__ = "0.1.0"
