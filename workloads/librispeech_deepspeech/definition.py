"""DeepSpeech on LibriSpeech, and its three variants."""

import dataclasses

from workloads.librispeech_deepspeech.config import Config
from workloads.speech.config import MINI
from workloads.speech.definition import recogniser

DEEPSPEECH = recogniser(
    "librispeech_deepspeech",
    full=Config(),
    mini=Config(**MINI, width=64, lstm_layers=2, dense_layers=1),
    mini_rows=9600,
)
OTHER_NORM = DEEPSPEECH.variant(
    "norm_and_spec_aug", batch_norm=False, frequency_masks=4, time_masks=15
).with_mini_model(frequency_masks=2, time_masks=3)

DEFINITIONS = (
    DEEPSPEECH,
    DEEPSPEECH.variant("tanh", activation="tanh"),
    DEEPSPEECH.variant("no_resnet", residual=False),
    dataclasses.replace(OTHER_NORM, full=dataclasses.replace(OTHER_NORM.full, eval_batch_size=128)),
)
