"""Beam search, written once: the choices are made in NumPy and a `Decoder` runs the model.

It gives the official algorithm's output with much less work:

- The source's keys and values are projected once per sentence and shared by its beams.
- Beams share one cache. Each step appends a slot per beam, and a mask says which slots are a
  beam's ancestors. Only when the cache is full is it rearranged, to free those of dead beams.
- A sentence retires once no live hypothesis can beat its best finished one.
"""

from typing import Protocol

import numpy as np

from workloads.datasets.tokenizer import EOS

BEAMS = 4
CANDIDATES = 2 * BEAMS  # So that enough stay live even if every beam ends.
IMPOSSIBLE = -1e7


class Decoder(Protocol):
    """The model's state for a batch of source sentences."""

    slots: int  # The cache's length.

    # Retired rows are dropped once that makes the batch this many times smaller.
    @property
    def shrink_factor(self) -> float: ...

    def step(
        self, tokens: np.ndarray, position: int, visible: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Feeds [rows, BEAMS] tokens, each of which sees the cache slots that `visible` marks.

        The last `BEAMS` slots of `visible` are where these tokens go.
        Returns the log-probabilities and ids of each beam's best `CANDIDATES` next tokens.
        """

    def keep(self, rows: np.ndarray) -> None:
        """Goes on with these rows only."""

    def rearrange(self, slots: np.ndarray) -> None:
        """Makes each row's cache out of these [rows, new length] slots of the old one."""


def first_cache_length(source_length: int) -> int:
    """Most translations are as long as their source, and a row's beams share most of theirs."""
    return 2 * max(source_length, BEAMS)


def length_penalty(length: int) -> float:
    return float(((5 + length) / 6) ** 0.6)


def beam_search(decoder: Decoder, is_real: np.ndarray, max_length: int) -> list[list[int]]:
    """Returns each row's translation. It ends in EOS unless no hypothesis did in time."""
    count = len(is_real)
    outputs: list[list[int]] = [[] for _ in range(count)]
    best_finished = np.where(is_real, -np.inf, np.inf)  # Filler rows are retired from the start.
    sentence = np.arange(count)  # Which sentence each of the decoder's rows holds.
    tokens = np.zeros((count, BEAMS, 1), np.int32)
    visible = np.zeros((count, BEAMS, 0), bool)
    log_probs = np.tile(np.array([0] + [IMPOSSIBLE] * (BEAMS - 1), np.float32), (count, 1))

    for position in range(max_length - 1):
        is_open = best_finished[sentence] <= log_probs[:, 0] / length_penalty(max_length)
        if not is_open.any():
            break
        if (rows := _rows_to_keep(is_open, decoder.shrink_factor)) is not None:
            decoder.keep(rows)
            sentence, tokens, visible, log_probs = (
                array[rows] for array in (sentence, tokens, visible, log_probs)
            )
        if visible.shape[2] + BEAMS > decoder.slots:
            visible = _make_room(decoder, visible)
        itself = np.broadcast_to(np.eye(BEAMS, dtype=bool), (len(sentence), BEAMS, BEAMS))
        visible = np.concatenate([visible, itself], axis=2)
        step = decoder.step(np.ascontiguousarray(tokens[:, :, -1]), position, visible)
        scores, parents, next_tokens = _best_candidates(log_probs, *step)

        finished = np.where(next_tokens == EOS, scores / length_penalty(position + 1), -np.inf)
        for row in np.flatnonzero(finished.max(axis=1) > best_finished[sentence]):
            winner = finished[row].argmax()
            best_finished[sentence[row]] = finished[row, winner]
            outputs[sentence[row]] = [*tokens[row, parents[row, winner], 1:].tolist(), EOS]

        each_row = np.arange(len(sentence))[:, None]
        live = each_row, np.argsort(next_tokens == EOS, axis=1, kind="stable")[:, :BEAMS]
        log_probs, visible = scores[live], visible[each_row, parents[live]]
        tokens = np.dstack([tokens[each_row, parents[live]], next_tokens[live]])

    for row in np.flatnonzero(best_finished[sentence] == -np.inf):
        outputs[sentence[row]] = tokens[row, 0, 1:].tolist()
    return outputs


def _best_candidates(
    log_probs: np.ndarray, next_log_probs: np.ndarray, next_tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the scores, parent beams and tokens of each row's best extensions, best first."""
    rows = len(log_probs)
    scores = (log_probs[:, :, None] + next_log_probs.reshape(rows, BEAMS, -1)).reshape(rows, -1)
    best = np.argsort(-scores, axis=1, kind="stable")[:, :CANDIDATES]
    tokens = np.take_along_axis(next_tokens.reshape(rows, -1), best, axis=1).astype(np.int32)
    return np.take_along_axis(scores, best, axis=1), best // CANDIDATES, tokens


def _rows_to_keep(is_open: np.ndarray, shrink_factor: float) -> np.ndarray | None:
    """Returns the open rows, filled up with retired ones, or None if it is too early to shrink."""
    size = len(is_open)
    while int(size / shrink_factor) >= is_open.sum():
        size = int(size / shrink_factor)
    return np.argsort(~is_open, kind="stable")[:size] if size < len(is_open) else None


def _make_room(decoder: Decoder, visible: np.ndarray) -> np.ndarray:
    """Moves the slots that live beams see to the front, and doubles a cache that stays crowded."""
    is_used = visible.any(axis=1)
    used = np.argsort(~is_used, axis=1, kind="stable")[:, : is_used.sum(axis=1).max()]
    is_crowded = used.shape[1] + BEAMS > decoder.slots * 7 / 8
    spare = decoder.slots * (2 if is_crowded else 1) - used.shape[1]
    decoder.rearrange(np.pad(used, ((0, 0), (0, spare))))
    return np.take_along_axis(visible, used[:, None], axis=2)
