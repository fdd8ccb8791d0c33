"""Tells which of three spirals a point lies on."""
