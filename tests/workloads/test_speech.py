"""LibriSpeech: the forms of the data, the front end, CTC and the word error rate."""

import dataclasses
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algoperf
from algoperf.backend import load_backend
from tests.files import tar
from tests.support import to_numpy
from tests.workloads.samples import SPEECH, SUBSETS, flac, recording, speaker_files
from workloads.datasets import tokenizer
from workloads.datasets.librispeech import rows
from workloads.speech import features
from workloads.speech.config import SpeechConfig
from workloads.speech.evaluation import Evaluator, collapse, official_words, word_errors

AUDIO = "LibriSpeech/dev-clean/2/7/2-7-0001.flac"
TRANSCRIPT = "LibriSpeech/dev-clean/2/7/2-7.trans.txt"


@pytest.fixture
def store(prepare):
    return prepare("librispeech", SPEECH).store


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def as_the_official_setup_leaves_it(store):
    model = store.file(tokenizer.FILE_NAME).read_bytes()
    files, pieces = {"spm_model.vocab": model}, tokenizer.Tokenizer(model)
    for subset, (speaker, count) in SUBSETS.items():
        listing = ",id\n"
        for row, index in enumerate(reversed(range(count))):
            name, (audio, text) = f"{speaker}-7-{index:04}", recording(speaker, index)
            files[f"{subset}/{name}_audio.npy"] = npy(audio.astype(np.int64))
            files[f"{subset}/{name}_targets.npy"] = npy(np.int32(pieces.encode([text])[0]))
            listing += f"{row},{name}\n"
        files[f"{subset}.csv"] = listing.encode()
    return files


def test_all_forms_give_the_same_data(prepare, store):
    forms = [
        {f"{k}.tar.gz": tar(speaker_files(k, *v), "w:gz") for k, v in SUBSETS.items()},
        SPEECH | speaker_files("test-other", 4, 1),
        SPEECH | {TRANSCRIPT: b"\xef\xbb\xbf" + SPEECH[TRANSCRIPT].replace(b"\n", b" \r\n\r\n")},
        as_the_official_setup_leaves_it(store),
    ]
    assert {prepare("librispeech", x).store.fingerprint for x in forms} == {store.fingerprint}


def test_one_subset_is_split_by_speaker(prepare):
    files = {k: v for n in (1, 2, 3, 4) for k, v in speaker_files("test-other", n, n).items()}
    assert prepare("librispeech", files).store.examples == {"train": 3, "validation": 3, "test": 4}


def test_long_utterances_are_left_out(prepare):
    wordy = SPEECH[TRANSCRIPT].replace(b"0000 ", b"0000 " + b"A " * 128)
    files = SPEECH | {AUDIO: flac(np.zeros(320_001, np.int16)), TRANSCRIPT: wordy}
    assert prepare("librispeech", files).store.examples["validation"] == 3


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({AUDIO: b"not audio"}, ["2-7-0001.flac"]),
        ({AUDIO: SPEECH[AUDIO][:-3000]}, ["2-7-0001.flac"]),
        ({AUDIO: flac(np.zeros(800, np.int16), 8000)}, ["2-7-0001.flac", "8000 Hz"]),
        ({AUDIO: flac(np.zeros((800, 2), np.int16))}, ["2-7-0001.flac", "2 channels"]),
        ({TRANSCRIPT: b"2-7-0000 A\n2-7-0099 A\n"}, ["trans.txt, line 2", "2-7-0099.flac"]),
        ({TRANSCRIPT: b"2-7-0000\n"}, ["trans.txt, line 1", "no words"]),
        ({TRANSCRIPT: b"2-7-0000 A\n2-7-0000 A\n"}, ["2-7-0000 twice"]),
    ],
)
def test_bad_input_is_named_with_its_place(prepare, changes, words):
    prepare("librispeech", SPEECH | changes).assert_refused(*words)


def test_a_tokenizer_that_the_data_was_not_made_with_is_refused(store, cli, tmp_path):
    (tmp_path / "other").write_bytes(b"another model")
    flags = "run", "-w", "librispeech_conformer", "-s", "nadamw", "-f", "pytorch", "-m", 0
    flags += "--data_dir", store.path, "--experiment_dir", tmp_path, "--skip_evals"
    flag = "--librispeech_tokenizer_vocab_path"
    cli(*flags, flag, tmp_path / "other").assert_refused(flag)
    assert cli(*flags, flag, store.file(tokenizer.FILE_NAME)).code == 0


def test_batches_have_the_official_form(store, framework):
    workload = algoperf.get_workload("librispeech_conformer", framework, "full")
    key = workload.backend.key(0)
    train = next(workload._build_input_queue(key, "train", store.path, 2))
    assert train.keys() == {"inputs", "targets"}
    batch = next(workload._build_input_queue(key, "validation", store.path, 2))
    (audio, silent), (ids, unsaid) = ([*map(to_numpy, batch[x])] for x in ("inputs", "targets"))
    assert {x.dtype for x in (audio, silent, ids, unsaid)} == {np.dtype("f")}
    assert (audio.shape, silent.shape, ids.shape) == ((2, 320_000), (2, 320_000), (2, 256))
    samples, text = recording(2, 1)
    assert audio[1, silent[1] == 0].tolist() == samples.tolist() and not (audio * silent).any()
    said = ids[1, unsaid[1] == 0].astype(int).tolist()
    assert tokenizer.Tokenizer.load(store.file(tokenizer.FILE_NAME)).encode([text]) == [said]
    assert said[-1] == tokenizer.EOS


def test_log_mel_follows_its_definition():
    c, audio = features.constants(), np.random.default_rng(0).normal(0, 3000, (1, 2000))
    found, paddings = features.log_mel(np, c, audio, 1.0 * (np.arange(2000) >= 1000)[None])
    assert paddings.tolist() == [[0] * 7 + [1] * 3]
    audio[:, 1000:] = 0
    for t in range(10):
        x = audio[0, 160 * t : 160 * t + 400] / 32768
        spectrum = np.fft.rfft((x - 0.97 * np.r_[x[0], x[:-1]]) * c.window, 512)
        wanted = (np.log(np.maximum(abs(spectrum) ** 2 @ c.filters, 1e-5)) - c.mean) / c.std
        assert found[0, t] == pytest.approx(wanted, abs=1e-6)


@given(st.integers(0, 10**6), st.integers(1, 400))
def test_a_mask_is_one_run_within_its_limits(seed, length):
    rng, config = np.random.default_rng(seed), SpeechConfig(time_masks=1, frequency_masks=1)
    paddings = np.tile(1.0 * (np.arange(400) >= length), (8, 1))
    masked = features.spec_augment(
        np, config, np.ones((8, 400, 80)), paddings, lambda *x: rng.random(x)
    )
    for row in masked:
        frames, bins = (np.flatnonzero(~row.any(axis)) for axis in (1, 0))
        assert len(frames) <= 0.05 * length and (frames < length).all() and len(bins) < 27
        assert (np.diff(frames) == 1).all() and (np.diff(bins) == 1).all()
    assert len({row.tobytes() for row in masked}) > 1


def test_the_two_ctc_losses_agree():
    def rows_of(lengths, width):
        return np.float32(np.arange(width) >= np.array(lengths)[:, None])

    rng = np.random.default_rng(0)
    batch = {
        "labels": (
            np.float32([[1, 1, 2], [3, 0, 0], [2, 2, 2], [0, 0, 0]]),
            rows_of([3, 1, 3, 0], 3),
        ),
        "outputs": (rng.standard_normal((4, 9, 5), np.float32), rows_of([9, 4, 4, 0], 9)),
        "mask": np.float32([1, 1, 0, 0]),
    }
    found = []
    for backend in map(load_backend, ("jax", "pytorch")):
        labels, outputs, mask = map(backend.to_device(batch).get, batch)
        plain, masked = (backend.losses["ctc"](labels, outputs, x, 0.1) for x in (None, mask))
        assert (int(plain["n_valid_examples"]), int(masked["n_valid_examples"])) == (7, 4)
        assert to_numpy(plain["per_example"])[2] == pytest.approx(1e5, rel=0.01)  # Too few frames.
        found.append(to_numpy(masked["per_example"]))
    assert found[0] == pytest.approx(found[1], rel=1e-5) and found[0][:2].min() > 1


@pytest.mark.parametrize(
    ("heard", "said", "official", "textbook"),
    [
        ("THE CAT SAT", "THE CAT SAT", (0, 5), (0, 3)),
        ("CAT SAT", "THE CAT SAT", (2, 5), (1, 3)),
        ("", "THE CAT SAT", (3, 5), (3, 3)),
        ("THE CAT DONT SAT", "THE CAT DON'T SAT", (3, 6), (1, 4)),
    ],
)
def test_both_word_error_rates(heard, said, official, textbook):
    assert word_errors([heard], [said], official_words) == official
    assert word_errors([heard], [said]) == textbook


def test_greedy_decoding_merges_repeats_before_it_deletes_blanks():
    assert collapse(np.array([5, 5, 0, 5, 3, 3, 0, 0, 2])) == [5, 5, 3, 2]


def test_only_the_official_data_at_full_scale_has_the_official_rate(store):
    def evaluate(scale, origin):
        workload.scale, config = scale, workload.settings.model
        split = rows.EvalUtterances(dataclasses.replace(store, origin=origin), config, "test", None)
        return Evaluator(workload)(params, None, split, 8)

    workload = algoperf.get_workload("librispeech_conformer", "pytorch")
    params, _ = workload.init_model_fn(workload.backend.key(0))
    own, official = evaluate("full", "own"), evaluate("full", "official")
    assert evaluate("mini", "official") == own and own.keys() == {"ctc_loss", "wer"}
    assert official["exact_wer"] == own["wer"] != official["wer"]
