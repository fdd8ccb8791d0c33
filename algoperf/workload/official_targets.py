"""The published targets. They hold in every flavor, on the official data at full scale.

They stand apart from the definitions so that logs can be scored without importing any data code.
"""

from typing import NamedTuple

HIGHER_IS_BETTER = {
    "accuracy": True,
    "bleu": True,
    "mean_average_precision": True,
    "ssim": True,
    "loss": False,
    "ppl": False,
    "wer": False,
}


class OfficialTarget(NamedTuple):
    base: str  # The workload that this one is a variant of, or its own name.
    metric: str
    validation: float
    test: float | None


def _family(
    base: str,
    metric: str,
    validation: float,
    test: float | None,
    /,
    **variants: tuple[float, float],
) -> dict[str, OfficialTarget]:
    named = {f"{base}_{suffix}": targets for suffix, targets in variants.items()}
    every = {base: (validation, test), **named}
    return {name: OfficialTarget(base, metric, *targets) for name, targets in every.items()}


OFFICIAL_TARGETS = {
    **_family("cifar", "accuracy", 0.85, 0.85),
    **_family(
        "criteo1tb", "loss", 0.123735, 0.126041,
        layernorm=(0.123757, 0.126152), embed_init=(0.129657, 0.131967), resnet=(0.12415, 0.12648),
        test=(0.123735, 0.126041),
    ),
    **_family(
        "fastmri", "ssim", 0.723653, 0.740633,
        model_size=(0.723559, 0.740726), tanh=(0.71784, 0.734505), layernorm=(0.723284, 0.739996),
    ),
    **_family("finewebedu_lm", "ppl", 22.2995, None),
    **_family(
        "imagenet_resnet", "accuracy", 0.77431, 0.656,
        silu=(0.75445, 0.6323), gelu=(0.76765, 0.6519), large_bn_init=(0.76526, 0.6423),
    ),
    **_family(
        "imagenet_vit", "accuracy", 0.77309, 0.6519,
        glu=(0.75738, 0.6359), post_ln=(0.75312, 0.6286), map=(0.77113, 0.6523),
    ),
    **_family(
        "librispeech_conformer", "wer", 0.085884, 0.052981,
        attention_temperature=(0.109977, 0.068065), layernorm=(0.09731, 0.05996),
        gelu=(0.094114, 0.056629),
    ),
    **_family(
        "librispeech_deepspeech", "wer", 0.119936, 0.074143,
        tanh=(0.150883, 0.098613), no_resnet=(0.131564, 0.079297),
        norm_and_spec_aug=(0.14342, 0.090976),
    ),
    **_family("mnist", "accuracy", 0.97, 0.97),
    **_family(
        "ogbg", "mean_average_precision", 0.28098, 0.268729,
        gelu=(0.27771, 0.262926), silu=(0.282178, 0.272144), model_size=(0.269446, 0.253051),
    ),
    **_family(
        "wmt", "bleu", 30.8491, 30.7219,
        post_ln=(30.0779, 29.8982), attention_temp=(29.3379, 29.4143), glu_tanh=(29.5779, 29.0515),
    ),
}  # fmt: skip
