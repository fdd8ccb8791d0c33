import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.data.order import Epochs, buffer_shuffle
from algoperf.data.store import open_store
from algoperf.data.writer import writing
from algoperf.errors import InputError


def write(path, chunks):
    with writing(path) as writer:
        for rows in chunks:
            values = np.array([value for row in rows for value in row], np.uint16)
            writer.append_ragged("x", values, np.array([len(row) for row in rows]))
        return writer.publish("toy", "mini", "own")


@given(st.lists(st.lists(st.lists(st.integers(0, 999), min_size=1), min_size=1), min_size=1))
def test_ragged_rows_read_back(tmp_path_factory, chunks):
    path, rows = tmp_path_factory.mktemp("store"), [row for chunk in chunks for row in chunk]
    write(path, chunks)
    values, lengths = open_store(path).ragged("x").take(np.arange(len(rows))[::-1])
    assert [row.tolist() for row in np.split(values, lengths.cumsum()[:-1])] == rows[::-1]


def test_the_fingerprint_goes_by_content_alone(tmp_path):
    whole, in_parts = write(tmp_path / "a", [[[1], [2]]]), write(tmp_path / "b", [[[1]], [[2]]])
    assert (
        whole.fingerprint == in_parts.fingerprint != write(tmp_path / "c", [[[1, 2]]]).fingerprint
    )


def test_replacing_a_store_keeps_the_old_one_until_the_new_one_is_whole(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    old = write(tmp_path, [[[1]]])
    with pytest.raises(KeyboardInterrupt), writing(tmp_path) as writer:
        writer.append("x", np.arange(3))
        raise KeyboardInterrupt
    assert open_store(tmp_path) == old
    new = write(tmp_path, [[[2]]])
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "notes.txt",
        "manifest.json",
        new.fingerprint,
    }


def test_damaged_and_newer_stores_are_named(tmp_path):
    write(tmp_path, [[[1, 2]]]).file("x.bin").write_bytes(b"\1\0")
    with pytest.raises(InputError, match=r"x\.bin is missing or has the wrong size"):
        open_store(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer algoperf"):
        open_store(tmp_path)


@given(st.integers(1, 600), st.integers(1, 300), st.integers(0, 99))
def test_the_shuffle_equals_a_plain_buffer(count, size, seed):
    rng, buffer, wanted = np.random.default_rng(seed), list(range(min(size, count))), []
    slots = rng.integers(len(buffer), size=count - len(buffer))
    for incoming, slot in enumerate(slots, len(buffer)):
        wanted.append(buffer[slot])
        buffer[slot] = incoming
    wanted += [buffer[slot] for slot in rng.permutation(len(buffer))]
    assert buffer_shuffle(count, size, np.random.default_rng(seed)).tolist() == wanted


def test_each_epoch_has_every_example_in_a_new_order():
    epochs = Epochs(50, 16, seed=1).take(0, 150).reshape(3, 50)
    assert (np.sort(epochs) == np.arange(50)).all() and (epochs[0] != epochs[1]).any()
    assert Epochs(50, 16, seed=1).take(45, 60).tolist() == epochs.ravel()[45:105].tolist()
