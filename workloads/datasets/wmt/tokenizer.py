"""One SentencePiece model for both languages. Id 0 is both the unknown piece and padding."""

import io
import os
from collections.abc import Sequence

import sentencepiece

from algoperf.errors import InputError

EOS = 2
FILE_NAME = "sentencepiece.model"


class Tokenizer:
    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)
        self.size: int = self._processor.get_piece_size()
        if self._processor.eos_id() != EOS or self._processor.unk_id() != 0:
            raise RuntimeError(f"it must give the ids 0 to unknown pieces and {EOS} to EOS")

    @classmethod
    def train(cls, lines: Sequence[str], vocab_size: int) -> "Tokenizer":
        """Learns at most `vocab_size` pieces: a small corpus may not have so many."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(lines),
                model_writer=model,
                vocab_size=vocab_size,
                hard_vocab_limit=False,
                character_coverage=1.0,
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
            list(lines), add_eos=True, num_threads=os.cpu_count()
        )
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        # A model's vocabulary may be larger than the tokenizer's.
        return str(self._processor.decode([i if i < self.size else 0 for i in ids]))
