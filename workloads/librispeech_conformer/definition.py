"""A Conformer on LibriSpeech, and its three variants."""

from workloads.librispeech_conformer.config import Config
from workloads.speech.config import MINI
from workloads.speech.definition import recogniser

CONFORMER = recogniser(
    "librispeech_conformer",
    full=Config(),
    # One block hears too little of a word to choose its first piece, and the WER then jumps about.
    mini=Config(**MINI, width=48, heads=2, layers=2, input_scale=7.0),
    mini_rows=8000,
)

DEFINITIONS = (
    CONFORMER,
    CONFORMER.variant("attention_temperature", attention_temperature=1.6),
    CONFORMER.variant("layernorm", norm_after_block=False),
    CONFORMER.variant("gelu", activation="gelu"),
)
