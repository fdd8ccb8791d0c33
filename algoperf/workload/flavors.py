"""The released versions of the benchmark's rules, each as one frozen value."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from algoperf.errors import unknown

TRIALS_PER_STUDY = 5  # Under external tuning.


class Budget(NamedTuple):
    seconds: int
    eval_period_seconds: int
    step_hint: int


@dataclasses.dataclass(frozen=True)
class Flavor:
    name: str
    hardware: str  # What its budgets were set on.
    tf32: bool
    studies: int
    self_tuning_factor: float  # Multiplies the budget under the self-tuning ruleset.
    budgets: Mapping[str, Budget]  # By scored base workload.
    held_out: tuple[str, ...] = ()  # Variants that must be solved for their base to count.


V0_5 = Flavor(
    name="v0.5",
    hardware="8 x V100 16 GB",
    tf32=False,
    studies=5,
    self_tuning_factor=3,
    held_out=(
        "criteo1tb_embed_init",
        "fastmri_tanh",
        "imagenet_resnet_large_bn_init",
        "librispeech_conformer_layernorm",
        "ogbg_model_size",
        "wmt_glu_tanh",
    ),
    budgets={
        "criteo1tb": Budget(7_703, 120, 10_666),
        "fastmri": Budget(8_859, 80, 36_189),
        "imagenet_resnet": Budget(63_008, 510, 186_666),
        "imagenet_vit": Budget(77_520, 420, 186_666),
        "librispeech_conformer": Budget(61_068, 1_440, 80_000),
        "librispeech_deepspeech": Budget(55_506, 1_440, 48_000),
        "ogbg": Budget(18_477, 240, 80_000),
        "wmt": Budget(48_151, 840, 133_333),
    },
)
V0_6 = Flavor(
    name="v0.6",
    hardware="8 x V100 16 GB",
    tf32=False,
    studies=3,
    self_tuning_factor=1.5,
    budgets={
        "criteo1tb": Budget(7_703, 120, 10_666),
        "fastmri": Budget(4_430, 80, 18_094),
        "imagenet_resnet": Budget(66_159, 510, 195_999),
        "imagenet_vit": Budget(69_768, 420, 167_999),
        "librispeech_conformer": Budget(58_015, 1_440, 76_000),
        "librispeech_deepspeech": Budget(44_405, 1_440, 38_400),
        "ogbg": Budget(12_011, 240, 52_000),
        "wmt": Budget(43_336, 840, 120_000),
    },
)
V1_0 = Flavor(
    name="v1.0",
    hardware="4 x A100 40 GB",
    tf32=True,
    studies=3,
    self_tuning_factor=1.5,
    budgets={
        "criteo1tb": Budget(8_915, 356, 10_666),
        "fastmri": Budget(2_745, 110, 18_094),
        "finewebedu_lm": Budget(31_967, 2_571, 72_000),
        "imagenet_resnet": Budget(49_918, 1_996, 195_999),
        "imagenet_vit": Budget(64_292, 2_571, 167_999),
        "librispeech_conformer": Budget(43_680, 1_747, 76_000),
        "librispeech_deepspeech": Budget(36_949, 1_447, 38_400),
        "ogbg": Budget(11_303, 452, 52_000),
        "wmt": Budget(16_114, 644, 120_000),
    },
)
FLAVORS = {flavor.name: flavor for flavor in (V0_5, V0_6, V1_0)}


def get_flavor(name: str) -> Flavor:
    if name not in FLAVORS:
        raise unknown("flavor", name, FLAVORS)
    return FLAVORS[name]
