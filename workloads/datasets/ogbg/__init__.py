"""Molecules: ogbg-molpcba (Hu et al. 2020), others in OGB's layout, or generated ones."""

from algoperf.data.dataset import Dataset
from workloads.datasets.ogbg import generate, packs, prepare, rows

DATASET = Dataset(
    name="ogbg",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    downloads=prepare.DOWNLOADS,
    prepare=prepare.prepare,
    made_by_official_setup=lambda folder: (folder / prepare.TFDS_FOLDER).is_dir(),
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=rows.TrainGraphs,
    eval_rows=rows.EvalGraphs,
    join=packs.join,
)
