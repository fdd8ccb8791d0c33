"""The official packing rule. Tighter packing would change the number of tokens in a step.

Pairs are taken in groups of 256. Within a group a pair joins the open row if both of its sides
still fit, and otherwise opens the next row. No row spans two groups.
"""

from typing import NamedTuple

import numpy as np

GROUP = 256


class Packing(NamedTuple):
    """Where each pair goes. The rows ascend."""

    row: np.ndarray
    segment: np.ndarray  # Counts from 1 within a row.
    column: np.ndarray  # [pairs, 2]: where the source and the target begin.


def pack(lengths: np.ndarray, width: int) -> Packing:
    """Takes [pairs, 2] lengths of whole groups, and packs all groups side by side."""
    by_place = np.ascontiguousarray(lengths.reshape(-1, GROUP, 2).transpose(1, 2, 0))
    column, segment = np.zeros_like(by_place), np.ones_like(by_place[:, 0])
    for place in range(1, GROUP):
        used = column[place - 1] + by_place[place - 1]
        fits = (used + by_place[place] <= width).all(axis=0)
        column[place] = used * fits
        segment[place] += segment[place - 1] * fits
    segment = segment.T.ravel()
    return Packing(np.cumsum(segment == 1) - 1, segment, column.transpose(2, 0, 1).reshape(-1, 2))
