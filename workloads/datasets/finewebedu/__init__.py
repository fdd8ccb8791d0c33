"""Documents: FineWeb-Edu (Penedo et al. 2024), a user's own in Parquet, or generated ones."""

from algoperf.data.dataset import Dataset
from workloads.datasets.finewebedu import downloads, generate, prepare, rows, saves

DATASET = Dataset(
    name="finewebedu",
    official_examples={"train": 8_749_870, "validation": 100_000, "test": 0},
    downloads=downloads.DOWNLOADS,
    prepare=prepare.prepare,
    made_by_official_setup=saves.made_by_official_setup,
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=rows.TrainWindows,
    eval_rows=rows.EvalWindows,
)
