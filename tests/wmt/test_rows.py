"""Packing and batches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from algoperf.data.order import Epochs
from algoperf.data.store import open_store
from algoperf.data.writer import writing
from tests.support import tiny_workload, to_numpy
from workloads.datasets import tokenizer
from workloads.datasets.wmt import rows
from workloads.datasets.wmt.packing import GROUP, pack
from workloads.wmt.config import Config


def plain_packing(lengths, width):
    """The rule, pair by pair. Returns the pairs of each row."""
    packed = []
    for index, pair in enumerate(lengths):
        if index % GROUP and (sum(lengths[i] for i in packed[-1]) + pair <= width).all():
            packed[-1].append(index)
        else:
            packed.append([index])
    return packed


@settings(max_examples=40)
@given(st.integers(1, 3), st.integers(1, 256), st.floats(0, 1), st.integers(0, 99))
def test_packing_follows_the_rule(groups, width, longest, seed):
    size = groups * GROUP, 2
    lengths = np.random.default_rng(seed).integers(1, 2 + int(longest * (width - 1)), size)
    packing = pack(lengths, width)
    for row, pairs in enumerate(plain_packing(lengths, width)):
        assert (packing.row[pairs] == row).all()
        assert packing.segment[pairs].tolist() == list(range(1, len(pairs) + 1))
        assert (packing.column[pairs] == lengths[pairs].cumsum(0) - lengths[pairs]).all()


@pytest.fixture
def toy(tmp_path, data_dir, monkeypatch):
    """A store of random sentences with unknown pieces (0) in them, some too long for a row."""
    monkeypatch.setattr(rows, "PAIRS_PER_STRETCH", 2 * GROUP)
    rng = np.random.default_rng(0)
    text = {
        side: [rng.integers(9, size=rng.integers(1, 19)) for _ in range(400)] for side in rows.SIDES
    }
    with writing(tmp_path) as writer:
        writer.append_bytes(
            tokenizer.FILE_NAME, open_store(data_dir).file(tokenizer.FILE_NAME).read_bytes()
        )
        for side, sentences in text.items():
            writer.append_ragged(f"train.{side}", np.concatenate(sentences), [*map(len, sentences)])
        store = writer.publish("wmt", "mini", "own")
    pairs = [pair for pair in zip(*text.values(), strict=True) if max(map(len, pair)) <= 16]
    return store, Config(max_length=16), pairs


def test_training_rows_hold_the_shuffled_pairs_packed(toy):
    store, config, pairs = toy
    stream = [pairs[i] for i in Epochs(len(pairs), rows.SHUFFLE_BUFFER, 5).take(0, 5 * GROUP)]
    packed = plain_packing(np.array([[len(a), len(b)] for a, b in stream]), 16)
    batch = rows.PackedRows(store, config, 5).batch(0, len(packed))
    for row, members in enumerate(packed):
        for side, name in enumerate(rows.SIDES):
            cells = [
                (token, position, segment)
                for segment, member in enumerate(members, 1)
                for position, token in enumerate(stream[member][side])
            ]
            found = (batch[name + suffix][row] for suffix in ("", "_position", "_segmentation"))
            assert list(zip(*found, strict=True)) == cells + [(0, 0, 0)] * (16 - len(cells))
    assert (batch["weights"] == (batch["targets"] > 0)).all()


def test_a_batch_depends_only_on_the_seed_and_the_position(toy):
    store, config, _ = toy
    whole, jumping = (
        rows.PackedRows(store, config, 5).batch(0, 2000),
        rows.PackedRows(store, config, 5),
    )
    for start, count in [(1900, 100), (3, 1), (400, 900), (0, 8)]:
        for name, array in jumping.batch(start, count).items():
            assert (array == whole[name][start : start + count]).all()
    assert (rows.PackedRows(store, config, 6).batch(0, 8)["inputs"] != whole["inputs"][:8]).any()


def test_the_queues_give_the_official_batches(framework, data_dir):
    workload = tiny_workload(framework)
    key = workload.backend.key(0)
    train = next(workload._build_input_queue(key, "train", data_dir, 8))
    assert len(train) == 7
    for array in train.values():
        assert tuple(array.shape) == (8, 64)
        assert to_numpy(array).dtype == (np.int32 if framework == "jax" else np.int64)
    queue = workload._build_input_queue(key, "test", data_dir, 8)
    first, last, again = (to_numpy(next(queue)["weights"]) for _ in range(3))
    assert first.any(axis=1).all() and last.any(axis=1).tolist() == [True] * 2 + [False] * 6
    assert (again == first).all()
