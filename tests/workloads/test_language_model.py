"""FineWeb-Edu: tokenizers, the official setup's saves, windows, and the overlap of the splits."""

import dataclasses
import json
import struct

import numpy as np
import pyarrow as pa
import pytest
from tensorboard.compat.proto.tensor_pb2 import TensorProto

import algoperf
from tests.files import write
from tests.workloads.samples import DOCUMENTS, TEXT, parquet
from workloads.datasets.finewebedu import prepare as preparation
from workloads.datasets.finewebedu import rows
from workloads.finewebedu_lm.evaluation import Evaluator

RNG = np.random.default_rng(0)
TRAIN = [RNG.integers(500, size=count) for count in (90, 40, 100)]
VALIDATION = [RNG.integers(500, size=30), TRAIN[1], RNG.integers(500, size=70)]
WORDS = {"<|endoftext|>": 0, "other": 1, "der": 2, "die": 3}
WORD_TOKENIZER = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "vocab": WORDS, "unk_token": "other"},
}


def tf_save(folder, documents):
    protos = (TensorProto(dtype=9, tensor_content=x.astype("<i8").tobytes()) for x in documents)
    records = (
        struct.pack(f"<Q4x{len(x)}s4x", len(x), x)
        for x in map(TensorProto.SerializeToString, protos)
    )
    return {
        f"{folder}/snapshot.metadata": b"\x12\x03771",
        f"{folder}/771/00000000.shard/00000000.snapshot": b"".join(records),
        f"{folder}/555/00000000.shard/00000000.snapshot": b"an earlier save",
    }


def arrow_save(folder, documents):
    sink, table = pa.BufferOutputStream(), pa.table({"input_ids": documents})
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table, max_chunksize=2)
    return {f"{folder}/data-00000-of-00001.arrow": sink.getvalue().to_pybytes()}


SAVED = tf_save("train", TRAIN) | tf_save("val", VALIDATION)


def documents(store, split):
    column = store.ragged(f"{split}.tokens")
    return [column[row].tolist() for row in range(len(column.lengths()))]


@pytest.fixture
def config():
    return algoperf.get_workload("finewebedu_lm", "pytorch").settings.model


def test_both_official_saves_keep_their_split_and_order(prepare):
    store = prepare("finewebedu", SAVED).store
    assert documents(store, "train") == [x.tolist() for x in TRAIN]
    assert store.array("validation.is_unseen").tolist() == [True, False, True]
    arrow = prepare("finewebedu", arrow_save("train", TRAIN) | arrow_save("val", VALIDATION)).store
    assert arrow.fingerprint == store.fingerprint


def test_text_is_split_by_document_with_a_tokenizer_from_a_folder(prepare, tmp_path):
    folder = write(tmp_path / "words", {"tokenizer.json": json.dumps(WORD_TOKENIZER).encode()})
    files = {
        "a/0.parquet": parquet(DOCUMENTS[:9]),
        "b.parquet": parquet(["", None, *DOCUMENTS[9:]]),
    }
    store = prepare("finewebedu", files, f"--config.model.tokenizer={folder}").store
    wanted = [[*(WORDS.get(word, 1) for word in text.split()), 0] for text in DOCUMENTS]
    train, validation = documents(store, "train"), documents(store, "validation")
    assert sorted(train + validation) == sorted(wanted) and 2 <= len(validation) <= 4


def test_the_official_text_gets_overlapping_splits(prepare, monkeypatch):
    own = prepare("finewebedu", TEXT).store
    assert own.origin == "own" and own.array("validation.is_unseen").all()
    monkeypatch.setattr(preparation, "OFFICIAL_DOCUMENTS", 400)
    monkeypatch.setattr(preparation, "GPT2_TOKENS", len(WORDS))
    texts = ["der " * count for count in range(1, 401)]
    files = {"0.parquet": parquet(texts), "tokenizer.json": json.dumps(WORD_TOKENIZER).encode()}
    store = prepare("finewebedu", files, "--config.model.vocab_size=50257").store
    assert store.origin == "official" and 0 < store.array("validation.is_unseen").mean() < 0.3


def test_nothing_is_downloaded_unless_a_tokenizer_is_named(prepare, monkeypatch):
    import huggingface_hub

    def download(*_, local_files_only, **__):
        asked.append(local_files_only)
        raise FileNotFoundError

    asked = []
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    prepare("finewebedu", TEXT, "--scale=full").assert_refused("--config.model.tokenizer=")
    prepare("finewebedu", TEXT, "--config.model.tokenizer=gpt2").assert_refused("tokenizer gpt2")
    assert asked == [True, False]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"a.parquet": TEXT["000.parquet"][:-20]}, ["a.parquet"]),
        ({"a.parquet": parquet(DOCUMENTS, "body")}, ["a.parquet", "`text`"]),
        ({"a.parquet": parquet([1, 2])}, ["a.parquet", "strings"]),
        ({"a.parquet": parquet(["ein Wort", "noch eins"])}, ["fewer than one window"]),
        ({"a.txt": b"text"}, [".parquet", "--download"]),
        ({k: v[:-9] if "val/771" in k else v for k, v in SAVED.items()}, ["val", "record 3"]),
        (tf_save("train", TRAIN) | arrow_save("val", [[2**16]]), [".arrow", "65,535"]),
        (tf_save("train", TRAIN) | tf_save("val", TRAIN), ["also a training document"]),
    ],
)
def test_bad_input_is_named_with_its_place(prepare, files, words):
    prepare("finewebedu", files).assert_refused(*words)


def test_windows_are_disjoint_and_run_across_documents(prepare, config):
    batch = rows.TrainWindows(prepare("finewebedu", SAVED).store, config, 0, 3).batch(0, 3)
    windows = np.concatenate(TRAIN)[:195].reshape(3, 65).tolist()
    found = zip(batch["inputs"].tolist(), batch["targets"].tolist(), strict=True)
    assert sorted(found) == sorted((x[:-1], x[1:]) for x in windows) and batch["weights"] is None


def test_the_exact_perplexity_leaves_out_what_was_trained_on(prepare, config):
    def evaluate(scale):
        workload.scale = scale
        return Evaluator(workload)(params, None, split, 8)

    store = dataclasses.replace(prepare("finewebedu", SAVED).store, origin="official")
    workload = algoperf.get_workload("finewebedu_lm", "pytorch")
    params, _ = workload.init_model_fn(workload.backend.key(0))
    split = rows.EvalWindows(store, config, "validation", None)
    batch = workload.to_device(split.batch(0, 2))
    losses = workload.loss_fn(batch["targets"], params(batch, 0))["per_example"].detach().numpy()
    is_unseen = np.repeat([True, False, True], [30, 40, 60]).reshape(2, 65)[:, 1:]
    full, exact = evaluate("full"), losses[is_unseen].mean()
    assert (full["loss"], full["exact_loss"]) == pytest.approx((losses.mean(), exact), rel=1e-6)
    assert evaluate("mini") == pytest.approx({"loss": exact, "ppl": np.exp(exact)}, rel=1e-5)
