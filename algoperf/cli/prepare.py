"""`algoperf prepare`."""

from collections.abc import Sequence
from pathlib import Path

from algoperf.cli.flags import Flags
from algoperf.errors import InputError

USAGE = """
    usage: algoperf prepare DATASET --source DIR --data_dir DIR [flags]

    Turns a data set's raw files into the memory-mapped data that runs read.
    Example: algoperf prepare wmt --source my_corpus --data_dir data/mine --scale mini
"""


def main(arguments: Sequence[str]) -> int:
    f = Flags(USAGE)
    f.section("Flags")
    f.string("source", None, "The raw files, or a folder that the official setup made.")
    f.string("data_dir", None, "Where the prepared data goes.")
    f.choice("scale", "full", ["mini", "full"], "The size of model that the data is for.")
    f.boolean("download", False, "First fetch the publisher's files into --source.")
    f.boolean("overwrite", False, "Replace data that was prepared there before.")
    f.describe("--config.model.FIELD=VALUE", "Overrides a model setting, such as vocab_size.")
    f.parse(arguments, positional=1)
    if not f.positional:
        raise InputError("name the data set, as in `algoperf prepare wmt`. See --help.")
    data_dir = Path(f.required("data_dir")).expanduser()
    source = f.path("source") or (data_dir / "downloads" if f["download"] else None)
    if source is None:
        raise InputError("pass --source with the folder of raw files, or --download.")

    from algoperf.data.locate import prepare
    from algoperf.workload.registry import definition_for_dataset
    from algoperf.workload.settings import model_settings

    definition = definition_for_dataset(f.positional[0])
    model = model_settings(definition, f["scale"], f.overrides)
    store = prepare(
        definition.dataset, source, data_dir, f["scale"], model,
        download=f["download"], overwrite=f["overwrite"],
    )  # fmt: skip
    has_target = (store.origin, store.scale) == ("official", "full")
    target = "the official target" if has_target else "no target until --config.target gives one"
    print(
        f"Prepared {store.dataset} in {data_dir} at {store.scale} scale. Runs on it have {target}."
    )
    return 0
