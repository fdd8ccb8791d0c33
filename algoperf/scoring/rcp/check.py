"""The statistics of a convergence check. They take plain numbers, in any unit."""

import dataclasses
import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from scipy.special import stdtrit

from algoperf.errors import InputError

CONFIDENCE = 0.95  # Of each one-sided test.
Verdict = Literal["consistent", "too fast", "too slow", "not converged", "no reference point"]


class Protocol(NamedTuple):
    runs: int | None = None  # How many a submission has. None: as many as are checked.
    trimmed: int = 1  # At each end, for the olympic mean.
    allowance: float = 0  # Lowers the least acceptable mean.


def _protocols(runs: int, names: str) -> dict[str, Protocol]:
    return dict.fromkeys(names.split(), Protocol(runs))


MLPERF_PROTOCOLS = {
    **_protocols(3, "deepseekv3_671b gpt3 qwen35_397b_grpo"),
    **_protocols(5, "deepcam maskrcnn oc20 resnet retinanet ssd"),
    **_protocols(10, "bert cosmoflow dlrm dlrm_dcnv2 dlrmv4 flux1 gnn gpt_oss_20b llama2_70b_lora"),
    **_protocols(10, "llama31_8b openfold rgat rnnt sd stable_diffusion"),
    "llama31_405b": Protocol(3, allowance=46_080),
    "unet3d": Protocol(40, trimmed=4),
}


class Point(NamedTuple):
    batch_size: int
    mean: float  # Olympic.
    deviation: float  # Of the whole population, untrimmed.
    runs: int  # As many as the t-test credits it with.

    @classmethod
    def of(cls, batch_size: int, values: Sequence[float], trimmed: int = 1) -> "Point":
        mean = olympic_mean(values, trimmed)
        return cls(batch_size, mean, statistics.pstdev(values), len(values) - 2 * trimmed)

    def margin(self, runs: int) -> float:
        """How far the olympic mean of so many runs may lie from this one, by a pooled t-test."""
        a, b = self.runs, runs - 2
        t = float(stdtrit(a + b - 2, CONFIDENCE))
        return t * self.deviation * math.sqrt(1 / a + 1 / b)


@dataclasses.dataclass(frozen=True)
class Check:
    verdict: Verdict
    mean: float  # The runs' olympic mean.
    reference: Point | None = None
    least: float = math.nan  # The least acceptable mean.
    most: float = math.nan

    @property
    def passes(self) -> bool:
        """By MLPerf's rules, which do not mind slow runs."""
        return self.verdict in ("consistent", "too slow")

    @property
    def scaling_factor(self) -> float:
        """What MLPerf multiplies the time of runs by that were lucky, but within bounds."""
        return max(1, self.reference.mean / self.mean) if self.reference and self.passes else 1


def olympic_mean(values: Sequence[float], trimmed: int = 1) -> float:
    if len(values) <= 2 * trimmed:
        raise InputError(
            f"an olympic mean needs {2 * trimmed + 1} runs or more, and there are {len(values)}."
        )
    return statistics.fmean(sorted(values)[trimmed:-trimmed])


def prune(points: Sequence[Point]) -> list[Point]:
    """Drops points that a better tuned reference would beat. One sweep, as in MLPerf's checker."""
    fastest = min(points, key=lambda point: (point.mean, point.batch_size))
    first, *rest = sorted(point for point in points if point.batch_size >= fastest.batch_size)
    kept = [first]
    for point, following in itertools.pairwise(rest):
        if point.mean <= _between(kept[-1], following, point.batch_size, 0).mean:
            kept.append(point)
    return kept + rest[-1:]


def _between(low: Point, high: Point, batch_size: int, runs: int) -> Point:
    def line(start: float, end: float) -> float:
        slope = (end - start) / (high.batch_size - low.batch_size)
        return start + slope * (batch_size - low.batch_size)

    return Point(batch_size, line(low.mean, high.mean), line(low.deviation, high.deviation), runs)


def _point_for(
    points: Sequence[Point], batch_size: int, protocol: Protocol, runs: int
) -> Point | None:
    """Below all points, the smallest stands in. Above them, none does."""
    high = min((point for point in points if point.batch_size >= batch_size), default=None)
    low = max((point for point in points if point.batch_size < batch_size), default=None)
    if high is None or low is None or high.batch_size == batch_size:
        return high
    # MLPerf's references have twice a submission's runs. Others must not be credited with more.
    recorded = min(low.runs, high.runs) + 2 * protocol.trimmed
    return _between(low, high, batch_size, 2 * runs if protocol.runs else min(2 * runs, recorded))


def check(
    references: Mapping[int, Sequence[float]],
    batch_size: int,
    values: Sequence[float],
    benchmark: str = "",
    pruning: bool = True,
) -> Check:
    """Tests what runs needed (infinity for a miss) against a reference's, by batch size."""
    protocol = MLPERF_PROTOCOLS.get(benchmark, Protocol())
    mean, runs = olympic_mean(values, protocol.trimmed), protocol.runs or len(values)
    if math.isinf(mean):
        return Check("not converged", mean)
    points = [Point.of(size, each, protocol.trimmed) for size, each in references.items()]
    reference = _point_for(prune(points) if pruning else points, batch_size, protocol, runs)
    if reference is None:
        return Check("no reference point", mean)
    least = max(0, reference.mean - reference.margin(runs) - protocol.allowance)

    # A pruned point is slower than the line that replaces it, yet the reference did need that long.
    measured = _point_for(points, batch_size, protocol, runs)
    most = math.inf
    if measured and measured.batch_size == batch_size:
        most = max(measured.mean, reference.mean) + measured.margin(runs)

    verdict: Verdict = "too slow" if mean > most else "consistent"
    if mean < least:
        verdict = "too fast" if reference.batch_size == batch_size else "no reference point"
    return Check(verdict, mean, reference, least, most)
