import io

import h5py
import numpy as np
import pytest
from skimage.metrics import structural_similarity

from algoperf.backend import load_backend
from tests.files import tar, volume
from tests.support import to_numpy
from workloads.datasets.fastmri import kspace, rows
from workloads.fastmri.config import Config
from workloads.fastmri.ssim import ssim

VOLUMES = {
    "singlecoil_train/file2.h5": volume(0),
    "singlecoil_train/file1.h5": volume(1, (3, 40, 48)),
    "singlecoil_val/file5.h5": volume(2),
    "singlecoil_val/file3.h5": volume(3),
    "singlecoil_val/file4.h5": volume(4, (1, 40, 48)),
}


def plain_slice(name, index, draws):
    """The official steps one by one, in float64."""
    with h5py.File(io.BytesIO(VOLUMES[name])) as file:
        spectrum, target = file["kspace"][index].astype(complex), file["reconstruction_esc"][index]
    masked = spectrum * kspace.column_mask(draws(spectrum.shape[1]))
    image = abs(np.fft.fftshift(np.fft.ifft2(np.fft.ifftshift(masked), norm="ortho")))
    top, left = np.subtract(image.shape, target.shape) // 2
    image = image[top : top + target.shape[0], left : left + target.shape[1]]
    return [np.clip((x - image.mean()) / image.std(), -6, 6) for x in (image, target)]


@pytest.mark.parametrize("width", [368, 372])
def test_the_validation_mask_is_the_official_one(width):
    draws = kspace.fixed_draws(width)
    np.testing.assert_allclose(draws[:4], [0.21101546, 0.70601, 0.80006337, 0.77079225], atol=1e-7)
    kept = np.flatnonzero(kspace.column_mask(draws)).tolist()
    assert (len(kept), kept[:8], kept[-5:]) == (
        97,
        [10, 11, 19, 20, 25, 28, 30, 32],
        [352, 358, 361, 363, 366],
    )


def test_evaluation_slices_follow_the_official_steps(prepare):
    store = prepare("fastmri", VOLUMES).store
    assert store.examples == {"train": 5, "eval_train": 5, "validation": 3, "test": 2}
    for split, row, name, index in [
        ("validation", 1, "file3", 1),
        ("validation", 2, "file4", 0),
        ("test", 0, "file5", 0),
    ]:
        batch = rows.eval_rows(store, Config(levels=1), split, None).batch(0, 4)
        wanted = plain_slice(f"singlecoil_val/{name}.h5", index, kspace.fixed_draws)
        np.testing.assert_allclose([batch["inputs"][row], batch["targets"][row]], wanted, atol=1e-4)
        assert (batch["volume_max"][row], batch["weights"].sum()) == (1.5, store.examples[split])


@pytest.mark.parametrize("cache_share", [0, 0.25])
def test_a_training_slice_keeps_its_mask_within_a_run(prepare, monkeypatch, cache_share):
    monkeypatch.setattr(rows, "CACHE_SHARE", cache_share)
    store = prepare("fastmri", VOLUMES).store

    def inputs(seed):
        return {
            x.tobytes(): x for x in rows.TrainRows(store, Config(), seed, 4).batch(0, 20)["inputs"]
        }

    assert len(inputs(7)) == 5 and not inputs(7).keys() & inputs(8).keys()
    wanted, _ = plain_slice("singlecoil_train/file1.h5", 2, np.random.default_rng([7, 2, 1]).random)
    assert min(abs(x - wanted).max() for x in inputs(7).values()) < 1e-4


def test_archives_and_the_official_setups_folders_give_the_same_data(prepare):
    archives = {
        f"knee_singlecoil_{split}.tar.xz": tar(
            {k: v for k, v in VOLUMES.items() if split in k}, "w:xz"
        )
        for split in ("train", "val")
    }
    renamed = {f"knee_{name}": content for name, content in VOLUMES.items()}
    assert len({prepare("fastmri", x).store.fingerprint for x in (VOLUMES, archives, renamed)}) == 1
    cut = {name: content[:-500] for name, content in archives.items()}
    prepare("fastmri", cut).assert_refused("knee_singlecoil_train.tar.xz", "truncated")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (volume(0)[:3000], ["truncated"]),
        (volume(0, reconstruction_esc=None), ["reconstruction_esc"]),
        (volume(0, kspace=np.zeros((2, 4, 37, 51), np.complex64)), ["single-coil"]),
        (volume(0, kspace=np.full((2, 37, 51), np.nan, np.complex64)), ["not finite"]),
        (volume(0, side=(20, 20)), ["(20, 20)", "(18, 21)"]),
        (volume(0, shape=(2, 16, 51)), ["no crop"]),
    ],
    ids=range(6),
)
def test_a_bad_volume_is_named(prepare, content, words):
    prepare("fastmri", VOLUMES | {"singlecoil_val/bad.h5": content}).assert_refused(
        "bad.h5", *words
    )


def test_a_blank_slice_gives_finite_numbers(prepare):
    blank = volume(0, kspace=np.zeros((2, 37, 51), np.complex64))
    store = prepare("fastmri", VOLUMES | {"singlecoil_train/file1.h5": blank}).store
    assert all(
        np.isfinite(x).all() for x in rows.TrainRows(store, Config(), 0, 4).batch(0, 4).values()
    )


def test_download_says_where_to_register(prepare):
    prepare("fastmri", {}, "--download").assert_refused("fastmri.med.nyu.edu")


def test_ssim_agrees_with_scikit_image(framework):
    rng, backend = np.random.default_rng(0), load_backend(framework)
    targets = rng.standard_normal((4, 30, 41), np.float32).cumsum(1) / 4
    outputs = targets + 0.3 * rng.standard_normal(targets.shape, np.float32)
    std = np.float32([1e-5, 1, 300, 0.2])
    batch = {
        "targets": targets,
        "std": std,
        "mean": 3 * std,
        "volume_max": std * np.float32([9, 9, 9, 0]),
    }
    found = backend.for_evaluation(ssim)(
        backend.to_device({"x": outputs})["x"], backend.to_device(batch)
    )
    for row, value in enumerate(to_numpy(found)):
        pair = ((x[row].astype(float) + 3) * std[row] for x in (outputs, targets))
        wanted = structural_similarity(*pair, data_range=float(batch["volume_max"][row]) or 1)
        assert value == pytest.approx(wanted, abs=1e-5)
