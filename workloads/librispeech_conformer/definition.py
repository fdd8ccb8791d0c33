"""A Conformer on LibriSpeech, and its three variants."""

from workloads.librispeech_conformer.config import Config
from workloads.speech.config import MINI
from workloads.speech.definition import recogniser

CONFORMER = recogniser(
    "librispeech_conformer",
    full=Config(),
    mini=Config(**MINI, heads=2, layers=1),
)

DEFINITIONS = (
    CONFORMER,
    CONFORMER.variant("attention_temperature", attention_temperature=1.6),
    CONFORMER.variant("layernorm", norm_after_block=False),
    CONFORMER.variant("gelu", activation="gelu"),
)
