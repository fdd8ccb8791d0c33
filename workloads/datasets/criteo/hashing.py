"""Turns categorical tokens into buckets, as the official pipeline does."""

import numpy as np

BUCKETS = (
    39884406, 39043, 17289, 7420, 20263, 3, 7120, 1543, 63, 38532951, 2953546, 403346, 10,
    2208, 11938, 155, 4, 976, 14, 39979771, 25641295, 39664984, 585935, 12972, 108, 36,
)  # fmt: skip
TOKEN_BYTES, MISSING_TOKEN = 8, b"00000000"
FARMHASH_K2 = 0x9AE16A3B2F90404F


def _rotate(x: np.ndarray, bits: int) -> np.ndarray:
    return (x >> bits) | (x << (64 - bits))


def fingerprints(tokens: np.ndarray, column: int) -> np.ndarray:
    """FarmHash's Fingerprint64 of each token followed by the column's number in decimal.

    A token is its 8 bytes as a little-endian uint64.
    """
    suffix = str(column).encode()
    shift, m = 8 * len(suffix), FARMHASH_K2 + 2 * (TOKEN_BYTES + len(suffix))
    last = (tokens >> shift) | (int.from_bytes(suffix, "little") << (64 - shift))
    a = tokens + FARMHASH_K2
    u, v = _rotate(last, 37) * m + a, (_rotate(a, 25) + last) * m
    p = (u ^ v) * m
    q = (v ^ p ^ (p >> 47)) * m
    return (q ^ (q >> 47)) * m


def buckets(tokens: np.ndarray, column: int) -> np.ndarray:
    """The rounding to float32 changes the largest buckets, and is part of the workload."""
    hashes, count = fingerprints(tokens, column), BUCKETS[column]
    # NumPy divides by a constant with SIMD, but takes remainders one at a time.
    return (hashes - hashes // count * count).astype(np.int32).astype(np.float32)
