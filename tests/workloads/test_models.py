"""Criteo, OGBG, speech and the language model: frameworks, modes, evaluation and training."""

import functools
import math
import re

import numpy as np
import pytest

import algoperf
from algoperf import spec
from algoperf.errors import InputError
from tests.support import to_numpy
from tests.workloads.samples import RAW_FILES

TRAIN, EVAL = spec.ForwardPassMode.TRAIN, spec.ForwardPassMode.EVAL
LM_NAMES = [
    ("embed.embedding", "embed_tokens.weight"),
    ("blocks_", "layers."),
    ("RMSNorm_0.scale", "attn_norm.weight"),
    ("RMSNorm_1.scale", "mlp_norm.weight"),
    ("CausalAttn_0", "attn"),
    ("attn_out_proj", "w_out"),
    (r"Mlp_0.Dense_(\d)", lambda m: f"mlp.fc{int(m[1]) + 1}"),
    ("out_ln.scale", "out_norm.weight"),
    ("kernel", "weight"),
]


@functools.cache
def load(name, framework, scale="mini"):
    workload = algoperf.get_workload(name, framework, scale)
    workload.backend.configure(tf32=False, cold=False)
    return workload, *workload.init_model_fn(workload.backend.key(0))


def flat(tree):
    import flax

    return flax.traverse_util.flatten_dict(tree, sep=".")


@pytest.mark.parametrize("scale", ["mini", pytest.param("full", marks=pytest.mark.slow)])
def test_the_two_language_models_are_the_same_function(scale, monkeypatch):
    import jax
    import torch

    monkeypatch.setattr("algoperf.jax_backend.layers.CAUSAL_BLOCK", 16)
    in_jax, params, _ = load.__wrapped__("finewebedu_lm", "jax", scale)
    in_torch, model, _ = load.__wrapped__("finewebedu_lm", "pytorch", scale)
    rng, named = np.random.default_rng(0), {}
    params = jax.tree.map(lambda x: x * rng.uniform(0.5, 2, x.shape).astype("f"), params)
    for name, array in flat(params).items():
        tensor = torch.tensor(np.asarray(array))
        tensor = tensor.flatten(1).T if name.endswith("kernel") else tensor
        named[functools.reduce(lambda x, rule: re.sub(*rule, x), LM_NAMES, name)] = tensor
    for name, tensor in model.named_parameters():
        parts = [name.replace("w_qkv", x) for x in ("query", "key", "value")]
        tensor.data = torch.cat([*map(named.pop, parts)]) if "w_qkv" in name else named.pop(name)
    assert not named

    ids = rng.integers(500, size=(2, 41), dtype=np.int32)
    found = []
    for workload, weights in ((in_jax, params), (in_torch, model)):
        batch = workload.to_device({"inputs": ids[:, :-1], "targets": ids[:, 1:]})

        def run(weights, batch, workload=workload):
            logits, _ = workload.model_fn(weights, batch, None, EVAL, None, False)
            return logits, workload.loss_fn(batch["targets"], logits, None, 0.1)["per_example"]

        found.append([*map(to_numpy, workload.backend.for_evaluation(run)(weights, batch))])
    for ours, theirs in zip(*found, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4 * theirs.std() + 1e-5)

    ids[:, 20:] = 0  # What comes later changes nothing.
    logits = to_numpy(model(in_torch.to_device({"inputs": ids}), 0))
    np.testing.assert_allclose(logits[:, :20], found[1][0][:, :20], atol=1e-4)


def test_the_full_language_model_has_the_official_parameters():
    import jax
    import torch

    workload, T = algoperf.get_workload("finewebedu_lm", "jax", "full"), spec.ParameterType
    jax.eval_shape(workload.init_model_fn, workload.backend.key(0))
    shapes = {name: x.shape_tuple for name, x in flat(workload.param_shapes).items()}
    assert sum(map(math.prod, shapes.values())) == 252_815_372
    assert shapes["blocks_11.CausalAttn_0.query.kernel"] == (1024, 8, 128)
    assert shapes["blocks_0.Mlp_0.Dense_0.kernel"] == (1024, 8192)
    special = {k: v for k, v in flat(workload.model_params_types).items() if v != T.WEIGHT}
    assert special == {"embed.embedding": T.EMBEDDING, "out_ln.scale": T.LAYER_NORM_SCALE}

    workload = algoperf.get_workload("finewebedu_lm", "pytorch", "full")
    with torch.device("meta"):
        model = workload.model.Model(workload.settings.model)
    assert sum(tensor.numel() for tensor in model.parameters()) == 252_815_372
    assert [*workload.backend.describe_params(model, {})[1].items()][:8] == [
        ("embed_tokens.weight", T.EMBEDDING),
        ("layers.0.attn.attn_scale", T.WEIGHT),
        ("layers.0.attn.w_qkv.weight", T.ATTENTION_QKV),
        ("layers.0.attn.w_out.weight", T.ATTENTION_OUT),
        ("layers.0.attn_norm.weight", T.LAYER_NORM_SCALE),
        ("layers.0.mlp.fc1.weight", T.WEIGHT),
        ("layers.0.mlp.fc2.weight", T.WEIGHT),
        ("layers.0.mlp_norm.weight", T.LAYER_NORM_SCALE),
    ]


def test_the_language_model_is_only_in_the_flavor_that_has_it():
    with pytest.raises(InputError, match=r"--flavor v1\.0"):
        algoperf.get_workload("finewebedu_lm", flavor="v0.6")


def test_the_lstm_has_the_derivatives_of_the_plain_loop():
    import jax

    from workloads.librispeech_deepspeech.jax_model import _scan, recur

    rng = np.random.default_rng(0)
    inputs, kernels = (rng.standard_normal(x, np.float32) for x in ((5, 2, 3, 8), (2, 2, 8)))
    valid = np.float32(rng.random((5, 2, 3, 1)) < 0.8)
    found, wanted = (
        jax.jit(jax.grad(lambda *x, f=f: (f(*x, valid) ** 2).sum(), (0, 1)))(inputs, kernels)
        for f in (recur, _scan)
    )
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), found, wanted)


def test_speech_obeys_the_mode_and_each_switch(framework):
    def forward(mode, update, seed=0, **options):
        def call(params, batch, state, key):
            return workload.model_fn(params, batch, state, mode, key, update, 0.0, **options)

        run = workload.backend.for_evaluation(call)
        (logits, _), new = run(params, batch, state, workload.backend.key(seed))
        held = flat(new) if framework == "jax" else params.state_dict()
        means = [to_numpy(x).copy() for name, x in held.items() if re.search(r"[._]mean$", name)]
        return to_numpy(logits), means[-1]

    workload, params, state = load.__wrapped__("librispeech_conformer", framework)
    audio = np.random.default_rng(0).integers(-999, 999, (2, 6400)).astype("f")
    batch = workload.backend.to_device({"inputs": (audio, np.zeros_like(audio))})
    augmented = forward(TRAIN, False)[0]
    workload.use_specaug = False
    params, state = workload.init_model_fn(workload.backend.key(0))
    (evaluated, _), (trained, unchanged) = forward(EVAL, False), forward(TRAIN, False)
    assert abs(trained - augmented).max() > 0.01 < abs(trained - evaluated).max()
    assert not unchanged.any()
    again, updated = forward(TRAIN, True, seed=1)
    assert again == pytest.approx(trained, abs=1e-5) and updated.shape == (48,) and updated.all()
    assert not hasattr(algoperf.get_workload("ogbg", framework), "use_specaug")


@pytest.mark.parametrize("samples", [8000, 8160, 8320, 8480])
@pytest.mark.parametrize("name", ["librispeech_conformer", "librispeech_deepspeech"])
def test_skipping_padded_frames_changes_nothing(monkeypatch, name, samples):
    def valid_logits(wide):
        monkeypatch.setattr("workloads.speech.torch_layers.WIDE", wide)
        logits, flags = map(to_numpy, workload.model_fn(model, batch, None, EVAL, None, False)[0])
        return flags.shape, logits[flags == 0]

    workload, model, _ = load(name, "pytorch")
    paddings = np.float32(np.arange(samples) >= np.arange(0, 6000, 500)[:, None])
    audio = np.random.default_rng(0).integers(-999, 999, paddings.shape).astype("f")
    batch = workload.backend.to_device({"inputs": (audio, paddings)})
    (shape, trimmed), (whole_shape, whole) = valid_logits(0), valid_logits(10**9)
    assert shape == whole_shape and trimmed == pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize("name", RAW_FILES)
def test_metrics_do_not_depend_on_the_batch_size(prepare, name):
    (workload, params, state), store = load(name, "pytorch"), prepare(*RAW_FILES[name]).store
    single, uneven = (workload.eval_model(size, params, state, None, store.path) for size in (1, 4))
    assert uneven == pytest.approx(single, rel=1e-4)
    assert single["validation/num_examples"] == store.examples["validation"]


@pytest.mark.parametrize(
    ("name", "framework"),
    [
        pytest.param(name, framework, marks=[pytest.mark.slow] if is_slow else [])
        for name in RAW_FILES
        for framework, is_slow in (("pytorch", False), ("jax", name != "criteo1tb"))
    ],
)
def test_each_workload_trains_and_resumes(prepare, cli, name, framework):
    prepared = prepare(*RAW_FILES[name])
    flags = f"run -w {name} -s nadamw -f {framework} -e e --rng_seed=0 --notorch_compile".split()
    flags += ["--config.step_hint=12", "--config.eval_period=12", "--config.batch_size=8"]
    flags += "--data_dir", prepared.store.path, "--experiment_dir", prepared.folder
    flags += ["--config.eval_batch_size=4"]
    if framework == "pytorch":
        cli(*flags, "-m", 2)
    outcome = cli(*flags, "--resume_last_run", folder=prepared.folder / "e")
    assert outcome.result["status"] == "completed", outcome.err
    losses = outcome.column("train/ctc_loss" if "speech" in name else "train/loss")
    assert losses[-1] < losses[0]


@pytest.mark.parametrize(
    "name", ["criteo1tb", "criteo1tb_layernorm", "criteo1tb_resnet", "ogbg_model_size"]
)
def test_the_output_parameters_are_the_last_layers(framework, name):
    import jax

    workload = algoperf.get_workload(name, framework)
    initialise = functools.partial(workload.init_model_fn, workload.backend.key(0))
    jax.eval_shape(initialise) if framework == "jax" else initialise()
    found = [x for key, x in workload.param_shapes.items() if workload.is_output_params(key)]
    shapes = [x.shape_tuple for x in jax.tree.leaves(found)]
    assert len(shapes) == 2 and (128 if "ogbg" in name else 1,) in shapes
