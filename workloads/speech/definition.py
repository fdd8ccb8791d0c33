"""What the two speech workloads' definitions have in common."""

from algoperf import spec
from algoperf.workload.definition import Definition, Scale
from workloads.datasets.librispeech import DATASET
from workloads.speech.config import SpeechConfig
from workloads.speech.evaluation import Evaluator


def recogniser(name: str, *, full: SpeechConfig, mini: SpeechConfig, mini_rows: int) -> Definition:
    return Definition(
        name=name,
        base=name,
        package=f"workloads.{name}",
        dataset=DATASET,
        loss="ctc",
        loss_type=spec.LossType.CTC_LOSS,
        metric="wer",
        higher_is_better=False,
        default_dropout=0.1,
        evaluator=Evaluator,
        full=Scale(full, baseline_batch_size=256, eval_batch_size=256, eval_train_examples=5376),
        mini=Scale(mini, baseline_batch_size=8, eval_batch_size=32, eval_train_examples=32),
        mini_rows=mini_rows,
    )
