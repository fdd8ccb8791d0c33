"""The one Workload class: a definition, at a scale, on a framework's backend."""

import dataclasses
import functools
import importlib.util
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from algoperf import spec
from algoperf.backend import FRAMEWORKS, load_backend
from algoperf.data.dataset import EvalRows, TrainRows
from algoperf.data.locate import find_store
from algoperf.data.store import Store
from algoperf.data.stream import Stream
from algoperf.errors import InputError, unknown
from algoperf.ranks import team
from algoperf.workload.definition import SCALES, Definition
from algoperf.workload.flavors import Flavor, get_flavor
from algoperf.workload.registry import get_definition
from algoperf.workload.settings import Settings, resolve

# The splits that are evaluated, by the prefix of their columns in the logs.
EVAL_SPLITS = {"train": "eval_train", "validation": "validation", "test": "test"}
DataDir = str | Path | None


def _import_model(definition: Definition, framework: str) -> ModuleType:
    name = f"{definition.package}.{FRAMEWORKS[framework]}_model"
    if importlib.util.find_spec(name) is None:
        raise InputError(f"{definition.name} has no {framework} model ({name}). Try the other -f.")
    return importlib.import_module(name)


class Workload(spec.Workload):
    """Hashed by identity, so that JAX submissions can make it a static argument."""

    def __init__(
        self,
        definition: Definition,
        framework: str,
        scale: str,
        flavor: Flavor,
        settings: Settings,
        store: Store | None = None,
    ) -> None:
        self.definition, self.settings = definition, settings
        self.framework, self.scale = framework, scale
        self.backend = load_backend(framework)
        self.model, self._store = _import_model(definition, framework), store
        self._loss = self.backend.losses.get(definition.loss) or getattr(
            self.model, definition.loss
        )
        expand = definition.dataset.expand
        self._expand = expand and self.backend.for_batches(
            functools.partial(expand, settings.model)
        )
        self._eval_rows = functools.cache(self._read_eval_rows)
        self._evaluate = definition.evaluator(self)

        self.metrics_logger = None
        self.precision = "float32"  # Or "bf16". Evaluation is always in float32.
        self.loss_type, self.target_metric_name = definition.loss_type, definition.metric
        self.validation_target_value = settings.target
        self.test_target_value = settings.test_target
        self.step_hint, self.eval_batch_size = settings.step_hint, settings.eval_batch_size
        # At mini scale a submission sees nominal seconds: the step hint takes the flavor's budget.
        self.seconds_per_step = (
            definition.budget(flavor).seconds / self.step_hint if scale == "mini" else None
        )
        self.max_allowed_runtime_sec = settings.budget * (self.seconds_per_step or 1)
        self.eval_period_time_sec = settings.eval_period * (self.seconds_per_step or 1)

        dataset = definition.dataset
        standard = dataset.official_examples if scale == "full" else dataset.generated_examples
        examples = store.examples if store else standard
        self.num_train_examples = examples["train"]
        self.num_eval_train_examples = definition.scale(scale).eval_train_examples
        self.num_validation_examples = examples["validation"]
        self.num_test_examples = examples["test"]

    @classmethod
    def named(cls, name: str, framework: str, scale: str, flavor: str) -> "Workload":
        if scale not in SCALES:
            raise unknown("scale", scale, SCALES)
        definition, rules = get_definition(name), get_flavor(flavor)
        return cls(definition, framework, scale, rules, resolve(definition, scale, rules))

    # The model

    def init_model_fn(self, rng: spec.RandomState) -> spec.ModelInitState:
        params, state = self.backend.init_model(self.model, self.settings.model, rng)
        exceptions = getattr(self.model, "TYPE_EXCEPTIONS", {})
        self.param_shapes, self.model_params_types = self.backend.describe_params(
            params, exceptions
        )
        return params, state

    @property
    def use_specaug(self) -> bool:
        """Only the speech workloads have it. Set it before the model is initialised."""
        return bool(self.settings.model.use_specaug)

    @use_specaug.setter
    def use_specaug(self, value: bool) -> None:
        model = dataclasses.replace(self.settings.model, use_specaug=value)
        self.settings = dataclasses.replace(self.settings, model=model)

    def model_fn(
        self,
        params: spec.ParameterContainer,
        augmented_and_preprocessed_input_batch: spec.Batch,
        model_state: spec.ModelAuxiliaryState,
        mode: spec.ForwardPassMode,
        rng: spec.RandomState,
        update_batch_norm: bool,
        dropout_rate: float | None = None,
        use_running_average_bn: bool | None = None,
    ) -> tuple[spec.Tensor, spec.ModelAuxiliaryState]:
        train = mode == spec.ForwardPassMode.TRAIN
        rate = self.definition.default_dropout if dropout_rate is None else dropout_rate
        return self.backend.forward(
            self.model,
            self.settings.model,
            params,
            model_state,
            augmented_and_preprocessed_input_batch,
            rng,
            train=train,
            update_batch_norm=update_batch_norm,
            use_running_average=use_running_average_bn,
            dropout_rate=rate if train else 0.0,
            bf16=train and self.precision == "bf16",
        )

    def loss_fn(
        self,
        label_batch: spec.Tensor,
        logits_batch: spec.Tensor,
        mask_batch: spec.Tensor | None = None,
        label_smoothing: float = 0.0,
    ) -> dict[str, spec.Tensor]:
        return self._loss(label_batch, logits_batch, mask_batch, label_smoothing)

    def compile(self, params: spec.ParameterContainer) -> None:
        self._loss = self.backend.compile(params, self._loss)

    def is_output_params(self, param_key: spec.ParameterKey) -> bool:
        return param_key in self.model.output_parameters(self.settings.model)

    def output_activation_fn(self, logits_batch: spec.Tensor, framework: str) -> spec.Tensor:
        activation = self.backend.activations.get(self.definition.output_type or self.loss_type)
        return activation(logits_batch) if activation else logits_batch

    def __getattr__(self, name: str) -> Any:
        """Constants that only some workloads have."""
        if "definition" in vars(self) and name in self.definition.constants:
            return self.definition.constants[name]
        if name in ("train_mean", "train_stddev"):
            raise NotImplementedError(f"{self.definition.name} has no {name}.")
        raise AttributeError(f"the workload has no {name!r}")

    # The data

    def _build_input_queue(
        self, rng: spec.RandomState, split: str, data_dir: DataDir, global_batch_size: int
    ) -> Stream:
        """Returns batches on the device without end. Evaluation splits start over at their end."""
        store, size = self._open(data_dir), global_batch_size
        if split == "train":
            seed = self.backend.seed_of(rng)
            rows = self.definition.dataset.train_rows(store, self.settings.model, seed, size)
            return self.batches(rows, size)
        examples = self._eval_rows(store, split)
        cycle = -(-len(examples) // size) * size
        return self.batches(examples, size, where=lambda position: position % cycle)

    def batches(
        self,
        rows: TrainRows | EvalRows,
        size: int,
        end: float = math.inf,
        where: Callable[[int], int] = int,
    ) -> Stream:
        """Returns global batches on the devices. `where` maps a position to its first row."""

        def place(position: int) -> spec.Batch:
            return self.backend.to_device(self._own_rows(rows, where(position), size))

        if len(self.backend.devices()) == 1:
            return Stream(lambda position: self._finish(place(position)), size, end)
        # Mixup passes rows between devices, and all must take such steps in the same order.
        return Stream(place, size, end, self._finish)

    def _own_rows(self, rows: TrainRows | EvalRows, start: int, size: int) -> spec.Batch:
        """Reads this rank's share of the global batch that begins at `start`."""
        ranks = team.current()
        count = size // ranks.size
        begin = start + ranks.rank * count
        if join := self.definition.dataset.join:
            share = size // len(self.backend.devices())
            shares = [rows.batch(first, share) for first in range(begin, begin + count, share)]
            return join(shares, ranks.rank * len(shares) if self.backend.has_global_arrays else 0)
        return rows.batch(begin, count)

    def to_device(self, batch: spec.Batch) -> spec.Batch:
        """Turns this rank's compact rows into the batch that submissions and models see."""
        return self._finish(self.backend.to_device(batch))

    def _finish(self, placed: spec.Batch) -> spec.Batch:
        return self._expand(placed) if self._expand else placed

    def _open(self, data_dir: DataDir) -> Store:
        if data_dir is None and self._store:
            return self._store
        path = None if data_dir is None else Path(data_dir).expanduser()
        standard_model = self.definition.scale(self.scale).model
        return find_store(self.definition.dataset, path, self.scale, standard_model)

    def _read_eval_rows(self, store: Store, split: str) -> EvalRows:
        if split not in EVAL_SPLITS.values():
            raise unknown("split", split, ["train", *EVAL_SPLITS.values()])
        limit = self.settings.eval_examples
        if split == "eval_train":
            split, limit = "train", min(filter(None, [limit, self.num_eval_train_examples]))
        return self.definition.dataset.eval_rows(store, self.settings.model, split, limit)

    # Evaluation

    def eval_model(
        self,
        global_batch_size: int,
        params: spec.ParameterContainer,
        model_state: spec.ModelAuxiliaryState,
        rng: spec.RandomState = None,
        data_dir: DataDir = None,
        imagenet_v2_data_dir: DataDir = None,
        global_step: int = 0,
    ) -> dict[str, float]:
        """Returns the metrics of all splits. Each example counts once, whatever the batch size."""
        store, metrics = self._open(data_dir), dict[str, float]()
        params = self.backend.agreed(params)
        for prefix, split in EVAL_SPLITS.items():
            rows = self._eval_rows(store, split)
            found = self.definition.test_placeholders
            if len(rows):
                found = self._evaluate(params, model_state, rows, global_batch_size)
            metrics |= {f"{prefix}/{name}": value for name, value in found.items()}
            if prefix != "train":
                metrics[f"{prefix}/num_examples"] = len(rows)
        return metrics

    def has_reached_validation_target(self, eval_result: Mapping[str, float]) -> bool:
        value = eval_result[f"validation/{self.target_metric_name}"]
        return self.definition.meets(value, self.validation_target_value)

    def has_reached_test_target(self, eval_result: Mapping[str, float]) -> bool:
        if self.definition.test_placeholders:
            return True
        value = eval_result.get(f"test/{self.target_metric_name}", math.nan)
        return self.definition.meets(value, self.test_target_value)
