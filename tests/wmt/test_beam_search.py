"""The fast beam search against the algorithm as it is stated, with no cache and no early stop."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from algoperf import spec
from tests.support import tiny_workload, to_numpy
from workloads.datasets.tokenizer import EOS
from workloads.wmt.beam_search import BEAMS, CANDIDATES, beam_search
from workloads.wmt.config import attention_masks
from workloads.wmt.evaluation import Evaluator


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def plain_beam_search(next_log_probs, max_length):
    live, finished = [(0.0, [])], []
    for length in range(1, max_length):
        tables = next_log_probs([tokens for _, tokens in live])
        extended = [
            (score + log_prob, [*tokens, token])
            for (score, tokens), table in zip(live, tables, strict=True)
            for token, log_prob in enumerate(table)
        ]
        best = sorted(extended, reverse=True)[:8]
        finished += [(s / ((5 + length) / 6) ** 0.6, t) for s, t in best if t[-1] == EOS]
        live = [(score, tokens) for score, tokens in best if tokens[-1] != EOS][:4]
    return max(finished or live)[1]


class RandomDecoder:
    """A made-up model. It finds each beam's prefix as a real one does: through the mask."""

    def __init__(self, sentences, shrink_factor):
        self.sentences, self.shrink_factor = np.array(sentences), shrink_factor
        self.slots, self.cache = 8, np.zeros((len(sentences), 8), int)

    @staticmethod
    def log_probs(sentence, prefix):
        rng = np.random.default_rng(zlib.crc32(repr((int(sentence), prefix)).encode()))
        logits = 2 * rng.standard_normal(12)
        logits[EOS] += [-30, -3, 0, 2][sentence % 4]
        return log_softmax(logits)

    def step(self, tokens, position, visible):
        filled = visible.shape[2]
        self.cache[:, filled - BEAMS : filled] = tokens
        tables = np.array([
            [self.log_probs(sentence, cache[:filled][mask][1:].tolist()) for mask in masks]
            for sentence, cache, masks in zip(self.sentences, self.cache, visible, strict=True)
        ])  # fmt: skip
        best = np.argsort(-tables)[..., :CANDIDATES]
        assert (visible.sum(axis=2) == position + 1).all()
        return np.take_along_axis(tables, best, -1), best

    def keep(self, rows):
        self.sentences, self.cache = self.sentences[rows], self.cache[rows]

    def rearrange(self, slots):
        self.slots, self.cache = slots.shape[1], np.take_along_axis(self.cache, slots, 1)


@given(
    st.lists(st.integers(0, 999), min_size=1, max_size=9),
    st.sampled_from([1.25, 4]),
    st.integers(2, 14),
)
def test_it_equals_the_plain_search_on_any_model(sentences, shrink_factor, max_length):
    is_real = np.array(sentences) > 0
    found = beam_search(RandomDecoder(sentences, shrink_factor), is_real, max_length)
    for sentence, tokens in zip(sentences, found, strict=True):

        def tables(prefixes, sentence=sentence):
            return [RandomDecoder.log_probs(sentence, prefix) for prefix in prefixes]

        assert tokens == (plain_beam_search(tables, max_length) if sentence else [])


@pytest.mark.parametrize("name", ["wmt", "wmt_post_ln"])
def test_it_equals_the_plain_search_on_the_transformer(framework, name, monkeypatch):
    length, rng = 14, np.random.default_rng(0)
    workload = tiny_workload(
        framework, name, model__vocab_size=16, model__max_length=length, model__layers=2
    )
    params, _ = workload.init_model_fn(workload.backend.key(1))

    def perturb(array):  # An untrained model only repeats its input token.
        return array + rng.standard_normal(array.shape, np.float32) * (
            0.3 if array.ndim > 1 else 0.2
        )

    if framework == "jax":
        import jax

        params = jax.tree.map(perturb, params)
    else:
        for tensor in params.parameters():
            tensor.data.copy_(tensor.new_tensor(perturb(to_numpy(tensor))))

    def masks(batch, columns):  # Teacher forcing masks a generated 0, and decoding does not.
        return attention_masks(batch | {"targets": batch["targets"] + 1}, columns)

    monkeypatch.setattr(workload.model, "attention_masks", masks)

    @workload.backend.for_evaluation
    def forward(params, batch):
        return workload.model_fn(params, batch, None, spec.ForwardPassMode.EVAL, None, False)[0]

    inputs = (rng.integers(1, 16, (16, 4)) * (np.arange(4) < rng.integers(1, 5, (16, 1)))).astype(
        np.int32
    )
    found = Evaluator(workload).translate(params, inputs)
    for source, tokens in zip(inputs, found, strict=True):

        def tables(prefixes, source=source):
            targets = np.ones((BEAMS, length), np.int32)
            targets[: len(prefixes), : len(prefixes[0])] = prefixes
            batch = {"inputs": np.tile(source, (BEAMS, 1)), "targets": targets}
            logits = to_numpy(forward(params, workload.backend.to_device(batch)))
            return log_softmax(logits[: len(prefixes), len(prefixes[0])])

        assert tokens == plain_beam_search(tables, length)
    # The cache had to grow, and the translations depend on the source.
    assert max(map(len, found)) > 2 * inputs.shape[1] and len(set(map(tuple, found))) > 1
