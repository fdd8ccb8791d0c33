"""Reference convergence points (RCPs), as MLPerf Training defines them.

A point records how many examples a reference needs at one batch size, over many seeds. Runs that
need significantly fewer are not the same algorithm, and runs that need more have lost something.
"""
