"""ResNet-50 on ImageNet, and its three variants."""

from algoperf.workload.definition import Scale
from workloads.classification import classifier
from workloads.datasets.imagenet import CONSTANTS, DATASET, MINI_IMAGES
from workloads.imagenet_resnet.config import Config

RESNET = classifier(
    "imagenet_resnet",
    package="workloads.imagenet_resnet",
    dataset=DATASET,
    full=Scale(
        model=Config(),
        baseline_batch_size=1024,
        eval_batch_size=1024,
        eval_train_examples=50_176,
    ),
    mini=Scale(
        model=Config(**MINI_IMAGES, width=16, blocks=(1, 1, 1)),
        baseline_batch_size=32,
        eval_batch_size=256,
        eval_train_examples=256,
    ),
    mini_rows=38_400,
    constants=CONSTANTS,
)
HALF_BATCH = RESNET.with_baseline_batch_size(512)

DEFINITIONS = (
    RESNET,
    HALF_BATCH.variant("silu", activation="silu"),
    HALF_BATCH.variant("gelu", activation="gelu"),
    RESNET.variant("large_bn_init", last_scale=8.0),
)
