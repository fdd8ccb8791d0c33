"""The Transformer, its loss and its evaluation."""

import numpy as np
import pytest
import sacrebleu

import algoperf
from algoperf import spec
from algoperf.data.store import open_store
from tests.support import tiny_workload, to_numpy
from workloads.datasets.tokenizer import EOS
from workloads.datasets.wmt.rows import PackedRows, SingleRows
from workloads.wmt import evaluation

VARIANTS = ["wmt", "wmt_post_ln", "wmt_attention_temp", "wmt_glu_tanh"]
TRAIN, EVAL = spec.ForwardPassMode.TRAIN, spec.ForwardPassMode.EVAL


def logits_of(workload, params, batch, mode=EVAL, key=0, **rate):
    batch, rng = workload.backend.to_device(batch), workload.backend.key(key)
    return to_numpy(workload.model_fn(params, batch, None, mode, rng, False, **rate)[0])


def as_state_dict(params, glu):
    """Renames and reshapes JAX's parameters as PyTorch has them."""
    state = {"shared_embedding.weight": params["shared_embedding"]["embedding"]}

    def add(name, layer):
        weight = layer["scale"] if "scale" in layer else layer["kernel"].T
        state.update({f"{name}.weight": weight, f"{name}.bias": layer["bias"]})

    def fuse(name, layer, parts):
        kernels = [np.reshape(layer[part]["kernel"], (16, 16)).T for part in parts.split()]
        state[f"{name}.weight"] = np.concatenate(kernels)

    for stack, word in [("encoder", "encoder"), ("decoder", "encoderdecoder")]:
        if f"{word}_layernorm" in params[stack]:
            add(f"{stack}.{stack}.norm", params[stack][f"{word}_layernorm"])
        block, at = params[stack][f"{word}block_0"], f"{stack}.{stack}.layers.0"
        for i in range(2 if stack == "encoder" else 3):
            add(f"{at}.norm{i + 1}", block[f"LayerNorm_{i}"])
        for i, name in enumerate(["linear1", *["linear_glu"] * glu, "linear2"]):
            add(f"{at}.{name}", block["MlpBlock_0"][f"Dense_{i}"])
        fuse(f"{at}.self_attn.in_proj", block["MultiHeadDotProductAttention_0"], "query key value")
        fuse(f"{at}.self_attn.out_proj", block["MultiHeadDotProductAttention_0"], "out")
    for name, parts in {"q": "query", "kv": "key value", "out": "out"}.items():
        fuse(f"{at}.multihead_attn.{name}_proj", block["MultiHeadDotProductAttention_1"], parts)
    return state


@pytest.mark.parametrize("name", VARIANTS)
def test_both_frameworks_are_the_same_function(name, data_dir):
    import torch

    in_jax, in_torch = tiny_workload("jax", name), tiny_workload("pytorch", name)
    for workload in (in_jax, in_torch):
        workload.backend.configure(tf32=False, cold=False)
    params, model = (each.init_model_fn(each.backend.key(0))[0] for each in (in_jax, in_torch))
    state = as_state_dict(params, in_jax.settings.model.glu)
    assert set(state) == set(in_torch.param_shapes)
    model.load_state_dict({k: torch.tensor(np.array(v)) for k, v in state.items()}, strict=False)
    batch = PackedRows(open_store(data_dir), in_jax.settings.model, 0).batch(0, 8)
    real = batch["weights"] > 0
    found = logits_of(in_torch, model, batch)[real]
    np.testing.assert_allclose(found, logits_of(in_jax, params, batch)[real], atol=1e-4)


def test_dropout_follows_the_mode_and_the_rate(framework, data_dir):
    workload = tiny_workload(framework)
    params, _ = workload.init_model_fn(workload.backend.key(0))
    batch = PackedRows(open_store(data_dir), workload.settings.model, 0).batch(0, 8)

    def differs(*arguments, **rate):
        return not np.allclose(
            logits_of(workload, params, batch, *arguments, **rate), plain, atol=1e-5
        )

    plain = logits_of(workload, params, batch)
    assert differs(TRAIN) and not differs(EVAL, dropout_rate=0.5)
    assert differs(TRAIN) and not differs(TRAIN, dropout_rate=0.0)


def test_the_loss_is_the_smoothed_cross_entropy(framework):
    workload, rng = tiny_workload(framework), np.random.default_rng(0)
    logits = 3 * rng.standard_normal((8, 5, 11), np.float32)
    labels, mask = (
        rng.integers(11, size=(8, 5), dtype=np.int32),
        rng.integers(2, size=(8, 5), dtype=np.int32),
    )
    log_p = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    wanted = -((0.9 * np.eye(11)[labels] + 0.1 / 11) * log_p).sum(-1)
    given = workload.backend.to_device(
        {"label_batch": labels, "logits_batch": logits, "mask_batch": mask}
    )
    for weights, arguments in [(mask, given), (np.ones((8, 5)), given | {"mask_batch": None})]:
        loss = {
            k: to_numpy(v) for k, v in workload.loss_fn(**arguments, label_smoothing=0.1).items()
        }
        np.testing.assert_allclose(loss["per_example"], wanted * weights, rtol=1e-5)
        assert loss["summed"] == pytest.approx((wanted * weights).sum(), rel=1e-5)
        assert loss["n_valid_examples"] == weights.sum()


def test_each_example_counts_once_whatever_the_batch_size(framework, data_dir):
    workload = tiny_workload(framework)
    params, _ = workload.init_model_fn(workload.backend.key(0))
    metrics = workload.eval_model(8, params, None, None, data_dir)
    assert workload.eval_model(13, params, None, None, data_dir) == pytest.approx(metrics, rel=1e-5)

    rows = SingleRows(open_store(data_dir), workload.settings.model, "validation")
    batch = rows.batch(0, len(rows))
    real = batch["weights"] > 0
    logits, labels = logits_of(workload, params, batch)[real], batch["targets"][real]
    losses = np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(labels)), labels]
    assert metrics["validation/num_examples"] == len(rows)
    assert metrics["validation/loss"] == pytest.approx(losses.mean(), rel=1e-5)
    assert metrics["validation/accuracy"] == pytest.approx((logits.argmax(-1) == labels).mean())


def test_bleu_scores_each_translation_against_its_own_reference(data_dir, monkeypatch):
    workload = tiny_workload("pytorch")
    rows = SingleRows(open_store(data_dir), workload.settings.model, "validation")
    batch, wanted, known = rows.batch(0, len(rows)), [], {}
    for index, (source, target) in enumerate(zip(batch["inputs"], batch["targets"], strict=True)):
        ids = target[target > 0].tolist()
        # Perfect, too short, or never ending, which counts as its first token alone.
        output, counted = [(ids, ids), ([*ids[:5], EOS], ids[:5]), (ids[:-1], ids[:1])][index % 3]
        known[tuple(source[source > 0])] = output
        wanted.append(rows.tokenizer.decode(counted))

    def translate(self, params, inputs):
        return [known.get(tuple(source[source > 0]), []) for source in inputs]

    monkeypatch.setattr(evaluation.Evaluator, "translate", translate)
    params, _ = workload.init_model_fn(workload.backend.key(0))
    bleu = workload.eval_model(8, params, None, None, data_dir)["validation/bleu"]
    assert 10 < bleu == pytest.approx(sacrebleu.corpus_bleu(wanted, [rows.references()]).score)
    assert set(rows.references()) <= set((data_dir.parent / "raw/val.en").read_text().splitlines())


def test_the_full_workload_has_the_official_constants():
    workload = algoperf.get_workload("wmt_attention_temp", "pytorch", "full", flavor="v0.6")
    assert (workload.validation_target_value, workload.test_target_value) == (29.3379, 29.4143)
    assert (workload.max_allowed_runtime_sec, workload.eval_period_time_sec) == (43_336, 840)
    assert (workload.step_hint, workload.num_train_examples) == (120_000, 5_906_184)
    assert workload.is_output_params("shared_embedding.weight")
