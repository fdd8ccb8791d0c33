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
        target=1 - 0.22691,
        test_target=1 - 0.3481,
    ),
    mini=Scale(
        model=Config(**MINI_IMAGES, patch_size=8, width=64, heads=2, mlp_width=128, layers=2),
        baseline_batch_size=32,
        eval_batch_size=256,
        eval_train_examples=256,
        target=0.41,
        test_target=0.46,
    ),
    mini_rows=51_200,
    constants=CONSTANTS,
)

DEFINITIONS = (
    VIT,
    VIT.variant("glu", full=(0.75738, 0.6359), mini=(0.45, 0.47), glu=True),
    VIT.variant("post_ln", full=(0.75312, 0.6286), mini=(0.38, 0.41), pre_ln=False),
    VIT.variant("map", full=(0.77113, 0.6523), mini=(0.25, 0.24), attention_pooling=True),
)
