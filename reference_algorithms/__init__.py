"""The algorithms that ship with the benchmark. Each is an ordinary submission."""
