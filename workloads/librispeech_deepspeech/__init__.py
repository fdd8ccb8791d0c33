"""Speech recognition with bidirectional LSTMs (Amodei et al. 2016, arXiv 1512.02595)."""
