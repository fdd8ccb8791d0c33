"""Click logs: Criteo's terabyte, a user's own in its format, or generated ones."""

from algoperf.data.dataset import Dataset
from workloads.datasets.criteo import generate, prepare, rows

DATASET = Dataset(
    name="criteo1tb",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    registration=prepare.REGISTRATION,
    prepare=prepare.prepare,
    made_by_official_setup=lambda folder: (folder / "day_0_00").is_file(),
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=rows.train_rows,
    eval_rows=rows.eval_rows,
)
