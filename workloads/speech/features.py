"""Log-mel features and SpecAugment, written once: `xp` is `jax.numpy` or `torch`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from algoperf.spec import Tensor
from workloads.speech.config import SpeechConfig

SAMPLE_RATE, FULL_SCALE = 16_000, 32_768
HOP, WINDOW, FFT_SIZE, BINS = 160, 400, 512, 80
PRE_EMPHASIS, ENERGY_FLOOR = 0.97, 1e-5
LOWEST_HERTZ, HIGHEST_HERTZ = 125, 7600
WIDEST_TIME_MASK = 0.05  # Of an utterance.

# LibriSpeech's statistics of each bin, as the benchmark fixes them.
MEAN = """
    -7.6047816 -7.1206226 -6.8864245 -6.870577 -6.966772 -7.1084094 -6.9528027 -6.783994
    -6.619552 -6.4876266 -6.412066 -6.3940477 -6.424487 -6.399371 -6.515827 -6.7138
    -6.8476877 -6.9885 -6.9221387 -7.1461487 -7.20404 -7.0537553 -7.3140383 -7.122325
    -7.302514 -7.1212144 -7.2425733 -7.1730537 -7.0979414 -7.0887475 -6.984991 -6.878773
    -6.7602754 -6.6300945 -6.514577 -6.4245057 -6.3565135 -6.3178763 -6.266077 -6.246833
    -6.2821527 -6.190839 -6.2484355 -6.147264 -6.0924726 -6.0171003 -5.9250402 -5.8535833
    -5.820911 -5.811893 -5.8078375 -5.771463 -5.7453732 -5.7705655 -5.776564 -5.7831674
    -5.7954087 -5.7994823 -5.8023477 -5.804712 -5.816818 -5.88448 -5.9727106 -6.044466
    -6.1284866 -6.2257586 -6.3157496 -6.3906116 -6.49286 -6.5498457 -6.605432 -6.650838
    -6.669176 -6.672689 -6.6842346 -6.697458 -6.7547183 -6.7949142 -6.863421 -6.9418654
"""
STD = """
    3.4353282 3.5962932 3.7012472 3.7369206 3.7535105 3.6936293 3.6922498 3.7641523
    3.8419716 3.8999848 3.929424 3.931741 3.9139585 3.9031599 3.8692 3.8155081
    3.764497 3.7099106 3.6965086 3.6003766 3.5493226 3.5465121 3.450036 3.4712813
    3.408461 3.4408135 3.4104881 3.421764 3.4312851 3.419921 3.4305806 3.4382665
    3.4580367 3.4817991 3.495871 3.5036793 3.5047574 3.4988735 3.493056 3.4822943
    3.4594305 3.461277 3.4559064 3.4755423 3.497155 3.5326557 3.57052 3.5920312
    3.5969074 3.59135 3.5865932 3.582681 3.5837743 3.589579 3.5819314 3.583787
    3.5861185 3.588959 3.5922148 3.5939455 3.585663 3.5884113 3.5921023 3.587049
    3.580657 3.5731068 3.5617533 3.5498073 3.5527375 3.5475366 3.538785 3.5256178
    3.5031836 3.4922726 3.4879646 3.4725595 3.455839 3.4351828 3.4284294 3.429917
"""


class Constants(NamedTuple):
    window: Tensor
    filters: Tensor
    mean: Tensor
    std: Tensor


def constants() -> Constants:
    def mel(hertz: Any) -> Any:
        return 1127 * np.log1p(hertz / 700)

    points, spacing = np.linspace(mel(LOWEST_HERTZ), mel(HIGHEST_HERTZ), BINS + 2, retstep=True)
    distances = mel(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE))[:, None] - points[1:-1]
    triangles = np.maximum(0, 1 - abs(distances) / spacing)
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(WINDOW) / WINDOW)
    return Constants(
        *(np.array(x, np.float32) for x in (window, triangles, MEAN.split(), STD.split()))
    )


def frame_count(samples: int) -> int:
    return (samples - WINDOW - 1) // HOP + 1


def log_mel(xp: Any, c: Constants, audio: Tensor, paddings: Tensor) -> tuple[Tensor, Tensor]:
    """Returns [batch, frame, bin] features, and [batch, frame] flags that are 1 on padding."""
    count, half = frame_count(audio.shape[1]), HOP // 2
    x = (audio * (1 - paddings))[:, : (count - 1) * HOP + WINDOW] / FULL_SCALE
    # The window is 0 at a frame's first sample, so the whole signal can be emphasised at once.
    x = xp.concatenate([x[:, :1], x[:, 1:] - PRE_EMPHASIS * x[:, :-1]], 1)
    halves = x.reshape(len(x), -1, half)
    frames = xp.concatenate([halves[:, k : k + 2 * count : 2] for k in range(WINDOW // half)], 2)
    spectrum = xp.fft.rfft(frames * c.window, FFT_SIZE)
    energy = (spectrum.real**2 + spectrum.imag**2) @ c.filters
    return (xp.log(xp.clip(energy, ENERGY_FLOOR, None)) - c.mean) / c.std, paddings[:, ::HOP][
        :, :count
    ]


def spec_augment(
    xp: Any, c: SpeechConfig, features: Tensor, paddings: Tensor, uniform: Callable[..., Tensor]
) -> Tensor:
    """Sets random runs of frames and of bins to 0. `uniform` takes a shape."""

    def unmasked(places: Tensor, masks: int, widest: Any, length: Any) -> Tensor:
        width = xp.floor(widest * uniform(len(features), masks, 1))
        first = xp.floor(uniform(len(features), masks, 1) * (length - width + 1))
        return ~((places >= first) & (places < first + width)).any(1)

    frames, bins = (xp.cumsum(xp.ones_like(x), 0) - 1 for x in (paddings[0], features[0, 0]))
    lengths = (1 - paddings).sum(1)[:, None, None]
    in_time = unmasked(frames, c.time_masks, WIDEST_TIME_MASK * lengths, lengths)
    in_frequency = unmasked(bins, c.frequency_masks, c.widest_frequency_mask, BINS)
    return features * in_time[:, :, None] * in_frequency[:, None, :]
