"""A card for each run: the facts that someone needs to repeat it."""

import dataclasses
import os
import urllib.parse
from pathlib import Path

from algoperf.scoring.report import wording
from algoperf.scoring.report.tables import exact_values
from algoperf.scoring.targets import base_of, published_target
from algoperf.scoring.times import Run

UNKNOWN = "not recorded"
MODELS_AND_DATA = {
    "cifar": ("ResNet-18", "CIFAR-10"),
    "criteo1tb": ("DLRM-small", "Criteo 1TB"),
    "fastmri": ("U-Net", "fastMRI knee"),
    "finewebedu_lm": ("Decoder-only Transformer", "FineWeb-Edu"),
    "imagenet_resnet": ("ResNet-50", "ImageNet"),
    "imagenet_vit": ("ViT-S/16", "ImageNet"),
    "librispeech_conformer": ("Conformer", "LibriSpeech"),
    "librispeech_deepspeech": ("DeepSpeech", "LibriSpeech"),
    "mnist": ("MLP", "MNIST"),
    "ogbg": ("Graph network", "OGBG-MOLPCBA"),
    "wmt": ("Transformer", "WMT German-English"),
}


@dataclasses.dataclass(frozen=True)
class Card:
    title: str
    has_reached: bool
    facts: dict[str, str]
    hyperparameters: str
    logs: str  # A link from the page to the trial's folder.


def card(run: Run, page_folder: Path) -> Card:
    place, setup, point = run.trial.place, run.trial.setup, run.trial.setup.hyperparameters
    published, exact = published_target(place.workload), exact_values(run)
    rate = point.get("learning_rate", point.get("lr"))
    facts = {
        "Model": _model(run),
        "Data": _data(run),
        "Published target": str(published or "none"),
        **({} if run.target == published else {"This run's target": str(run.target)}),
        "Result": wording.result(run),
        **({f"Exact {run.target.metric}": wording.measure(exact[1])} if exact else {}),
        "Nodes": f"{setup.nodes} ({setup.hardware})" if setup.hardware else UNKNOWN,
        "Batch size": f"{setup.batch_size:,}" if setup.batch_size else UNKNOWN,
        "Learning rate": UNKNOWN if rate is None else wording.setting(rate),
        "Optimizer": f"{setup.optimizer or place.submission}, {place.framework}",
    }
    path = Path(os.path.relpath(place.folder, page_folder)).as_posix()
    return Card(
        title=place.name,
        has_reached=run.hit is not None,
        facts=facts,
        hyperparameters=", ".join(f"{name}={wording.setting(x)}" for name, x in point.items()),
        logs=f"./{urllib.parse.quote(os.fsencode(path))}/",
    )


def _model(run: Run) -> str:
    workload = run.trial.place.workload
    base = base_of(workload)
    parts = [
        MODELS_AND_DATA[base][0] if base in MODELS_AND_DATA else workload,
        workload.removeprefix(base).removeprefix("_"),
        "mini" if run.trial.problem.scale == "mini" else "",
        *run.trial.problem.overrides,
    ]
    return ", ".join(filter(None, parts))


def _data(run: Run) -> str:
    problem, base = run.trial.problem, base_of(run.trial.place.workload)
    name = MODELS_AND_DATA[base][1] if base in MODELS_AND_DATA else base
    origins = {"official": name, "generated": f"generated, like {name}", None: UNKNOWN}
    origin = origins.get(problem.data_origin, "the user's own")
    return f"{origin} ({problem.data_fingerprint})" if problem.data_fingerprint else origin
