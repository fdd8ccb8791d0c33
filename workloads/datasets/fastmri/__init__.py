"""Single-coil MRI: fastMRI's knees (Zbontar et al. 2018), a user's own, or generated volumes."""

from algoperf.data.dataset import Dataset
from workloads.datasets.fastmri import generate, prepare, rows

DATASET = Dataset(
    name="fastmri",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    registration=prepare.REGISTRATION,
    prepare=prepare.prepare,
    made_by_official_setup=lambda folder: (folder / "knee_singlecoil_train").is_dir(),
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=rows.TrainRows,
    eval_rows=rows.eval_rows,
)
