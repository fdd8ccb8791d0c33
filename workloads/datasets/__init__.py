"""One package a data set: how to prepare it, generate it, and make a batch of it."""
