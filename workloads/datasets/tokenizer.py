"""A SentencePiece model. Id 0 is the unknown piece, and also padding and the CTC blank."""

import io
from collections.abc import Sequence
from pathlib import Path

import sentencepiece

from algoperf.data.threads import WORKERS
from algoperf.errors import InputError

EOS = 2
FILE_NAME = "sentencepiece.model"
SAMPLE_BYTES = 10**7  # The most text to learn from.


class Tokenizer:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size: int = self._processor.get_piece_size()
        if self._processor.eos_id() != EOS or self._processor.unk_id() != 0:
            raise RuntimeError(f"it must give the ids 0 to unknown pieces and {EOS} to EOS")

    @classmethod
    def load(cls, path: Path) -> "Tokenizer":
        try:
            return cls(path.read_bytes())
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot load the tokenizer {path}: {error}") from error

    @classmethod
    def train(cls, lines: Sequence[str], vocab_size: int, coverage: float = 1.0) -> "Tokenizer":
        """Learns at most `vocab_size` pieces: a small corpus may not have so many."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_writer=model,
                vocab_size=vocab_size,
                hard_vocab_limit=False,
                character_coverage=coverage,
                minloglevel=2,
            )
        except RuntimeError as error:
            raise InputError(
                f"cannot learn {vocab_size} pieces from the training text. If it has more "
                f"different characters than that, raise --config.model.vocab_size. ({error})"
            ) from error
        return cls(model.getvalue())

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        ids: list[list[int]] = self._processor.encode(
            list(lines), add_eos=True, num_threads=min(len(lines), WORKERS) or 1
        )
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        # A model's vocabulary may be larger than the tokenizer's.
        return str(self._processor.decode([i if i < self.size else 0 for i in ids]))
