"""Molecular property prediction with a graph network (Battaglia et al. 2018, arXiv 1806.01261)."""
