"""A generated click log.

Ids are Zipfian, so most are rare, and like the counts they depend on a hidden kind of user. A
click's odds have a term for each id, products of pairs of ids, and a bent function of the counts.
The click is then drawn, which puts a floor under the loss.
"""

from pathlib import Path

import numpy as np

from workloads.criteo1tb.config import COUNTS, TOKENS
from workloads.datasets.criteo.hashing import BUCKETS

VERSION = 1
EXAMPLES = {"train": 260_000, "validation": 14_014, "test": 15_986}
TRAIN_DAYS, USER_KINDS, MOST_IDS, TASTES = 2, 12, 600, 2
MEAN_LOG_ODDS = -3.0
PAIRS = [(0, 5), (8, 12), (9, 16), (18, 25), (15, 24)]


def _ids(rng: np.random.Generator, kinds: np.ndarray, count: int) -> np.ndarray:
    ranks = ((count + 1) ** rng.random(len(kinds))).astype(int) - 1  # Odds of about 1 / rank.
    is_typical = rng.random(len(kinds)) < 0.3
    return (ranks + is_typical * rng.integers(count, size=USER_KINDS)[kinds]) % count


def generate(folder: Path, scale: str) -> None:
    import pyarrow as pa
    from pyarrow import csv

    rng, rows = np.random.default_rng(0), sum(EXAMPLES.values())
    kinds = rng.integers(USER_KINDS, size=rows)
    factors = rng.normal(size=(USER_KINDS, 4))[kinds] + rng.normal(size=(rows, 4))
    levels = factors @ rng.normal(0, 0.4, (4, COUNTS)) + rng.normal(0, 0.5, (rows, COUNTS))
    counts = np.exp(levels + rng.uniform(0.5, 4, COUNTS)).astype(int) - 2
    columns = [pa.array(each, mask=rng.random(rows) < rng.uniform(0, 0.3)) for each in counts.T]
    odds = np.tanh(factors[:, 0] * factors[:, 1]) * 0.7 + np.abs(factors[:, 2]) * 0.3

    tastes = []
    for column in range(TOKENS):
        count = min(BUCKETS[column], MOST_IDS)
        ids, is_missing = _ids(rng, kinds, count), rng.random(rows) < (column % 4 == 3) * 0.2
        odds += rng.normal(0, rng.uniform(0.1, 0.7), count)[ids] * ~is_missing
        tastes.append(rng.normal(size=(count, TASTES))[ids] * ~is_missing[:, None])
        tokens = pa.array([f"{token:08x}" for token in rng.integers(2**32, size=count)])
        columns.append(tokens.take(pa.array(ids, mask=is_missing)))
    for first, second in PAIRS:
        odds += 0.6 * (tastes[first] * tastes[second]).sum(1)

    clicks = pa.array((rng.logistic(size=rows) < odds - odds.mean() + MEAN_LOG_ODDS).astype(int))
    table = pa.table([clicks, *columns], names=[*map(str, range(1 + COUNTS + TOKENS))])
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    day_rows = EXAMPLES["train"] // TRAIN_DAYS
    for day in range(TRAIN_DAYS + 1):
        csv.write_csv(table.slice(day * day_rows, day_rows), folder / f"day_{day}", options)
