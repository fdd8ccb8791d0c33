"""Which code a trial ran: algoperf's own state, and the submission's files."""

import base64
import functools
import hashlib
import os
import shutil
import site
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import algoperf
from algoperf.run import submission
from algoperf.run.submission import Source

ROOT = Path(algoperf.__file__).resolve().parents[1]
PACKAGES = ("algoperf", "workloads", "reference_algorithms")


def code_state() -> dict[str, Any]:
    """An installed package has no commit, and is compared with what was installed."""
    if not (ROOT / ".git").exists():
        return {"git_commit_hash": None, "git_branch": None, "code_modified": _differs_from_wheel()}
    try:
        commit, branch = _git("rev-parse", "HEAD", "--abbrev-ref", "HEAD").split()
        is_modified = bool(_git("status", "--porcelain", "--untracked-files=all", "--", *PACKAGES))
    except (OSError, subprocess.CalledProcessError):
        return dict.fromkeys(["git_commit_hash", "git_branch", "code_modified"])
    return {"git_commit_hash": commit, "git_branch": branch, "code_modified": is_modified}


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(ROOT), *arguments]
    return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)


def _differs_from_wheel() -> bool | None:
    installed = next(iter(metadata.distributions(name="algoperf", path=[str(ROOT)])), None)
    listed = (installed and installed.files) or []
    hashes = {ROOT / file: file.hash for file in listed if file.parts[0] in PACKAGES and file.hash}
    if not hashes:
        return None
    if any(path not in hashes for name in PACKAGES for path in (ROOT / name).rglob("*.py")):
        return True
    return not all(path.exists() and _matches(path, known) for path, known in hashes.items())


def _matches(path: Path, known: Any) -> bool:
    digest = hashlib.new(known.mode, path.read_bytes()).digest()
    return bool(base64.urlsafe_b64encode(digest).rstrip(b"=").decode() == known.value)


@functools.cache
def submission_files(source: Source) -> tuple[str, ...]:
    """Imports the submission. Returns its file and those it imports, relative to its folder.

    Libraries are left out, and so is algoperf, whose state is recorded as a whole.
    """
    before = set(sys.modules)
    submission.load(source)
    folder = source.algorithm.folder if source.algorithm else source.path.parent
    libraries = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    foreign = [*(Path(each).resolve() for each in libraries), ROOT / "algoperf", ROOT / "workloads"]
    found, installed = {source.path}, tuple(each + os.sep for each in libraries)
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if not isinstance(file, str) or not file.endswith(".py") or name.endswith("main__"):
            continue
        if (name in before or file.startswith(installed)) and not file.startswith(str(folder)):
            continue
        path = Path(file).resolve()
        is_foreign = any(path.is_relative_to(each) for each in foreign)
        if path.is_file() and (not is_foreign or (source.algorithm and folder in path.parents)):
            found.add(path)
    return tuple(sorted(os.path.relpath(path, source.path.parent) for path in found))


def fingerprints(source: Source, files: Any) -> dict[str, str | None]:
    paths = {name: source.path.parent / name for name in files}
    return {
        name: hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
        for name, path in paths.items()
    }


def copy_submission(source: Source, files: tuple[str, ...], trial: Path) -> None:
    """Copies its file. If it imports others, an archive has them all, each in its place."""
    shutil.copyfile(source.path, trial / "submission.py")
    paths = [(source.path.parent / name).resolve() for name in files]
    if len(paths) > 1:
        root = os.path.commonpath(paths)
        with zipfile.ZipFile(trial / "submission.zip", "w", strict_timestamps=False) as archive:
            for path in paths:
                archive.write(path, path.relative_to(root))
