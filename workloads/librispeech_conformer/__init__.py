"""Speech recognition with a Conformer (Gulati et al. 2020, arXiv 2005.08100)."""
