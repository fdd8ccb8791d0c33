"""The ways in which published submissions are written. Each has a small stand-in here."""

import importlib
import json
import textwrap

import pytest

from algoperf.errors import InputError
from algoperf.run.submission import find_source, load
from tests.support import write_submission

LIBRARY = {
    "helper.py": "SIZE = 24",
    "kit/__init__.py": "",
    "kit/deep/kinds.py": "class Config: pass",
    "kit/deep/utils/sizes.py": "SIZE = 24",
    "kit/deep/json.py": "raise RuntimeError('a nested file must not hide the standard library')",
    "kit/deep/engine.py": "import json\nfrom kinds import Config\nfrom utils.sizes import SIZE",
}


@pytest.fixture
def entry(tmp_path):
    """Loads a submission that lies in a leaderboard's tree, beside a library."""

    def write(source, library=LIBRARY):
        folder = tmp_path / "check-out.v1/submissions/self_tuning/entry"
        for name, text in library.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text))
        path = write_submission(folder / "submission.py", source)
        return load(find_source(str(path), "pytorch"))

    return write


@pytest.mark.parametrize(
    "statement",
    [
        "from .helper import SIZE",
        "from helper import SIZE",
        "from kit.deep.engine import SIZE",
        "import kit.deep.engine; SIZE = kit.deep.engine.SIZE",
        "from submissions.self_tuning.entry.helper import SIZE",
        "from submissions.self_tuning.entry import helper; SIZE = helper.SIZE",
        "from submissions.old_name.helper import SIZE",
        "from submissions.v0_5.Team_3.external_tuning.entry.kit.deep.engine import SIZE",
        "from their_root.renamed.kit.deep.utils import sizes; SIZE = sizes.SIZE",
        "import gone.entry.helper, gone.entry.kit; SIZE = gone.entry.helper.SIZE",
        "import gone.entry.kit.deep.engine as engine; SIZE = engine.SIZE",
    ],
)
def test_siblings_are_found_under_any_name_and_also_later(entry, statement):
    assert (
        entry(f"def get_batch_size(name):\n    {statement}\n    return SIZE").get_batch_size("")
        == 24
    )


def test_a_file_is_one_module_whatever_it_is_called(entry):
    submission = entry("""
        from .kit.deep.kinds import Config as A
        from kit.deep.kinds import Config as B
        from stale.prefix.kit.deep.kinds import Config as C
        from kit.deep.engine import Config as D
        def get_batch_size(name):
            return len({A, B, C, D})
    """)
    assert submission.get_batch_size("") == 1


def test_two_submissions_keep_their_own_siblings(tmp_path):
    for size in (8, 16):
        source = "from sizes import SIZE\ndef get_batch_size(name): return SIZE"
        path = write_submission(tmp_path / str(size) / "submission.py", source)
        path.with_name("sizes.py").write_text(f"SIZE = {size}")
        assert load(find_source(str(path), "pytorch")).get_batch_size("") == size


@pytest.mark.parametrize("name", ["not_installed.helper", "entry"])
def test_a_missing_package_is_not_mistaken_for_a_sibling(entry, name):
    with pytest.raises(InputError, match=f"No module named '{name.split('.')[0]}'"):
        entry(f"import {name}")


def test_an_error_on_import_shows_only_the_submissions_frames(entry):
    with pytest.raises(InputError) as caught:
        entry("import helper", {"helper.py": "\n1 / 0"})
    files = [line for line in str(caught.value).splitlines() if "File " in line]
    assert len(files) == 2 and 'helper.py", line 2' in files[1]
    assert "ZeroDivisionError" in str(caught.value)


def test_a_file_that_only_passes_functions_on_has_their_framework(tmp_path):
    write_submission(tmp_path / "inner.py", "import torch")
    (tmp_path / "outer.py").write_text("from inner import *")
    assert find_source(str(tmp_path / "outer.py"), None).framework == "pytorch"


REPORTS_DROPOUT = """
import stage
from {package} import spec
from {package}.pytorch_utils import pytorch_setup

def data_selection(workload, input_queue, *others):
    return "anything", next(input_queue)

def update_params(workload, current_param_container, batch, rng, **others):
    hook = current_param_container.register_forward_pre_hook(lambda _, x: stage.seen.append(x[1]))
    assert batch[0] == "anything"
    mode = spec.ForwardPassMode.TRAIN
    workload.model_fn(current_param_container, batch[1], None, mode, rng, True)
    hook.remove()
    return None, current_param_container, None
"""


@pytest.mark.parametrize(
    ("package", "point", "rate"),
    [
        ("algorithmic_efficiency", {"dropout_rate": 0.3}, 0.3),
        ("algorithmic_efficiency", {"dropout_rate": 0.0}, 0.0),
        ("algorithmic_efficiency", {"learning_rate": 1}, 0.1),
        ("algoperf", {"dropout_rate": 0.3}, 0.1),
    ],
)
def test_only_v05_takes_dropout_from_the_hyperparameters(run, submit, stage, package, point, rate):
    path = submit(REPORTS_DROPOUT.format(package=package))
    path.with_name("tuning_search_space.json").write_text(json.dumps([point]))
    assert run(path, "-m", 1).result["status"] == "completed"
    assert stage.seen == [rate]


def on_mnist(cli, path):
    flags = ["-m", 1, "--skip_evals", "--experiment_dir", path.parent]
    return cli("run", "-w", "mnist", "-s", path, *flags)


@pytest.mark.parametrize("start", ["", "import a_package_that_is_gone"])
def test_the_old_pmap_style_is_pointed_to_the_guide(cli, submit, start):
    path = submit(f"""
        import jax
        {start}
        def update_params(current_param_container, **others):
            return jax.pmap(lambda params: params, axis_name="batch")(current_param_container)
    """)
    on_mnist(cli, path).assert_refused("pmap style", "docs/porting.md")


def test_a_pmap_that_adds_its_own_axis_runs_as_do_the_old_names_of_clip(cli, submit):
    path = submit("""
        import jax, jax.numpy as jnp
        def update_params(current_param_container, **others):
            assert jax.pmap(lambda x: jnp.clip(x, a_min=2))(jnp.ones((1, 1))).item() == 2
            return None, current_param_container, None
    """)
    assert on_mnist(cli, path).code == 0


def test_a_shampoo_that_asks_for_eight_gpus_runs_ungrouped(entry, capsys):
    importlib.import_module("torch")
    library = {
        "lib/shampoo_preconditioner_list.py": """
            import torch.distributed as dist
            def DistributedShampoo(config):
                return config, dist.get_rank()
        """
    }
    source = """
        from types import SimpleNamespace as DDPShampooConfig
        from lib.shampoo_preconditioner_list import DistributedShampoo
        def init_optimizer_state(*arguments):
            return DistributedShampoo(DDPShampooConfig(num_trainers_per_group=8))
    """
    assert entry(source, library).init_optimizer_state() == (None, 0)
    assert "ungrouped" in capsys.readouterr().err
