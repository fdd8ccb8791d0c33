"""Finds trials in `<submission>/<study>/<workload>_<framework>/trial_<n>`, or in any part of it."""

import collections
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from algoperf.errors import InputError, unknown

LAYOUT = "<submission>/<study>/<workload>_<framework>/trial_<n>"
TRIAL = re.compile(r"trial_[0-9]+")
WORKLOAD = re.compile(r"(.+)_(jax|pytorch)")
STUDY = re.compile(r"study_[0-9]+(-[-0-9]+)?")
TIMESTAMP = re.compile(r"-[0-9]{4}(-[0-9]{2}){5}$")
UNTELLING_NAMES = ("submission", "jax", "pytorch", "..", "/")


class Place(NamedTuple):
    submission: str
    study: str
    workload: str
    framework: str
    folder: Path

    @property
    def name(self) -> str:
        """Among one submission's trials on one workload."""
        return f"{self.study}/{self.folder.name}"


def submission_name(path: str) -> str | None:
    """The last part of the path that says something, as `adam` in adam/jax/submission.py."""
    parts = PurePosixPath(path.removesuffix(".py")).parts
    return next((part for part in reversed(parts) if part not in UNTELLING_NAMES), None)


def find_trials(
    directories: Iterable[Path], include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> tuple[list[Place], list[Path]]:
    """Returns the trials of the chosen submissions, and the files and folders that were skipped."""
    found: dict[Path, list[Place]] = collections.defaultdict(list)  # By the submission's folder.
    skipped: list[Path] = []
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"{directory} is not a folder. Name one that holds {LAYOUT}.")
        in_it = list(_walk(Path(os.path.abspath(directory)), 0, skipped))  # noqa: PTH100
        if not in_it:
            raise InputError(f"{directory} holds no trials. They belong in {LAYOUT}.")
        for home, place in in_it:
            found[home].append(place)

    homes = {home: _without_timestamp(home, found) for home in found}
    names = _distinct_names(set(homes.values()))
    named = {
        place.folder: place._replace(submission=names[homes[home]])
        for home, places in found.items()
        for place in places
    }
    places = _split_frameworks(list(named.values()))
    return _choose(places, include, exclude), skipped


def _walk(folder: Path, depth: int, skipped: list[Path]) -> Iterator[tuple[Path, Place]]:
    """Yields each trial with its submission's folder. `depth` counts from the user's folder."""
    if depth == 0 and TRIAL.fullmatch(folder.name) and WORKLOAD.fullmatch(folder.parent.name):
        yield from _places(folder.parent, [folder], depth)
        return
    with os.scandir(folder) as entries:
        visible = sorted((e.name, e.is_dir()) for e in entries if not e.name.startswith("."))
    trials = [name for name, is_folder in visible if is_folder and TRIAL.fullmatch(name)]
    if trials and WORKLOAD.fullmatch(folder.name):
        skipped += [folder / name for name, _ in visible if name not in trials]
        trials.sort(key=lambda name: int(name.removeprefix("trial_")))
        yield from _places(folder, [folder / name for name in trials], depth)
        return
    for name, is_folder in visible:
        within: list[Path] = []
        below = list(_walk(folder / name, depth + 1, within)) if is_folder and depth < 3 else []
        skipped += within if below else [folder / name]
        yield from below


def _places(folder: Path, trials: list[Path], depth: int) -> Iterator[tuple[Path, Place]]:
    workload, _, framework = folder.name.rpartition("_")
    # `algoperf run` knows no studies, so there the experiment is a submission with one study.
    study = folder.parent
    home = study.parent if depth == 3 or STUDY.fullmatch(study.name) else study
    for trial in trials:
        yield home, Place("", printable(study.name), printable(workload), framework, trial)


def _without_timestamp(home: Path, homes: Iterable[Path]) -> Path:
    plain = home.parent / TIMESTAMP.sub("", home.name)
    return plain if plain in homes else home


def _distinct_names(homes: set[Path]) -> dict[Path, str]:
    """A folder's name, with as many of its parents' as it takes to tell it from the others."""
    names: dict[Path, str] = {}
    for length in range(1, max(len(home.parts) for home in homes) + 1):
        tried = {home: printable("/".join(home.parts[-length:])) for home in homes - set(names)}
        counts = collections.Counter(tried.values())
        names |= {home: name for home, name in tried.items() if counts[name] == 1}
    return names


def _split_frameworks(places: list[Place]) -> list[Place]:
    """One workload in both frameworks is two submissions: pooled, they get twice the tuning."""
    ran = {(place.submission, place.workload, place.framework) for place in places}
    counts = collections.Counter((submission, workload) for submission, workload, _ in ran)
    in_both = {submission for (submission, _), count in counts.items() if count > 1}
    return [
        place._replace(submission=f"{place.submission} ({place.framework})")
        if place.submission in in_both
        else place
        for place in places
    ]


def _choose(places: list[Place], include: Sequence[str], exclude: Sequence[str]) -> list[Place]:
    names = sorted({place.submission for place in places})
    for name in (*include, *exclude):
        if name not in names:
            raise unknown("submission", name, names)
    chosen = set(include or names) - set(exclude)
    if not chosen:
        raise InputError("every submission is excluded. Leave at least one.")
    return [place for place in places if place.submission in chosen]


def printable(text: str) -> str:
    """Spells out control characters and undecodable bytes, which no output format can hold."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
