import itertools

import pytest

from algoperf.data.store import open_store
from tests.files import write


@pytest.fixture
def prepare(cli, tmp_path):
    """Writes raw files and prepares them. The outcome has the `store`, if that worked."""
    numbers = itertools.count()

    def call(dataset, files, *flags, name=None):
        folder = tmp_path / (name or str(next(numbers)))
        where = "--source", write(folder / "raw", files), "--data_dir", folder / "data"
        outcome = cli("prepare", dataset, *where, "--scale=mini", *flags, folder=folder)
        outcome.store = open_store(folder / "data") if outcome.code == 0 else None
        return outcome

    return call
