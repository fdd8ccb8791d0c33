"""`algoperf prepare wmt`, from each kind of source."""

import gzip
import hashlib
import io
import tarfile

import numpy as np
import pytest

from algoperf.data.store import open_store
from tests.files import tfds_files, write
from tests.support import sentence_pairs, write_corpus
from workloads.datasets import tokenizer
from workloads.datasets.tokenizer import Tokenizer
from workloads.datasets.wmt import generate, sources

PAIRS_PER_SUBSET = 150


def official_text():
    """Returns each subset's pairs. The fourth of each lacks a side."""
    pairs = iter(sentence_pairs(PAIRS_PER_SUBSET * len(sources.SUBSETS)))
    text = {subset: [next(pairs) for _ in range(PAIRS_PER_SUBSET)] for subset in sources.SUBSETS}
    for subset_pairs in text.values():
        subset_pairs[3] = ("", "alone")
        subset_pairs[5] = ("ein\rCR", "a &amp; b")
    return text


def official_files():
    for subset, pairs in official_text().items():
        for ending, lines in zip(subset.endings, zip(*pairs, strict=True), strict=True):
            if ending.endswith(".sgm"):
                segments = (f'<p>\n<seg id="{i}">{line}</seg>' for i, line in enumerate(lines, 1))
                lines = ['<srcset setid="x">', *segments, "</srcset>"]
            yield subset.archive.name, subset.stem + ending, "\n".join([*lines, ""]).encode()


def write_archives(folder):
    folder.mkdir()
    for download in sources.DOWNLOADS:
        with tarfile.open(folder / download.name, "w:gz") as archive:
            for archive_name, name, content in official_files():
                if archive_name == download.name:
                    member = tarfile.TarInfo(name)
                    member.size = len(content)
                    archive.addfile(member, io.BytesIO(content))
    return folder


def official_shards(split):
    """TFDS's rule, spelt out: sorted by a hash of the key, and cut into shards."""
    keyed = {
        hashlib.md5(f"{split}{subset.name}/0/{index}".encode()).digest(): pair
        for subset, pairs in official_text().items()
        for index, pair in enumerate(pairs)
        if subset.split == split and all(pair)
    }
    stored, count = [keyed[key] for key in sorted(keyed)], 16 if split == "train" else 1
    ends = [round(len(stored) * shard / count) for shard in range(count + 1)]
    return [stored[ends[shard] : ends[shard + 1]] for shard in range(count)]


def write_tfds(folder, model):
    def records(split):
        shards = official_shards(split)
        return [[{"de": de.encode(), "en": en.encode()} for de, en in shard] for shard in shards]

    for splits in (["train"], ["validation", "test"]):
        write(folder, tfds_files(sources.TFDS_FOLDERS[splits[0]], {s: records(s) for s in splits}))
    return write(folder, {sources.TFDS_TOKENIZER: model})


@pytest.fixture
def prepare(cli, tmp_path):
    def call(source, name="data", *more):
        flags = "--scale=mini", "--config.model.vocab_size=128"
        return cli(
            "prepare", "wmt", "--source", source, "--data_dir", tmp_path / name, *flags, *more
        )

    return call


@pytest.fixture
def from_archives(prepare, tmp_path):
    assert prepare(write_archives(tmp_path / "archives"), "from_archives").code == 0
    return open_store(tmp_path / "from_archives")


def test_archives_are_stored_in_the_official_read_order(from_archives):
    pieces = Tokenizer(from_archives.file(tokenizer.FILE_NAME).read_bytes())
    for split in ("train", "validation", "test"):
        shards = official_shards(split)
        wanted = [p for start in range(0, 200, 16) for s in shards for p in s[start : start + 16]]
        assert from_archives.examples[split] == len(wanted)
        for side, lines in zip(("inputs", "targets"), zip(*wanted, strict=True), strict=True):
            stored = from_archives.ragged(f"{split}.{side}")
            assert stored.values.tolist() == np.concatenate(pieces.encode(lines)).tolist()
    assert from_archives.origin == "own"  # The names are the official ones, but not the size.


def test_data_of_the_official_names_and_size_is_official(prepare, tmp_path, monkeypatch):
    for split, count in {"train": 596, "validation": 149, "test": 149}.items():
        monkeypatch.setitem(sources.OFFICIAL_EXAMPLES, split, count)
    monkeypatch.setattr("workloads.wmt.config.Config.vocab_size", 128)
    assert "the official target" in prepare(write_archives(tmp_path / "a"), "b", "--scale=full").out
    own = write_corpus(tmp_path / "own", 596, 149, 149)
    assert "no target" in prepare(own, "c", "--scale=full").out


def test_unpacked_files_give_the_same_data(prepare, from_archives, tmp_path):
    for _, name, content in official_files():
        (tmp_path / "unpacked" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "unpacked" / name).write_bytes(content)
    prepare(tmp_path / "unpacked")
    assert open_store(tmp_path / "data").fingerprint == from_archives.fingerprint


def test_a_tfds_folder_gives_the_same_data(prepare, from_archives, tmp_path, run, submit, stage):
    folder = write_tfds(tmp_path / "tfds", from_archives.file(tokenizer.FILE_NAME).read_bytes())
    prepare(folder)
    assert open_store(tmp_path / "data").fingerprint == from_archives.fingerprint
    direct = run(submit(), "--data_dir", folder, "-m", 1).result
    assert (direct["scale"], direct["data_fingerprint"]) == ("full", from_archives.fingerprint)

    shard = next(folder.rglob("*train.tfrecord-00003*"))
    shard.write_bytes(shard.read_bytes()[:-30])
    prepare(folder, "broken").assert_refused(shard, "truncated")
    (folder / sources.TFDS_TOKENIZER).write_bytes(b"not a model")
    prepare(folder, "broken").assert_refused(sources.TFDS_TOKENIZER)


@pytest.mark.parametrize("kept", [0, 0.5, 0.999])
def test_a_truncated_archive_is_named(prepare, tmp_path, kept):
    archive = write_archives(tmp_path / "archives") / "rapid2016.tgz"
    archive.write_bytes(archive.read_bytes()[: int(archive.stat().st_size * kept)])
    prepare(archive.parent).assert_refused(archive, "truncated")
    assert not (tmp_path / "data").exists()


def test_a_missing_archive_is_named(prepare, tmp_path):
    (write_archives(tmp_path / "archives") / "dev.tgz").unlink()
    prepare(tmp_path / "archives").assert_refused("dev.tgz", "--download")


AS_PEOPLE_SAVE = {
    "gzip": lambda data: gzip.compress(data),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b" \n \n"),
    "no last newline": lambda data: data.rstrip(),
    "uneven blank lines at the end": lambda data: data + b"\n" * (len(data) % 3),
}


@pytest.mark.parametrize("how", AS_PEOPLE_SAVE)
def test_files_as_people_save_them_give_the_same_data(prepare, tmp_path, data_dir, how):
    for path in list(write_corpus(tmp_path / "raw").iterdir()):
        path.write_bytes(AS_PEOPLE_SAVE[how](path.read_bytes()))
        path.rename(f"{path}.gz" if how == "gzip" else path)
    prepare(tmp_path / "raw")
    assert open_store(tmp_path / "data").fingerprint == open_store(data_dir).fingerprint


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("train.en", lambda data: data + b"one more\n", ["train.de has 300", "train.en has 301"]),
        ("val.de", lambda data: data + b"\nnoch eine", ["val.de has 23", "val.en has 21"]),
        ("val.en", lambda data: b"\n" * 21, ["val.en", "empty"]),
        ("val.de", lambda data: data.replace(b"\n", b"\r"), ["val.de", "CR alone"]),
        ("test.en", lambda data: b"", ["test.en has 0"]),
        ("test.en", lambda data: None, ["test.de", "test.en"]),
        ("train.de", lambda data: b"a\n\xe4" + data, ["train.de, line 2", "UTF-8"]),
        ("train.de", lambda data: b"a" * 2**21, ["train.de, line 1", "1 MiB"]),
        ("train.de.gz", lambda data: gzip.compress(b"a"), ["train.de.gz", "Remove one"]),
    ],
)
def test_a_bad_corpus_is_named_and_leaves_nothing(prepare, tmp_path, name, change, words):
    path = write_corpus(tmp_path / "raw") / name
    changed = change(path.read_bytes() if path.exists() else b"")
    path.unlink() if changed is None else path.write_bytes(changed)
    prepare(path.parent).assert_refused(*words)
    assert not (tmp_path / "data").exists()


def test_prepared_data_is_replaced_only_on_request(prepare, tmp_path):
    prepare(write_corpus(tmp_path / "raw"))
    prepare(write_corpus(tmp_path / "raw", train=200)).assert_refused("--overwrite")
    assert open_store(tmp_path / "data").examples["train"] == 300
    prepare(tmp_path / "raw", "data", "--overwrite")
    assert open_store(tmp_path / "data").examples["train"] == 200


def test_the_generated_text_is_fixed_and_its_evaluation_sentences_are_unseen(tmp_path):
    generate.generate(tmp_path, "mini")
    lines = {
        split: (tmp_path / f"{split}.de").read_bytes().splitlines() for split in generate.EXAMPLES
    }
    assert len(set().union(*lines.values())) == sum(generate.EXAMPLES.values())
    # The targets were set on this text. If it changes, raise VERSION and set them again.
    text = b"".join(path.read_bytes() for path in sorted(tmp_path.iterdir()))
    assert (generate.VERSION, hashlib.sha256(text).hexdigest()[:12]) == (1, "c11cf1fc8159")
