"""Criteo: hashing, the forms that days come in, and the order of rows."""

import dataclasses
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf.data import table, writer
from tests.workloads.samples import CLICKS, DAYS, zipped
from workloads.criteo1tb.config import Config
from workloads.datasets.criteo import hashing, rows


def as_integer(token):
    return np.frombuffer(token, "<u8")


@pytest.mark.parametrize(
    ("token", "column", "fingerprint", "bucket", "row"),
    [
        (b"68fd1e64", 0, 0x7DD0F3DF9EEB164B, 6734129, 2539825),
        (hashing.MISSING_TOKEN, 1, 0x981D1A1D29B4106E, 10351, 10351),
        (b"80e26c9b", 9, 0xF5782F47D84D35A7, 21759016, 787496),
        (b"80e26c9b", 21, 0x8B51EC18EC3A84A6, 23046310, 2074790),
    ],
)
def test_the_official_hashes(token, column, fingerprint, bucket, row):
    assert hashing.fingerprints(as_integer(token), column) == fingerprint
    (found,) = hashing.buckets(as_integer(token), column)
    assert (found, int(found) % Config.table_rows) == (bucket, row)


def test_each_row_is_stored_as_the_format_says(prepare, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_BYTES", 700)
    store = prepare("criteo1tb", CLICKS).store
    assert store.examples == {"train": 37, "validation": 8, "test": 7}
    for split, lines in {"test": DAYS[10][:7], "validation": DAYS[10][7:]}.items():
        batch = rows.eval_rows(store, Config(), split, None).batch(0, 9)
        assert batch["weights"].tolist() == [1] * len(lines) + [0] * (9 - len(lines))
        for line, inputs, target in zip(lines, batch["inputs"], batch["targets"], strict=False):
            label, *cells = [b"" if x == b"-1" else x for x in line[:-1].split(b"\t")]
            counts = [np.log1p(max(int(x or 0), 0)) for x in cells[:13]]
            tokens = [as_integer(x or b"00000000") for x in cells[13:]]
            assert target == int(label) and inputs[:13] == pytest.approx(counts, rel=1e-6)
            assert inputs[13:].tolist() == [hashing.buckets(x, i)[0] for i, x in enumerate(tokens)]


def each_day(change, ending=""):
    return {name + ending: change(text) for name, text in CLICKS.items()}


OFFICIAL_PIECES = {
    f"day_{day}_{piece:02}": b"".join(lines[10 * piece : 10 * piece + 10])
    for day, lines in DAYS.items()
    for piece in range(-(-len(lines) // 10))
}


@pytest.mark.parametrize(
    "files",
    [
        each_day(gzip.compress, ".gz"),
        {"logs.zip": zipped({f"all/{k}": v for k, v in each_day(gzip.compress, ".gz").items()})},
        OFFICIAL_PIECES | {"day_0.csv": b"left behind by the official setup"},
        each_day(lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n")),
        each_day(lambda text: text.replace(b"\t", b" \t ").replace(b"\n", b"\n \n")),
        each_day(lambda text: text.replace(b"\t", b",")[:-1], ".csv"),
    ],
)
def test_all_forms_give_the_same_data(prepare, files):
    stores = prepare("criteo1tb", files).store, prepare("criteo1tb", CLICKS).store
    assert stores[0].fingerprint == stores[1].fingerprint


def with_cell(column, text):
    cells = DAYS[0][17][:-1].split(b"\t")
    cells[column] = text
    return CLICKS | {"day_0": b"".join([*DAYS[0][:17], b"\n", b"\t".join(cells), b"\n"])}


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (with_cell(0, b"2"), ["day_0, line 19", "0 or 1"]),
        (with_cell(0, b""), ["day_0, line 19", "0 or 1"]),
        (with_cell(3, b"many"), ["day_0, line 19", "column 4", "many"]),
        (with_cell(3, b"inf"), ["day_0, line 19", "whole number"]),
        (with_cell(3, b"1.382"), ["day_0, line 19", "whole number"]),
        (with_cell(20, b"abc"), ["day_0, line 19", "column 21"]),
        (with_cell(20, b"\t"), ["day_0, line 19", "40 columns"]),
        (CLICKS | {"day_3.gz": gzip.compress(CLICKS["day_0"])[:-30]}, ["day_3.gz", "truncated"]),
        (CLICKS | {"day_3": CLICKS["day_0"].decode().encode("utf-16")}, ["day_3", "UTF-8"]),
        (CLICKS | {"day_3": b""}, ["day_3", "fewer than two rows"]),
        (CLICKS | {"day_0.gz": b""}, ["day_0.gz", "same day"]),
        ({"day_0": CLICKS["day_0"]}, ["two days"]),
        ({k: v for k, v in OFFICIAL_PIECES.items() if k != "day_0_01"}, ["day_0_01"]),
    ],
)
def test_bad_input_is_named_with_its_place(prepare, monkeypatch, files, words):
    monkeypatch.setattr(table, "BLOCK_BYTES", 700)
    prepare("criteo1tb", files).assert_refused(*words)


def test_a_stopped_preparation_goes_on(prepare, monkeypatch):
    monkeypatch.setattr(writer, "SECONDS_BETWEEN_MARKS", 0)
    prepare("criteo1tb", CLICKS | {"day_10": b"bad"}, name="a").assert_refused("day_10")
    resumed = prepare("criteo1tb", {"day_10": CLICKS["day_10"]}, name="a")
    assert "Resuming after 2" in resumed.out
    whole = prepare("criteo1tb", CLICKS).store
    assert resumed.store == dataclasses.replace(whole, path=resumed.store.path)
    assert resumed.store.examples == whole.examples


@given(st.lists(st.integers(1, 30), min_size=1, max_size=4), st.integers(1, 40), st.data())
def test_an_epoch_has_each_piece_once_however_it_is_cut(days, piece_rows, data):
    def positions(start, stop):
        return [row for each in pieces(start, stop) for row in range(each.start, each.stop)]

    pieces, total = rows.ShuffledPieces(np.array(days), piece_rows, seed=1), sum(days)
    order, cut = positions(0, 2 * total), data.draw(st.integers(0, 2 * total))
    assert sorted(order[:total]) == sorted(order[total:]) == [*range(total)]
    assert positions(0, cut) + positions(cut, 2 * total) == order
    assert (np.diff(order[:total]) != 1).sum() < sum(-(-day // piece_rows) for day in days)


def test_the_order_follows_the_seed_and_changes_each_epoch():
    def epoch(seed, index):
        return [*rows.ShuffledPieces(np.array([500]), 10, seed)(500 * index, 500 * index + 500)]

    assert epoch(0, 0) == epoch(0, 0) and epoch(0, 1) != epoch(0, 0) != epoch(1, 0)
