"""Synthesised speech in an invented language.

Each letter is two formants that glide into the next letter's. Speakers differ in pitch, pace and
loudness, and those of the held-out splits are new. Words are Zipfian, some letters sound so alike
that only the word tells them apart, and there is noise.
"""

import itertools
from pathlib import Path

import numpy as np

from workloads.speech.features import SAMPLE_RATE

VERSION = 1
EXAMPLES = {"train": 2048, "validation": 224, "test": 32}
SUBSETS = {"train": "train", "validation": "dev", "test": "test"}
UTTERANCES_PER_SPEAKER, WORDS, MOST_LETTERS = 8, 120, 15
VOWELS, CONSONANTS = "AEIOU", "BDGKLMNPRST"
CONTROL_STEP = 80  # Samples between the points that a voice's controls are set at.


def _lexicon(rng: np.random.Generator) -> list[str]:
    words: dict[str, None] = {}
    while len(words) < WORDS:
        kinds = itertools.cycle(rng.permutation([VOWELS, CONSONANTS]))
        length = 2 + (len(words) > 8) + (len(words) > 50 and rng.random() < 0.6)
        words["".join(rng.choice([*next(kinds)]) for _ in range(length))] = None
    return list(words)


def _formants(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each letter's two frequencies. Neighbours on this grid are as close as speakers' shifts."""
    grid = itertools.product(np.geomspace(380, 950, 4), np.geomspace(1500, 3900, 4))
    return dict(zip(VOWELS + CONSONANTS, rng.permutation([*grid]), strict=True))


def _sentence(rng: np.random.Generator, lexicon: list[str]) -> str:
    text = ""
    while len(longer := f"{text} {lexicon[int((WORDS + 1) ** rng.random()) - 1]}") <= MOST_LETTERS:
        text = longer
    return text.strip()


def _speak(
    rng: np.random.Generator, text: str, formants: dict[str, np.ndarray], voice: np.ndarray
) -> np.ndarray:
    pitch, pace, loudness = voice
    letters = f" {text}"
    steps = np.rint(16 * pace * rng.uniform(0.8, 1.2, len(letters))).astype(int)
    targets = [formants.get(letter, formants[text[0]]) for letter in letters]
    hertz = np.repeat(targets * np.exp(rng.normal(0, 0.05, (len(letters), 2))), steps, 0) * pitch
    gain = np.repeat([(letter != " ") * rng.uniform(0.5, 1) for letter in letters], steps)
    glide = np.hanning(7) / np.hanning(7).sum()
    first, second, gain = (
        np.repeat(np.convolve(x, glide, "same"), CONTROL_STEP) for x in (*hertz.T, gain)
    )
    tones = sum(np.sin(np.float32(2 * np.pi * np.cumsum(f) / SAMPLE_RATE)) for f in (first, second))
    noise = rng.standard_normal(len(gain), np.float32) * rng.uniform(0.1, 0.6)
    return (1500 * loudness * (gain * tones + noise)).astype(np.int16)


def generate(folder: Path, scale: str) -> None:
    import soundfile

    rng, said, speakers = np.random.default_rng(0), set[str](), itertools.count(1)
    lexicon, formants = _lexicon(rng), _formants(rng)
    for split, count in EXAMPLES.items():
        for speaker in itertools.islice(speakers, count // UTTERANCES_PER_SPEAKER):
            chapter = folder / "LibriSpeech" / SUBSETS[split] / str(speaker) / "1"
            chapter.mkdir(parents=True)
            voice, lines = np.exp(rng.uniform(-1, 1, 3) * [0.12, 0.12, 0.7]), list[str]()
            while len(lines) < UTTERANCES_PER_SPEAKER:
                if (text := _sentence(rng, lexicon)) not in said:
                    name, audio = f"{speaker}-1-{len(lines):04}", _speak(rng, text, formants, voice)
                    soundfile.write(chapter / f"{name}.flac", audio, SAMPLE_RATE)
                    said.add(text)
                    lines.append(f"{name} {text}\n")
            (chapter / f"{speaker}-1.trans.txt").write_text("".join(lines))
