"""From CpG counts to markers, atlases and marker counts."""
