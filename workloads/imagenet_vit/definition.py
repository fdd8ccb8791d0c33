"""ViT-S/16 on ImageNet, and its three variants."""

from algoperf.workload.definition import Scale
from workloads.classification import classifier
from workloads.datasets.imagenet import CONSTANTS, DATASET, MINI_IMAGES
from workloads.imagenet_vit.config import Config

VIT = classifier(
    "imagenet_vit",
    package="workloads.imagenet_vit",
    dataset=DATASET,
    full=Scale(
        model=Config(),
        baseline_batch_size=1024,
        eval_batch_size=2048,
        eval_train_examples=51_200,
    ),
    mini=Scale(
        model=Config(**MINI_IMAGES, patch_size=8, width=64, heads=2, mlp_width=128, layers=2),
        baseline_batch_size=32,
        eval_batch_size=256,
        eval_train_examples=256,
    ),
    mini_rows=51_200,
    constants=CONSTANTS,
)

DEFINITIONS = (
    VIT,
    VIT.variant("glu", glu=True),
    VIT.variant("post_ln", pre_ln=False),
    VIT.variant("map", attention_pooling=True),
)
