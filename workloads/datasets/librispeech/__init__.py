"""Read speech: LibriSpeech (Panayotov et al. 2015), a user's own, or synthesised words."""

from algoperf.data.dataset import Dataset
from workloads.datasets import tokenizer
from workloads.datasets.librispeech import generate, prepare, rows, sources

DATASET = Dataset(
    name="librispeech",
    official_examples=prepare.OFFICIAL_EXAMPLES,
    downloads=sources.DOWNLOADS,
    prepare=prepare.prepare,
    made_by_official_setup=sources.made_by_official_setup,
    generate=generate.generate,
    generator_version=generate.VERSION,
    generated_examples=generate.EXAMPLES,
    train_rows=rows.TrainUtterances,
    eval_rows=rows.EvalUtterances,
    expand=rows.expand,
    file_flags={"librispeech_tokenizer_vocab_path": tokenizer.FILE_NAME},
)
