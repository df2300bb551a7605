"""`attachments.json`, by which what a user has attached outlasts a restart of the daemon."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ddms_server.files.writing import whole_file
from ddms_server.local import lineage
from ddms_server.model import serial
from ddms_server.model.errors import DdmsError, StorageFailed
from ddms_server.model.targets import PidTarget, Target, require_target

FILE_NAME, VERSION = "attachments.json", 1

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class KeptAttachment:
    """One target. For a pid, `started` and `pid_space` tell the process from a later owner."""

    target: str
    assume_ddm: bool = False
    started: float | None = None
    pid_space: str | None = None

    @classmethod
    def of(cls, target: Target, *, assume_ddm: bool) -> Self:
        """Return the record of a target, and for a pid that of the process which has it now."""
        if isinstance(target, PidTarget) and (found := lineage.lineage_of(target.pid)):
            return cls(target=str(target), started=found.started, pid_space=lineage.pid_space())
        return cls(target=str(target), assume_ddm=assume_ddm)

    @property
    def has_ended(self) -> bool:
        """Whether it is of a pid that is now free, or another process's."""
        target = require_target(self.target)
        if not isinstance(target, PidTarget):
            return False
        return self.pid_space is None or self != self.of(target, assume_ddm=False)


class KeptAttachments:
    """The file's contents. With no `folder` nothing is stored. A failure is logged, not raised."""

    def __init__(self, folder: Path | None) -> None:
        self._path = folder / FILE_NAME if folder else None
        self._by_target = _read(self._path) if self._path else {}

    def __contains__(self, attachment: KeptAttachment) -> bool:
        return attachment in self._by_target.values()

    def all(self) -> dict[Target, KeptAttachment]:
        return dict(self._by_target)

    def add(self, attachment: KeptAttachment) -> None:
        self._by_target[require_target(attachment.target)] = attachment
        self._write()

    def remove(self, targets: Iterable[Target]) -> bool:
        """Forget these targets, and return whether any of them was kept."""
        kept = self._by_target.keys() & targets
        for target in kept:
            del self._by_target[target]
        if kept:
            self._write()
        return bool(kept)

    def _write(self) -> None:
        if not self._path:
            return
        self._by_target = {t: each for t, each in self._by_target.items() if not each.has_ended}
        stored = {"version": VERSION, "attachments": serial.to_json([*self._by_target.values()])}
        try:
            with whole_file(self._path) as file:
                file.write(json.dumps(stored).encode())
        except StorageFailed as error:
            log.warning("the next daemon will not know of this change in attachments: %s", error)


def _read(path: Path) -> dict[Target, KeptAttachment]:
    """Return what the file has. One that cannot be used is set aside."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise ValueError(f"it has format {stored['version']}")
        attachments = [serial.from_json(KeptAttachment, each) for each in stored["attachments"]]
        return {require_target(each.target): each for each in attachments}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, LookupError, TypeError, AttributeError, DdmsError) as error:
        aside = path.with_suffix(".old")
        log.warning("cannot use %s (%s); it is kept as %s", path, error, aside.name)
        with suppress(OSError):
            path.replace(aside)
        return {}
