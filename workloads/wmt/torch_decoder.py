"""The device's half of beam search, in PyTorch."""

import functools

import numpy as np
import torch
import torch.nn.functional as F

from algoperf.torch_backend.devices import to_device
from workloads.wmt.beam_search import BEAMS, CANDIDATES
from workloads.wmt.config import Config
from workloads.wmt.torch_model import KeysValues, Model


def _with_past(cache: KeysValues, filled: int, present: KeysValues) -> KeysValues:
    for stored, new in zip(cache, present, strict=True):
        stored[:, :, filled - BEAMS : filled] = new
    return tuple(stored[:, :, :filled] for stored in cache)


class Decoder:
    """Implements `beam_search.Decoder`."""

    shrink_factor = 1.25

    @torch.no_grad()
    def __init__(self, config: Config, params: Model, inputs: np.ndarray) -> None:
        self._model, tokens = params, to_device(inputs)
        self._source_mask = (tokens > 0)[:, None, None, :]
        self._sources = params.encode(params.embed(tokens), self._source_mask, 0.0)
        self._slots = inputs.shape[1] * BEAMS  # Most translations are as long as their source.
        shape = len(inputs), config.heads, self._slots, config.head_size
        self._caches = [tuple(each.new_empty(shape) for each in pair) for pair in self._sources]

    @torch.no_grad()
    def step(
        self, tokens: np.ndarray, position: int, visible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        model, filled = self._model, visible.shape[2]
        if filled > self._slots:
            double = functools.partial(F.pad, pad=(0, 0, 0, self._slots))
            self._caches = [tuple(map(double, pair)) for pair in self._caches]
            self._slots *= 2
        y, mask = model.embed(to_device(tokens), position), to_device(visible)[:, None]
        layers = model.decoder.decoder.layers
        for layer, cache, source in zip(layers, self._caches, self._sources, strict=True):
            with_past = functools.partial(_with_past, cache, filled)
            y = layer(y, mask, 0.0, source, self._source_mask, with_past)
        log_probs, best = model.logits(y).log_softmax(-1).topk(CANDIDATES)
        return log_probs.cpu().numpy(), best.cpu().numpy()

    def keep(self, rows: np.ndarray) -> None:
        index = to_device(rows)
        self._source_mask = self._source_mask[index]
        self._sources = [tuple(each[index] for each in pair) for pair in self._sources]
        self._caches = [tuple(each[index] for each in pair) for pair in self._caches]
