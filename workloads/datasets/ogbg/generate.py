"""Generated molecules, with OGB's atom and bond codes.

A molecule is a random tree with a few rings closed. Each task's label depends on a few of its
traits (its size, rings, kinds of atom, and which atoms are one and two bonds apart) and on noise.
Positives are rare, most labels are missing, and the tasks overlap.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

VERSION = 1
EXAMPLES = {"train": 8192, "validation": 1024, "test": 256}
TASKS, TRAITS_PER_TASK, NOISE = 128, 3, 0.4
# Carbon, nitrogen, oxygen, fluorine, sulphur and chlorine, as OGB numbers them.
ELEMENTS, ELEMENT_SHARES = np.array([5, 6, 7, 8, 15, 16]), [0.56, 0.17, 0.15, 0.05, 0.04, 0.03]
CARBON, NITROGEN, OXYGEN = 5, 6, 7
NEUTRAL_CHARGE = 5


def _molecule(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, list[float]]:
    count = int(np.clip(rng.lognormal(3.15, 0.25), 8, 60))
    children = np.arange(1, count)
    parents = np.maximum(children - rng.geometric(0.65, count - 1), 0)
    closers = rng.choice(np.arange(6, count), min(rng.poisson(2.5), count - 6), replace=False)
    closers = closers[parents[closers - 1] != closers - 5]  # Not where there is a bond already.
    ends = np.stack([[*parents, *(closers - 5)], [*children, *closers]], 1).astype(int)
    orders = (rng.random(len(ends)) < 0.2).astype(int)
    elements, degrees = rng.choice(ELEMENTS, count, p=ELEMENT_SHARES), np.bincount(ends.ravel())
    in_ring = np.isin(np.arange(count), closers[:, None] - np.arange(6))

    atoms, bonds = np.zeros((count, 9), int), np.zeros((len(ends), 5), int)
    atoms[:, 0], atoms[:, 2], atoms[:, 3], atoms[:, 8] = elements, degrees, NEUTRAL_CHARGE, in_ring
    atoms[:, 4], atoms[:, 6] = np.maximum(4 - degrees, 0), 2
    atoms[ends[orders == 1].ravel(), 6] = 1
    bonds[:, :2], bonds[:, 2], bonds[:, 4] = ends, orders, in_ring[ends].all(1)

    adjacent = np.zeros((count, count))
    adjacent[ends[:, 0], ends[:, 1]] = adjacent[ends[:, 1], ends[:, 0]] = 1
    kinds = np.stack(
        [elements == CARBON, elements == NITROGEN, elements == OXYGEN, elements > 7], 1
    )
    near = kinds.T @ adjacent @ kinds
    further = kinds.T @ (adjacent @ adjacent - np.diag(degrees)) @ kinds
    pairs = itertools.combinations_with_replacement(range(1, 4), 2)
    traits = [count, len(closers), orders.sum(), (degrees > 2).sum(), *(in_ring @ (1 * kinds))]
    traits += [each[pair] for pair in pairs for each in (near, further)]
    return atoms, bonds, [*traits, *kinds[ends[orders == 1].ravel()].sum(0), *kinds.sum(0)]


def _labels(rng: np.random.Generator, traits: np.ndarray) -> np.ndarray:
    traits = np.log1p(traits)
    traits = (traits - traits.mean(0)) / traits.std(0)
    chosen = np.stack([rng.permutation(traits.shape[1])[:TRAITS_PER_TASK] for _ in range(TASKS)])
    terms = traits[:, chosen] * rng.choice([-1, 1], chosen.shape)
    scores = terms.sum(2) + terms[..., :2].min(2)
    scores = scores / scores.std(0) + rng.normal(0, NOISE, scores.shape)
    is_positive = scores.argsort(0).argsort(0) > len(scores) * (1 - np.geomspace(0.03, 0.2, TASKS))
    is_missing = rng.random(scores.shape) < rng.uniform(0.3, 0.8, TASKS)
    return np.where(is_missing, np.nan, is_positive)


def generate(folder: Path, scale: str) -> None:
    import pyarrow as pa
    from pyarrow import csv

    rng, total = np.random.default_rng(0), sum(EXAMPLES.values())
    atoms, bonds, traits = zip(*(_molecule(rng) for _ in range(total)), strict=True)
    train, valid, test = np.split(np.arange(total), np.cumsum([*EXAMPLES.values()])[:-1])
    files: dict[str, Any] = {
        "raw/num-node-list": [*map(len, atoms)],
        "raw/num-edge-list": [*map(len, bonds)],
        "raw/node-feat": np.concatenate(atoms),
        "raw/edge": np.concatenate(bonds)[:, :2],
        "raw/edge-feat": np.concatenate(bonds)[:, 2:],
        "raw/graph-label": _labels(rng, np.array(traits)),
        "split/scaffold/train": train,
        "split/scaffold/valid": valid,
        "split/scaffold/test": test,
    }
    for name, rows in files.items():
        columns = np.reshape(rows, (len(rows), -1)).T
        table = pa.table({str(i): pa.array(x, from_pandas=True) for i, x in enumerate(columns)})
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        csv.write_csv(table, folder / f"{name}.csv", csv.WriteOptions(include_header=False))
