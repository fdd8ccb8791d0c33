"""The workloads: for each a definition and two model files, and the data sets under them."""
