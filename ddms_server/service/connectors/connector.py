"""What the service needs from each way of going to a program."""

from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

from ddms_server.runtimes.runtime import Runtime

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class AttachOptions:
    """A connector ignores what does not apply to it."""

    keep_trying: bool = False
    assume_ddm: bool = False


class Connector(ABC, Generic[T]):
    """Turns one kind of target into listed runtimes, and holds them no longer than was asked."""

    @abstractmethod
    def reach(self, target: T) -> AbstractAsyncContextManager[Runtime]:
        """The runtime, which stays listed during the block. Entering raises a `DdmsError`."""

    @abstractmethod
    async def attach(self, target: T, options: AttachOptions) -> Runtime | None:
        """Keep it listed until `detach`. With `keep_trying`, None means "not there yet"."""

    @abstractmethod
    def detach(self, target: T) -> bool:
        """Says whether it was attached."""

    @abstractmethod
    def attached(self) -> list[T]: ...

    @abstractmethod
    def is_connected(self, target: T) -> bool:
        """Return whether a target's program is there now."""

    def attached_as(self, target: T, runtime: Runtime | None) -> T:
        """Return the name that `attached` has for a target, given what `attach` returned."""
        return target

    def asks_for_samples(self, runtime: Runtime) -> bool:
        """Whether the user attached to it, though asking it for figures has a cost."""
        return False
