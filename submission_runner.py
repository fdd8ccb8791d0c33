"""Trains a submission on a workload. The same as `algoperf run`."""

import sys

from algoperf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
