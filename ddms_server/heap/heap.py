"""One dump, opened for questions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from contextlib import suppress
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from ddms_server.heap.answers import lookup
from ddms_server.heap.answers.kept_analysis import KeptAnalysis
from ddms_server.heap.answers.listing import listing
from ddms_server.heap.answers.object_heap import ObjectHeap
from ddms_server.heap.answers.show import show
from ddms_server.heap.answers.threads import threads
from ddms_server.heap.class_rows import with_listed_rows
from ddms_server.heap.holders.code_files import CodeFiles, are_current, code_roots
from ddms_server.heap.holders.owners import Owners
from ddms_server.heap.holders.places import NO_PLACES, Places
from ddms_server.heap.index.indexed_dump import File, IndexedDump
from ddms_server.heap.languages.opening import code_files_of
from ddms_server.heap.objects.origins import Origin
from ddms_server.heap.results import Analysis, Held, Item, OpenedBranch, Page, Rows, Shown, Thread
from ddms_server.model.errors import InvalidRequest, NotFound
from ddms_server.model.questions import SHOWN_AT_ONCE, SQL_TIMEOUT
from ddms_server.model.sightings import Sightings

if TYPE_CHECKING:
    from ddms_server.heap.answers.profile import CallProfile

P = ParamSpec("P")
T = TypeVar("T")


class _Opened(NamedTuple):
    dump: IndexedDump
    subject: ObjectHeap | CallProfile
    code: CodeFiles


def _question(method: Callable[Concatenate[Heap, P], T]) -> Callable[Concatenate[Heap, P], T]:
    """Have a method raise if a file that it reads has changed, before it or meanwhile.

    The program's code may change: what was read of it is then forgotten.
    """

    @functools.wraps(method)
    def guarded(self: Heap, /, *arguments: P.args, **options: P.kwargs) -> T:
        dump, _, code = self._open()
        with dump.inputs.reading():
            if not are_current(code.stamps):
                self._opened = _opened(dump, self._code)
            return method(self, *arguments, **options)

    return guarded


class Heap:
    """A dump with its index, which is built on the first opening and then kept.

    `code` says where the program's code is, if it is not where the dump says. `progress` is told of
    each stage of a build. Raises `BadDump`. Closing it, or leaving a `with` block, gives up the
    files that it has mapped. One thread at a time may use it.
    """

    def __init__(
        self,
        file: File,
        *,
        mapping: File | None = None,
        metadata: File | None = None,
        which: int = 1,
        code: File | Iterable[File] = (),
        progress: Callable[[str], object] = lambda stage: None,
    ) -> None:
        dump = IndexedDump(file, mapping, metadata, which, progress)
        self._path, self._code = dump.path, code_roots(code)
        with dump.inputs.reading():
            self.runtime, self.partial = dump.histogram.runtime, dump.histogram.partial
            self.redacted = dump.histogram.redacted
            self._opened: _Opened | None = _opened(dump, self._code)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Heap of {self._path.name!r}: {self.runtime if self._opened else 'closed'}>"

    def close(self) -> None:
        self._opened = None

    def analyze(self, *, tree: bool = False) -> Analysis:
        """Return what holds the memory. `tree` adds the top of the dominator or call tree."""
        return with_listed_rows(self._analysis(tree=tree))

    @_question
    def _analysis(self, *, tree: bool) -> Analysis:
        """Return what `analyze` does, but make no row of its classes until that is read."""
        dump, subject, code = self._open()
        kept = KeptAnalysis(dump, self._code, tree=tree)
        return kept.found_or_made(subject.analysis, subject.with_tree, code)

    @_question
    def why(self, what: str | int | Item) -> list[Held]:
        """Return why an object lives, given its id or a finding's name; or a class's instances."""
        subject, what = self._open().subject, _id_if_item(what)
        if isinstance(subject, ObjectHeap) and isinstance(what, str) and not self._is_class(what):
            what = self._meant(what)
        return subject.why(what)

    @_question
    def classes(self, class_name: str, *, subclasses: bool = False) -> Page[str]:
        """Return the full names of the classes that a name stands for, with objects or without."""
        return self._open().subject.names_meant(class_name, subclasses=subclasses)

    @_question
    def objects(
        self, class_name: str, *, subclasses: bool = False, skip: int = 0, top: int | None = None
    ) -> Page[Item]:
        """Return a class's objects, largest first. The name may lack its package, or have `*`."""
        return listing(
            self._owners().objects, class_name, subclasses=subclasses, skip=skip, top=top
        )

    @_question
    def show(
        self, what: str | int | Item, *, skip: int = 0, top: int | None = SHOWN_AT_ONCE
    ) -> Shown:
        """Return one object, given its id, another answer's item, or a name such as `Shop.CACHE`.

        Each of its lists is cut to `top` items, from `skip` on.
        """
        meant = self._meant(_id_if_item(what))
        shown = show(self._owners(), self._places(), meant, skip=skip, top=top)
        shown.notes += self._open().code.notes
        return shown

    @_question
    def dominators(
        self,
        what: str | int | Item | None = None,
        *,
        levels: int = 0,
        skip: int = 0,
        top: int | None = SHOWN_AT_ONCE,
    ) -> OpenedBranch:
        """Return the dominator tree below an object, or below the roots.

        Small parts are grouped by class. A group is opened by its `id` and its `levels`.
        """
        from ddms_server.heap.answers.branches import opened_branch

        if levels < 0:
            raise InvalidRequest("`levels` cannot be negative")
        what = None if what is None else _id_if_item(what)
        return opened_branch(self._owners(), what, levels, skip=skip, top=top)

    @_question
    def threads(
        self, *, grouped: bool = False, skip: int = 0, top: int | None = None
    ) -> Page[Thread]:
        """Return the threads with their stacks: one that ran out of memory, then the largest.

        With `grouped`, only the largest of those that have the same stack is given, with a `group`.
        """
        return threads(self._owners().objects, self._places(), grouped=grouped, skip=skip, top=top)

    @_question
    def sql(
        self,
        query: str,
        *,
        skip: int = 0,
        top: int | None = None,
        timeout: float = SQL_TIMEOUT,
        memory: int | None = None,
    ) -> Rows:
        """Return a dict for each row of one SELECT, in DuckDB's dialect. `memory` is in bytes.

        Raises `InvalidRequest` for a query that is wrong, and `TimedOut` for one that is slow.
        """
        from ddms_server.heap.answers.sql.running import run

        return run(
            self._owners().objects, query, skip=skip, top=top, timeout=timeout, memory_limit=memory
        )

    @_question
    def lines(self, seen: list[Sightings]) -> list[Sightings]:
        """Return what a watch has seen in the dump's program, as lines to show."""
        from ddms_server.heap.answers.sighted_lines import sighted_lines

        return sighted_lines(self._owners(), self._open().code, seen)

    def _is_class(self, name: str) -> bool:
        return bool(lookup.kinds_meant(self._owners().objects, name))

    def _meant(self, what: str | int) -> str | int:
        """Return the id of the finding or the variable that has this name; else `what` itself.

        A class, a static or a function of the program's own comes first.
        """
        owners = self._owners()
        with suppress(NotFound):
            largest = lookup.objects_meant(owners.objects, what)[0]
            if not owners.words.is_function(largest) or owners.words.origin(largest) == Origin.OWN:
                return what
        if lookup.is_id(str(what)):
            return what
        if finding := self._finding_named(str(what)):
            return finding.id
        held = lookup.held_by_variable(owners, str(what))
        return what if held is None else owners.objects.id_of(held)

    def _finding_named(self, name: str) -> Held | None:
        """Return the finding that has this name, or whose name begins with this variable."""
        result = self.analyze()
        found = result.suspects + result.leaks
        exact = (each for each in found if each.name == name)
        begun = (each for each in found if each.holder and name in each.holder.beginnings())
        return next(exact, None) or next(begun, None)

    def _open(self) -> _Opened:
        if not self._opened:
            raise InvalidRequest(f"the Heap of {self._path} is closed; open it again")
        return self._opened

    def _is_outdated(self) -> bool:
        """Return whether opening the same name again would read other bytes."""
        inputs = self._open().dump.inputs
        return inputs.is_replaced() or inputs.change() is not None

    def _owners(self) -> Owners:
        return self._open().subject.owners

    def _places(self) -> Places:
        subject = self._open().subject
        return subject.places if isinstance(subject, ObjectHeap) else NO_PLACES


def _opened(dump: IndexedDump, roots: list[Path]) -> _Opened:
    code = code_files_of(dump, roots)
    if not dump.histogram.is_profile:
        return _Opened(dump, ObjectHeap(dump, code), code)
    from ddms_server.heap.answers.profile import CallProfile  # which loads construct

    return _Opened(dump, CallProfile(dump), code)


def _id_if_item(what: str | int | Item) -> str | int:
    found = getattr(what, "id", what)
    if not isinstance(found, str | Integral):
        raise InvalidRequest(f"{what!r} is no object, and no id or name of one")
    return found if isinstance(found, str) else int(found)
