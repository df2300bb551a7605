"""Looking through folders, such as a project's checkout that the user has named."""

import os
from collections import deque
from functools import cached_property
from pathlib import Path

from ddms_server.heap.holders.code_files import CodeFiles

MOST_FOLDERS = 5000  # are listed under the roots, in a fifth of a second

_ARCHIVES = (".jar", ".war", ".ear")
# Where Maven, Gradle, sbt and Eclipse put classes. IntelliJ has a folder for each in `production`.
_OUTPUTS = ("classes", "test-classes", "main", "test", "bin", "out", "build")


class Folders:
    def __init__(self, files: CodeFiles) -> None:
        self.files = files
        self._listed: dict[Path, dict[str, bool]] = {}

    def names_in(self, folder: Path) -> dict[str, bool]:
        """Return the names in a folder, each with whether it is a folder too."""
        if folder not in self._listed:
            self.files.status(folder)
            try:
                with os.scandir(folder) as entries:
                    self._listed[folder] = {each.name: each.is_dir() for each in entries}
            except (OSError, ValueError):
                self._listed[folder] = {}
        return self._listed[folder]

    def has(self, folder: Path, relative: str) -> bool:
        """Return whether a path lies under a folder. It cannot lead out, as `..` would."""
        *above, name = relative.split("/")
        for each in above:
            if each not in self.names_in(folder):
                return False
            folder /= each
        return name in self.names_in(folder)

    def possible_stores(self) -> list[Path]:
        """Return the roots, and what under them may have classes."""
        roots = self.files.roots
        found = [root for root in roots if root.name.endswith(_ARCHIVES) or self.names_in(root)]
        for folder in self._under_roots:
            is_output = folder.name in _OUTPUTS or folder.parent.name == "production"
            found += [folder] if is_output else []
            found += [folder / name for name in self.names_in(folder) if name.endswith(_ARCHIVES)]
        return list(dict.fromkeys(found))

    def files_named(self, name: str) -> list[Path]:
        """Return the roots and the files under them that have this name."""
        roots = [root for root in self.files.roots if root.name == name]
        return roots + [each / name for each in self._under_roots if name in self.names_in(each)]

    @cached_property
    def _under_roots(self) -> list[Path]:
        """The roots and their folders, the nearest first."""
        found, waiting = list[Path](), deque(self.files.roots)
        while waiting and len(found) < MOST_FOLDERS:
            found.append(folder := waiting.popleft())
            inner = sorted(name for name, is_folder in self.names_in(folder).items() if is_folder)
            waiting += (folder / name for name in inner if not _is_skipped(name))
        return found


def _is_skipped(name: str) -> bool:
    return name.startswith(".") or name == "node_modules"
