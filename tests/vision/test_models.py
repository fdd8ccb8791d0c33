"""The vision models: agreement of the frameworks, batch norm's modes, evaluation and training."""

import re

import numpy as np
import pytest

import algoperf
from algoperf import spec
from tests.support import to_numpy
from tests.vision import test_fastmri, test_imagenet, test_mnist_cifar

TRAIN, EVAL = spec.ForwardPassMode.TRAIN, spec.ForwardPassMode.EVAL
RAW_FILES = {
    "mnist": ("mnist", test_mnist_cifar.IDX),
    "cifar": ("cifar", test_mnist_cifar.BINARY),
    "imagenet_resnet": ("imagenet", test_imagenet.FOLDERS),
    "imagenet_vit": ("imagenet", test_imagenet.FOLDERS),
    "fastmri": ("fastmri", test_fastmri.VOLUMES),
}
# From the path of a JAX parameter to the name of PyTorch's, for the mini models.
RESNET_NAMES = [
    (r"ResNetBlock_(\d)", lambda m: f"layer{int(m[1]) + 1}.0"),
    (r"(Conv|BatchNorm)_(\d)", lambda m: f"{m[1]}{int(m[2]) + 1}"),
    (r"(Conv|BatchNorm)_proj", r"downsample.\1"),
    ("_init", "1"),
    ("Conv", "conv"),
    ("BatchNorm", "bn"),
    ("Dense_0", "fc"),
]
VIT_NAMES = [
    ("Transformer.encoderblock_", "encoder.net."),
    ("Transformer.encoder_layernorm", "encoder.encoder_norm"),
    ("LayerNorm_", "layer_norm"),
    ("MultiHeadDotProductAttention_1", "self_attention1"),
    (r"MlpBlock_3.Dense_(\d)", lambda m: f"mlp3.linear{int(m[1]) + 1}"),
]
UNET_NAMES = [
    (r"^Conv_0", "up_conv.1.1"),
    (r"TransposeConvBlock_(\d).ConvTranspose_0", r"up_transpose_conv.\1.layers.0"),
    (r"ConvBlock_([01])", r"down_sample_layers.\1"),
    ("ConvBlock_2", "conv"),
    ("ConvBlock_3", "up_conv.0"),
    ("ConvBlock_4", "up_conv.1.0"),
    (r"Conv_(\d)", lambda m: f"conv_layers.{4 * int(m[1])}"),
]


def load(name, framework):
    workload = algoperf.get_workload(name, framework)
    workload.backend.configure(tf32=False, cold=False)
    return workload, *workload.init_model_fn(workload.backend.key(0))


def images(count=8):
    rng = np.random.default_rng(0)
    return {"inputs": rng.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)}


@pytest.mark.parametrize(
    ("name", "renames"),
    [("cifar", RESNET_NAMES), ("imagenet_vit_post_ln", VIT_NAMES), ("fastmri", UNET_NAMES)],
)
def test_both_frameworks_are_the_same_function(name, renames):
    import flax
    import jax

    (in_jax, params, state), (in_torch, model, _) = load(name, "jax"), load(name, "pytorch")
    rng, tensors = np.random.default_rng(0), dict(model.named_parameters())
    params = jax.tree.map(lambda x: x + 0.1 * rng.standard_normal(x.shape, np.float32), params)
    for path, array in flax.traverse_util.flatten_dict(params, sep=".").items():
        for pattern, replacement in [*renames, ("kernel|scale", "weight")]:
            path = re.sub(pattern, replacement, path)
        tensor, array = tensors.pop(path), np.array(array)
        if "transpose" in path:
            array = array[::-1, ::-1].transpose(2, 3, 0, 1)
        elif array.ndim == 4:
            array = array.transpose(3, 2, 0, 1)
        tensor.data = tensor.new_tensor(
            array.reshape(tensor.shape[::-1]).T if tensor.ndim < 3 else array.copy()
        )
    assert not tensors

    batch = (
        {"inputs": rng.standard_normal((8, 34, 27), np.float32)} if name == "fastmri" else images()
    )
    for mode in (EVAL, TRAIN):
        wanted, _ = in_jax.model_fn(
            params, in_jax.to_device(batch), state, mode, None, mode == TRAIN
        )
        found, _ = in_torch.model_fn(
            model, in_torch.to_device(batch), None, mode, None, mode == TRAIN
        )
        np.testing.assert_allclose(to_numpy(found), wanted, atol=2e-4)


def test_batch_norm_has_the_official_modes(framework):
    workload, params, state = load("cifar", framework)
    batch = workload.to_device(images())

    def call(mode, update, **more):
        """Returns the logits, and whether the running statistics changed."""
        nonlocal state

        def mean():
            in_jax = framework == "jax"
            return to_numpy(
                state["batch_stats"]["BatchNorm_init"]["mean"]
                if in_jax
                else params.bn1.running_mean
            ).tolist()

        before = mean()
        logits, state = workload.model_fn(params, batch, state, mode, None, update, **more)
        return to_numpy(logits).tolist(), mean() != before

    from_batch, changed = call(TRAIN, True)
    running, _ = call(EVAL, False)
    assert changed and running != from_batch and call(EVAL, False) == (running, False)
    if framework == "jax":
        assert (
            call(TRAIN, False) == call(TRAIN, True, use_running_average_bn=True) == (running, False)
        )
        assert call(TRAIN, False, use_running_average_bn=False) == (from_batch, False)
    else:
        assert call(TRAIN, False) == (from_batch, False)
        with pytest.raises(ValueError, match="evaluation mode"):
            call(EVAL, True)


@pytest.mark.parametrize("name", ["fastmri", "imagenet_vit"])
def test_dropout_takes_effect(framework, name):
    workload, params, _ = load(name, framework)
    batch = workload.to_device(
        {"inputs": images()["inputs"][..., 0] / np.float32(99)} if name == "fastmri" else images()
    )
    if name == "imagenet_vit" and framework == "jax":  # Its head starts at zero.
        params["head"]["kernel"] += 1
    elif name == "imagenet_vit":
        params.head.weight.data += 1
    key = workload.backend.key(0)
    plain, dropped = (
        workload.model_fn(params, batch, None, TRAIN, key, True, rate)[0] for rate in (0.0, 0.5)
    )
    assert not np.allclose(to_numpy(plain), to_numpy(dropped))


def test_distributions_as_labels_give_the_mixed_loss(framework):
    workload, rng = algoperf.get_workload("mnist", framework), np.random.default_rng(0)
    labels, mask = np.arange(8, dtype=np.int32), rng.random(8, np.float32)
    mixed = np.float32(0.7 * np.eye(8) + 0.3 * np.eye(8)[::-1])
    arrays = {
        "logits": rng.standard_normal((8, 8), np.float32),
        "a": labels,
        "b": 7 - labels,
        "mixed": mixed,
        "mask": mask,
    }
    x = workload.backend.to_device(arrays)
    a, b, both = (
        to_numpy(workload.loss_fn(x[name], x["logits"], None, 0.1)["per_example"])
        for name in ("a", "b", "mixed")
    )
    np.testing.assert_allclose(both, 0.7 * a + 0.3 * b, rtol=1e-5)
    masked = workload.loss_fn(x["mixed"], x["logits"], x["mask"], 0.1)
    assert float(masked["summed"]) == pytest.approx((both * mask).sum(), rel=1e-5)


@pytest.mark.parametrize("name", ["mnist", "fastmri"])
def test_each_example_counts_once_whatever_the_batch_size(framework, prepare, name):
    store, (workload, params, state) = prepare(*RAW_FILES[name]).store, load(name, framework)
    single, uneven, whole = (
        workload.eval_model(n, params, state, None, store.path) for n in (1, 4, 999)
    )
    assert uneven == pytest.approx(single, rel=1e-4) and whole == pytest.approx(single, rel=1e-4)
    batch = next(workload._build_input_queue(None, "test", store.path, store.examples["test"]))
    outputs, _ = workload.model_fn(params, batch, state, EVAL, None, False)
    assert whole["test/loss"] == pytest.approx(
        float(workload.loss_fn(batch["targets"], outputs)["per_example"].mean()), rel=1e-4
    )


@pytest.mark.parametrize("name", RAW_FILES)
def test_each_workload_trains_and_resumes(framework, prepare, cli, name):
    prepared = prepare(*RAW_FILES[name])
    flags = (
        "run",
        "-w",
        name,
        "-s",
        "nadamw",
        "-f",
        framework,
        "--data_dir",
        prepared.store.path,
        "--notorch_compile",
    )
    flags += (
        "--experiment_dir",
        prepared.folder,
        "-e",
        "e",
        "--rng_seed=0",
        "--config.step_hint=30",
        "--config.eval_period=30",
    )
    cli(*flags, "-m", 2)
    outcome = cli(*flags, "--resume_last_run", folder=prepared.folder / "e")
    assert outcome.result["status"] == "completed", outcome.err
    first, _, last = outcome.column("train/loss")
    assert last < first
    assert outcome.column("validation/num_examples") == [prepared.store.examples["validation"]] * 3


@pytest.mark.parametrize("name", ["mnist", "cifar", "imagenet_vit_map", "fastmri_model_size"])
def test_the_output_parameters_exist(framework, name):
    workload, _, _ = load(name, framework)
    assert sum(map(workload.is_output_params, workload.param_shapes)) == (
        1 if framework == "jax" else 2
    )
