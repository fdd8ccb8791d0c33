"""OGBG: the forms of the data, packing, and mean average precision."""

import dataclasses
import gzip
import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import algoperf
from algoperf.data.order import Epochs
from tests.files import tfds_files
from tests.workloads.samples import GRAPH_SPLITS, GRAPH_TABLES, GRAPHS, MOLECULES, zipped
from workloads.datasets.ogbg import packs, rows
from workloads.datasets.ogbg.prepare import TFDS_FOLDER
from workloads.ogbg.config import Config
from workloads.ogbg.evaluation import Evaluator, metrics

SPLITS = dict(zip(("train", "validation", "test"), GRAPH_SPLITS.values(), strict=True))


@pytest.fixture
def store(prepare):
    return prepare("ogbg", MOLECULES).store


def stored_order(split):
    return sorted(SPLITS[split], key=lambda index: hashlib.md5(f"{split}{index}".encode()).digest())


def unpack(batch):
    """Checks each real graph of a batch against the raw one, and returns their numbers."""
    g, numbers = batch["inputs"], []
    assert (g.n_node.sum(), g.n_edge.sum()) == (len(g.nodes), len(g.edges))
    ends = zip(g.n_node.cumsum(), g.n_edge.cumsum(), strict=True)
    for slot, (node_end, edge_end) in enumerate(ends):
        first, edges = node_end - g.n_node[slot], slice(edge_end - g.n_edge[slot], edge_end)
        nodes, pairs = g.nodes[first:node_end], np.c_[g.senders[edges], g.receivers[edges]] - first
        if not nodes.any():
            assert not (batch["weights"][slot].any() or g.edges[edges].any() or pairs.any())
            continue
        numbers.append(int(nodes[0, 0]))
        raw = GRAPHS[numbers[-1]]
        assert nodes.tolist() == raw["node_feat"].tolist()
        assert pairs.tolist() == raw["edge_index"].tolist() + raw["edge_index"][:, ::-1].tolist()
        assert g.edges[edges].tolist() == 2 * raw["edge_feat"].tolist()
        assert batch["weights"][slot].tolist() == [*~np.isnan(raw["labels"])] + [0] * 125
        assert batch["targets"][slot, :3].tolist() == np.nan_to_num(raw["labels"]).tolist()
    return numbers


def test_all_forms_give_the_same_data(prepare, store):
    def example(index):
        kinds = {"node_feat": float, "edge_feat": float, "labels": float, "edge_index": int}
        return {name: GRAPHS[index][name].astype(kind).ravel() for name, kind in kinds.items()}

    examples = {split: [*map(example, stored_order(split))] for split in SPLITS}
    forms = [
        {"pcba.zip": zipped({f"pcba/{name}": text for name, text in MOLECULES.items()})},
        {f"mine/{k}": b"\xef\xbb\xbf" + v.replace(b"\n", b"\r\n") for k, v in GRAPH_TABLES.items()},
        tfds_files(TFDS_FOLDER, {split: [x[:4], x[4:]] for split, x in examples.items()}),
    ]
    assert {prepare("ogbg", files).store.fingerprint for files in forms} == {store.fingerprint}


def with_line(name, number, text):
    lines = GRAPH_TABLES[f"{name}.csv"].splitlines(keepends=True)
    lines[number - 1] = text
    return MOLECULES | {f"{name}.csv.gz": gzip.compress(b"".join(lines))}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (with_line("raw/node-feat", 7, b"1,2,3\n"), ["node-feat.csv.gz, line 7", "9 columns"]),
        (with_line("raw/edge-feat", 5, b"1,0.5,3\n"), ["edge-feat.csv.gz, line 5", "whole"]),
        (with_line("raw/edge", 9, b"0,99\n"), ["edge.csv.gz, row 9", "outside"]),
        (with_line("raw/graph-label", 4, b"0,2,1\n"), ["graph-label.csv.gz, line 4", "0, 1"]),
        (with_line("raw/graph-label", 4, b""), ["graph-label.csv.gz has 59 rows", "60"]),
        (with_line("split/scaffold/test", 2, b"3\n"), ["test.csv.gz, row 2", "already"]),
        (with_line("split/scaffold/test", 2, b"60\n"), ["test.csv.gz, row 2", "not exist"]),
        ({k: v for k, v in MOLECULES.items() if "valid" not in k}, ["valid.csv.gz"]),
        ({"pcba.zip": zipped(MOLECULES)[:-40]}, ["pcba.zip", "damaged"]),
        ({"notes.txt": b""}, ["--download"]),
    ],
)
def test_bad_input_is_named_with_its_place(prepare, files, words):
    prepare("ogbg", files).assert_refused(*words)


@pytest.mark.parametrize("slots", [3, 8, 64])
def test_packs_are_greedy_and_lose_no_graph(store, slots):
    source, train = rows.TrainGraphs(store, Config(), 5, slots), stored_order("train")
    source.batch(9 * slots, slots)  # Any pack can be asked for first.
    stream = [train[place] for place in Epochs(40, rows.SHUFFLE_BUFFER, 5).take(0, 1000)]
    for index in range(12):
        wanted, nodes, edges = [], 0, 0
        while len(wanted) < slots:
            nodes += len(GRAPHS[stream[0]]["node_feat"])
            edges += 2 * len(GRAPHS[stream[0]]["edge_feat"])
            if nodes > 26 * slots or edges > 56 * slots:
                break
            wanted.append(stream.pop(0))
        batch = source.batch(index * slots, slots)
        assert unpack(batch) == wanted
        assert batch["inputs"].nodes.shape == (26 * slots + 1, 9)
        assert (len(batch["inputs"].edges), len(batch["targets"])) == (56 * slots, slots + 1)


@pytest.mark.parametrize("devices", [2, 8])
def test_a_global_batch_has_the_same_graphs_on_any_device_count(store, devices):
    source, share = rows.TrainGraphs(store, Config(), 0, 16), 16 // devices
    for start in range(0, 160, 16):
        shares = [source.batch(first, share) for first in range(start, start + 16, share)]
        assert len({each["inputs"].nodes.shape for each in shares}) == 1
        assert sorted(unpack(packs.join(shares, 0))) == sorted(unpack(source.batch(start, 16)))


def test_a_graph_or_a_task_too_many_is_refused(store):
    with pytest.raises(algoperf.errors.InputError, match="batch_size of at least 3"):
        rows.TrainGraphs(store, Config(), 0, 2)
    with pytest.raises(algoperf.errors.InputError, match=r"model\.tasks=3"):
        rows.EvalGraphs(store, Config(tasks=2), "test", None)


@pytest.mark.parametrize("size", [1, 5, 20])
def test_evaluation_sees_each_graph_once(store, size):
    source = rows.EvalGraphs(store, Config(), "validation", None)
    seen = [number for start in range(0, 13, size) for number in unpack(source.batch(start, size))]
    assert seen == stored_order("validation")


def test_on_the_official_data_the_official_subset_stands_beside_the_whole(store, monkeypatch):
    monkeypatch.setattr(rows, "OFFICIAL_PACKS", 2)
    monkeypatch.setattr(rows, "OFFICIAL_SLOTS", 4)
    workload = algoperf.get_workload("ogbg", "pytorch")
    params, _ = workload.init_model_fn(workload.backend.key(0))
    workload.scale = "full"
    evaluate, official = Evaluator(workload), dataclasses.replace(store, origin="official")
    own, both = (rows.EvalGraphs(x, Config(), "validation", None) for x in (store, official))
    whole, found = evaluate(params, None, own, 8), evaluate(params, None, both, 8)
    assert {name: found[f"exact_{name}"] for name in whole} == whole
    count = both.officially_evaluated()
    assert 2 <= count <= 8
    own._chosen = own._chosen[:count]
    subset = evaluate(params, None, own, 8)
    assert {name: found[name] for name in whole} == pytest.approx(subset) and subset != whole


@given(st.integers(0, 10**6), st.sampled_from([2, 5, 1000]))
def test_mean_average_precision_is_scikit_learns(seed, levels):
    rng = np.random.default_rng(seed)
    logits = rng.integers(levels, size=(30, 4)).astype(np.float32)
    labels = rng.choice([-1, 0, 1], logits.shape)
    labels[0, 0], labels[:, 3] = 1, np.minimum(labels[:, 3], 0)
    tasks = [(y[y >= 0], z[y >= 0]) for y, z in zip(labels.T, logits.T, strict=True) if y.max() > 0]
    wanted = np.mean([average_precision_score(*task) for task in tasks])
    assert metrics(logits, np.ones(30), labels)["mean_average_precision"] == pytest.approx(wanted)


def test_without_a_positive_or_with_nan_scores_there_is_no_precision():
    for logit, label in ((0.0, 0), (np.nan, 1)):
        found = metrics(np.full((2, 1), logit), np.ones(2), np.full((2, 1), label))
        assert np.isnan(found["mean_average_precision"])
