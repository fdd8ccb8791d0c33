"""Generated documents in the inflected one of the invented languages.

Articles, adjectives and verbs agree with nouns, and word order varies. A document has a topic,
which decides the words that are common in it, and it keeps coming back to words that it has used.
"""

from pathlib import Path

import numpy as np

from workloads.datasets.language import Language, Word
from workloads.finewebedu_lm.config import GPT2_TOKENS

VERSION = 1
EXAMPLES = {"train": 7863, "validation": 878, "test": 0}  # Windows, at mini scale.
DOCUMENTS, SENTENCES, TOPICS = 3600, (8, 24), 6
REPEAT_RATE, REMEMBERED = 0.5, 3


class Author(Language):
    def document(self) -> str:
        self._topic, self._used = self.below(TOPICS), {kind: list[Word]() for kind in self.lexicon}
        count = SENTENCES[0] + self.below(SENTENCES[1] - SENTENCES[0])
        return " ".join(self.pair(most_joined=1)[0] for _ in range(count))

    def word(self, kind: str) -> Word:
        words, used = self.lexicon[kind], self._used[kind]
        if used and self.chance(REPEAT_RATE):
            return used[-1 - self.below(min(len(used), REMEMBERED))]
        used.append(
            words[(self.zipf(len(words)) + self._topic * len(words) // TOPICS) % len(words)]
        )
        return used[-1]


def generate(folder: Path, scale: str) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    if scale == "mini":
        author = Author(seed=0)
        documents = [author.document() for _ in range(DOCUMENTS)]
        return pq.write_table(pa.table({"text": documents}), folder / "000_00000.parquet")
    # Text would need GPT-2's tokenizer, so these are Zipfian ids, as the official setup saves them.
    rng = np.random.default_rng(0)
    for name, count in {"train": 1024, "val": 16}.items():
        ids = (GPT2_TOKENS ** rng.random((count, 1025))).astype(np.int32)
        table = pa.table({"input_ids": list(ids)})
        (folder / name).mkdir()
        with pa.ipc.new_stream(folder / name / "data.arrow", table.schema) as stream:
            stream.write_table(table)
