"""The device's half of beam search, in PyTorch."""

import functools

import numpy as np
import torch

from algoperf.torch_backend.devices import to_device
from workloads.wmt.beam_search import BEAMS, CANDIDATES, first_cache_length
from workloads.wmt.config import Config
from workloads.wmt.torch_model import KeysValues, Model


def _with_past(cache: KeysValues, filled: int, present: KeysValues) -> KeysValues:
    for stored, new in zip(cache, present, strict=True):
        stored[:, :, filled - BEAMS : filled] = new
    return tuple(stored[:, :, :filled] for stored in cache)


class Decoder:
    """Implements `beam_search.Decoder`."""

    shrink_factor = 1.25

    @torch.inference_mode()
    def __init__(self, config: Config, params: Model, inputs: np.ndarray) -> None:
        self._model, tokens = params, to_device(inputs)
        self._source_mask = (tokens > 0)[:, None, None, :]
        self._sources = params.encode(params.embed(tokens), self._source_mask, 0.0)
        self.slots = first_cache_length(inputs.shape[1])
        shape = len(inputs), config.heads, self.slots, config.head_size
        self._caches = [tuple(each.new_empty(shape) for each in pair) for pair in self._sources]

    @torch.inference_mode()
    def step(
        self, tokens: np.ndarray, position: int, visible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        model, filled = self._model, visible.shape[2]
        y, mask = model.embed(to_device(tokens), position), to_device(visible)[:, None]
        layers = model.decoder.decoder.layers
        for layer, cache, source in zip(layers, self._caches, self._sources, strict=True):
            with_past = functools.partial(_with_past, cache, filled)
            y = layer(y, mask, 0.0, source, self._source_mask, with_past)
        log_probs, best = model.logits(y).log_softmax(-1).topk(CANDIDATES)
        return log_probs.cpu().numpy(), best.cpu().numpy()

    @torch.inference_mode()
    def keep(self, rows: np.ndarray) -> None:
        index = to_device(rows)
        self._source_mask = self._source_mask[index]
        self._sources = [tuple(each[index] for each in pair) for pair in self._sources]
        self._caches = [tuple(each[index] for each in pair) for pair in self._caches]

    @torch.inference_mode()
    def rearrange(self, slots: np.ndarray) -> None:
        rows, heads, old_slots, size = self._caches[0][0].shape
        # As one flat index, which copies whole vectors and is several times faster than `gather`.
        starts = old_slots * np.arange(rows * heads).reshape(rows, heads, 1)
        index, self.slots = to_device((starts + slots[:, None]).ravel()), slots.shape[1]

        def take(cache: torch.Tensor) -> torch.Tensor:
            return cache.reshape(-1, size).index_select(0, index).view(rows, heads, -1, size)

        self._caches = [tuple(map(take, pair)) for pair in self._caches]
