"""Sorts what the user named into recordings, profiles and archives."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from structprof.c2c.perfdata.abi import MAGIC
from structprof.c2c.profile.files import is_profile

_ARCHIVES = (".tar.bz2", ".tar.gz", ".tar.xz", ".tar")
# A file in a folder with such a name is meant for us, so if it is broken the user must be told.
_OURS = (".data", ".json")


@dataclass
class Inputs:
    recordings: list[str] = field(default_factory=list)
    profiles: list[str] = field(default_factory=list)
    archives: list[str] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)  # why, by path


def find_inputs(paths: Iterable[str], output: str) -> Inputs:
    """Each file once. In a folder, the output of an earlier merge is passed over."""
    inputs, seen = Inputs(), set[str]()
    for path in paths:
        is_folder = os.path.isdir(path) and not is_recording(path)
        found = list(_search(path, inputs.unusable)) if is_folder else [path]
        if not found:
            inputs.unusable.setdefault(path, "it holds no recording or profile")
        for file in found:
            real = os.path.realpath(file)
            if real not in seen and not (is_folder and real == os.path.realpath(output)):
                seen.add(real)
                _sort(file, inputs)
    return inputs


def header_file(recording: str) -> str:
    """`perf record --threads` makes a folder."""
    return os.path.join(recording, "data") if os.path.isdir(recording) else recording


def _sort(path: str, inputs: Inputs) -> None:
    try:
        os.stat(path)
        if not os.path.isfile(header_file(path)):
            inputs.unusable[path] = "it is no regular file; save it as one first"
        elif is_profile(path):
            inputs.profiles.append(path)
        elif is_recording(path):
            inputs.recordings.append(path)
        elif path.endswith(_ARCHIVES):
            inputs.archives.append(path)
        else:
            what = "neither a recording nor a profile" if os.path.getsize(path) else "empty"
            inputs.unusable[path] = f"it is {what}"
    except OSError as error:
        inputs.unusable[path] = error.strerror or str(error)


def _search(top: str, unusable: dict[str, str]) -> Iterator[str]:
    def note(error: OSError) -> None:
        unusable[error.filename] = error.strerror or str(error)

    for folder, inner, files in os.walk(top, onerror=note):
        if is_recording(folder):
            inner.clear()
            yield folder
            continue
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        for name in sorted(name for name in files if not name.startswith(".")):
            path = os.path.join(folder, name)
            if name.endswith(_OURS + _ARCHIVES) or is_recording(path):
                yield path


def is_recording(path: str) -> bool:
    if not os.path.isfile(header_file(path)):
        return False
    try:
        with open(header_file(path), "rb") as file:
            return file.read(len(MAGIC)) in (MAGIC, MAGIC[::-1])
    except OSError:
        return False
