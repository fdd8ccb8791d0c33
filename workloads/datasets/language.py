"""A generated pair of languages, with the things that make German to English hard.

Words are invented and Zipf-distributed. The source marks gender, case and number on articles and
adjectives, may put the object first, and sends verbs to the end of the clause. The target has a
fixed word order, and its verb agrees with the subject. Some words have two translations that only
chance decides between, which puts a floor under the loss and a ceiling on BLEU.
"""

import itertools
import random
from typing import NamedTuple

WORDS = {"noun": 160, "verb": 60, "adjective": 40, "adverb": 16}
SHARE_WITH_SYNONYM, SYNONYM_RATE = 0.25, 0.3

SUBJECT, OBJECT, DATIVE = range(3)
# By case, then masculine, feminine, neuter and plural.
DEFINITE = [
    ["der", "die", "das", "die"],
    ["den", "die", "das", "die"],
    ["dem", "der", "dem", "den"],
]
INDEFINITE = [
    ["ein", "eine", "ein", ""],
    ["einen", "eine", "ein", ""],
    ["einem", "einer", "einem", ""],
]
PREPOSITIONS = [("mit", "with"), ("bei", "near"), ("von", "from"), ("nach", "after")]
CONJUNCTIONS = [("weil", "because"), ("wenn", "if"), ("obwohl", "although")]


class Word(NamedTuple):
    source: str
    target: str
    synonym: str
    gender: int


class Phrase(NamedTuple):
    source: list[str]
    target: list[str]
    is_plural: bool = False


NOTHING = Phrase([], [])


class Language:
    """Draws only through `random()`, the one method whose sequence Python keeps stable."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed).random
        self._invented: set[str] = set()
        self.lexicon = {kind: [self._entry() for _ in range(n)] for kind, n in WORDS.items()}

    def chance(self, probability: float) -> bool:
        return self._random() < probability

    def below(self, count: int) -> int:
        return int(self._random() * count)

    def zipf(self, count: int) -> int:
        """Rank r has odds of about 1 / r."""
        return int((count + 1) ** self._random()) - 1

    def _invent(self, *parts: str) -> str:
        choices = [part.split() for part in parts]
        while True:
            word = "".join(each[self.below(len(each))] for each in choices)
            if word not in self._invented:
                self._invented.add(word)
                return word

    def _entry(self) -> Word:
        source = self._invent("b g k schl w z pf kr", "a ü ei o au ö", "l r m", "b k z f ch")
        target, other = (
            self._invent("c fl j sp th tr v y", "a ee i oo u oi", "l r n s", "p d m k t")
            for _ in range(2)
        )
        has_synonym = self.chance(SHARE_WITH_SYNONYM)
        return Word(source, target, other if has_synonym else target, gender=self.below(3))

    def word(self, kind: str) -> Word:
        words = self.lexicon[kind]
        word = words[self.zipf(len(words))]
        return word._replace(target=word.synonym) if self.chance(SYNONYM_RATE) else word

    def _noun_phrase(self, case: int) -> Phrase:
        noun, is_plural, is_definite = self.word("noun"), self.chance(0.25), self.chance(0.6)
        form = 3 if is_plural else noun.gender
        source = [(DEFINITE if is_definite else INDEFINITE)[case][form]]
        target = ["the" if is_definite else "some" if is_plural else "a"]
        if self.chance(0.35):
            adjective = self.word("adjective")
            source.append(adjective.source + ("en" if is_plural or case == DATIVE else "e"))
            target.append(adjective.target)
        source.append(noun.source.capitalize() + ("er" if is_plural else ""))
        target.append(noun.target + ("s" if is_plural else ""))
        return Phrase(source, target, is_plural)

    def _adverbial(self) -> Phrase:
        if self.chance(0.5):
            adverb = self.word("adverb")
            return Phrase([adverb.source + "lich"], [adverb.target + "ly"])
        (source, target), noun = PREPOSITIONS[self.below(4)], self._noun_phrase(DATIVE)
        return Phrase([source, *noun.source], [target, *noun.target])

    def _verb(self, is_plural: bool) -> tuple[Phrase, list[str]]:
        """Returns the finite verb, and what goes to the end of the source's clause."""
        verb, is_negated = self.word("verb"), self.chance(0.15)
        negation = ["nicht"] if is_negated else []
        if self.chance(0.35):
            target = ["did", "not", verb.target] if is_negated else [verb.target + "ed"]
            return Phrase(["haben" if is_plural else "hat"], target), [
                *negation,
                f"ge{verb.source}t",
            ]
        if is_negated:
            target = ["do" if is_plural else "does", "not", verb.target]
        else:
            target = [verb.target + ("" if is_plural else "s")]
        return Phrase([verb.source + ("en" if is_plural else "t")], target), negation

    def _clause(self, is_subordinate: bool) -> Phrase:
        subject = self._noun_phrase(SUBJECT)
        verb, tail = self._verb(subject.is_plural)
        thing = (
            self._noun_phrase(OBJECT) if self.chance(0.4 if is_subordinate else 0.8) else NOTHING
        )
        adverbial = self._adverbial() if not is_subordinate and self.chance(0.5) else NOTHING
        parts = [part.source for part in (subject, adverbial, thing) if part.source]
        if is_subordinate:
            parts += [tail, verb.source]
        else:
            first = parts.pop(self.below(len(parts)) if self.chance(0.4) else 0)
            parts = [first, verb.source, *parts, tail]
        target = subject.target + verb.target + thing.target + adverbial.target
        return Phrase(list(itertools.chain(*parts)), target)

    def _sentence(self) -> Phrase:
        source, target, _ = self._clause(is_subordinate=False)
        if self.chance(0.25):
            conjunction, clause = CONJUNCTIONS[self.below(3)], self._clause(is_subordinate=True)
            source = [*source, conjunction[0], *clause.source]
            target = [*target, conjunction[1], *clause.target]
        return Phrase(source, target)

    def pair(self, most_joined: int) -> tuple[str, str]:
        sentences = [self._sentence() for _ in range(1 + self.below(most_joined))]
        source = " ".join(" ".join(filter(None, each.source)) + "." for each in sentences)
        return source, " ".join(" ".join(each.target) + "." for each in sentences)
