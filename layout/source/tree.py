"""The files that a patch may read and change."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath

from structprof.errors import StructprofError
from structprof.layout.source.requests import SourceError
from structprof.layout.source.text import ENCODING, Source

HEADERS = (".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".inc", ".inl", ".ipp", ".tcc")
C_FAMILY = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", *HEADERS)
RUST = (".rs",)

_BUILD_FILE = re.compile(
    r"(GNUm|M|m)akefile(\.\w+)?|CMakeLists\.txt|meson\.build|configure\.ac|compile_commands\.json"
    r"|.*\.(mk|cmake)"
)
_INSTALLED = re.compile(r"/usr/(local/)?(include|lib)/|/rustc/|.*/\.cargo/(registry|git)/")


class SourceTree:
    """The git work tree that holds a folder, or else the folder itself.

    Symbolic links are not followed, so that nothing outside it is ever read or written.
    """

    def __init__(self, folder: str) -> None:
        if not os.path.isdir(folder):
            raise StructprofError(f"{folder} is not a folder; name the one that holds the source")
        self.folder = Path(folder).resolve()
        folders = self.folder, *self.folder.parents
        self.top = next((one for one in folders if os.path.exists(one / ".git")), self.folder)
        self._sources: dict[str, Source] = {}
        self._mentions: dict[tuple[str, tuple[str, ...]], list[str]] = {}

    @cached_property
    def paths(self) -> list[str]:
        return sorted(self._walk())

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        by_name = defaultdict(list)
        for path in self.paths:
            by_name[os.path.basename(path)].append(path)
        return dict(by_name)

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = Source(path, self._read(path))
        return self._sources[path]

    def named(self, path: str) -> list[str]:
        """The files that a path may stand for, though it be from another machine."""
        parts = PurePosixPath(os.path.normpath(path)).parts
        same_name = self._by_name.get(os.path.basename(path), [])
        for base in (self.folder, self.top):
            exact = os.path.relpath(os.path.realpath(base / path), self.top) if same_name else ""
            if exact in same_name:
                return [exact]
        if _INSTALLED.match(path):
            return []
        likeness = {one: _common(parts[::-1], one.split("/")[::-1]) for one in same_name}
        return [one for one in same_name if likeness[one] == max(likeness.values())]

    def included(self, name: str, by: str) -> str | None:
        """The file that an `#include` most likely means."""
        same_name = self._by_name.get(os.path.basename(name), [])
        beside = os.path.normpath(os.path.join(os.path.dirname(by), name))
        if beside in same_name:
            return beside
        fitting = [path for path in same_name if f"/{path}".endswith(f"/{name.lstrip('./')}")]
        return max(
            fitting,
            key=lambda path: (_common(path.split("/"), by.split("/")), -path.count("/")),
            default=None,
        )

    def mentioning(self, words: Collection[str], endings: tuple[str, ...]) -> list[str]:
        """The files that hold any of these words, in one pass over the tree."""
        new = {word for word in words if (word, endings) not in self._mentions}
        found: dict[str, list[str]] = {word: [] for word in new}
        for path in self.paths if new else ():
            if path.endswith(endings):
                text = self._read(path)
                for word in new:
                    if word in text and _holds_word(text, word):
                        found[word].append(path)
        self._mentions.update({(word, endings): paths for word, paths in found.items()})
        return sorted({path for word in words for path in self._mentions[word, endings]})

    @cached_property
    def build_settings(self) -> str:
        """The text of every makefile and the like, without comments."""
        paths = (path for path in self.paths if _BUILD_FILE.fullmatch(os.path.basename(path)))
        return re.sub(r"#.*", "", "\n".join(map(self._read, paths)))

    def _read(self, path: str) -> str:
        try:
            with open(os.path.join(self.top, path), "rb") as file:
                return file.read().decode(ENCODING)
        except OSError as error:
            raise SourceError(f"{path} cannot be read ({error.strerror})") from None

    def _walk(self) -> Iterator[str]:
        folders = [""]
        while folders:
            folder = folders.pop()
            try:
                entries = list(os.scandir(self.top / folder))
            except OSError:
                continue
            is_cache = any(entry.name == "CACHEDIR.TAG" for entry in entries)  # as Cargo's target/
            for entry in () if is_cache and folder else entries:
                if entry.is_file(follow_symlinks=False):
                    yield folder + entry.name
                elif entry.is_dir(follow_symlinks=False) and not self._is_hidden(entry):
                    folders.append(f"{folder}{entry.name}/")

    def _is_hidden(self, entry: os.DirEntry[str]) -> bool:
        return entry.name.startswith(".") and not self.folder.is_relative_to(entry.path)


def _holds_word(text: str, word: str) -> bool:
    # Looking behind only after the word lets the engine search for it as a literal.
    return bool(re.search(rf"{re.escape(word)}\b(?<!\w{re.escape(word)})", text))


def _common(one: Collection[str], other: Collection[str]) -> int:
    """How many leading parts are alike."""
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
