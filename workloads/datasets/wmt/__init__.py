"""Pairs of German and English sentences: WMT 2017, a user's own corpus, or a generated one."""

from algoperf.data.dataset import Dataset
from workloads.datasets.wmt import generate, prepare, rows, sources

DATASET = Dataset(
    name="wmt",
    official_examples=sources.OFFICIAL_EXAMPLES,
    downloads=sources.DOWNLOADS,
    prepare=prepare.prepare,
    made_by_official_setup=sources.is_tfds_folder,
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=lambda store, config, seed, batch_size: rows.PackedRows(store, config, seed),
    eval_rows=rows.SingleRows,
)
