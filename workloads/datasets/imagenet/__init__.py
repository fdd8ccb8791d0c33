"""Photographs in classes: ImageNet (Russakovsky et al. 2015), a user's own, or generated ones."""

import functools
from typing import Any

import numpy as np

from algoperf.data.dataset import Dataset
from workloads.datasets.imagenet import crops, generate, prepare, rows, sources
from workloads.datasets.images import batches, scenes

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Both workloads train on the same prepared data, so they share these.
MINI_IMAGES: dict[str, Any] = {"image_size": 32, "classes": scenes.CLASSES}
CONSTANTS = {
    "train_mean": tuple((255 * np.array(MEAN)).tolist()),
    "train_stddev": tuple((255 * np.array(STD)).tolist()),
    "center_crop_size": 224,
    "resize_size": 256,
    "scale_ratio_range": crops.AREAS,
    "aspect_ratio_range": crops.RATIOS,
}

DATASET = Dataset(
    name="imagenet",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    downloads=(sources.V2,),
    registration=sources.REGISTRATION,
    prepare=prepare.prepare,
    made_by_official_setup=sources.made_by_official_setup,
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES["mini"],
    train_rows=rows.TrainRows,
    eval_rows=rows.eval_rows,
    expand=functools.partial(batches.expand, MEAN, STD),
    second_folder_flag="imagenet_v2_data_dir",
)
