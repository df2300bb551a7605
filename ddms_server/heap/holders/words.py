"""What a language is asked, to name the objects and references on a path."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from ddms_server.heap.arrays import Array
from ddms_server.heap.objects.interface import Objects, Ref, StackFrame, Unrecorded, Value
from ddms_server.heap.objects.origins import Origin
from ddms_server.model.holder_names import SourcePlace, Term
from ddms_server.model.text import cut_to
from ddms_server.model.thread_census import ThreadCensus

LONGEST_KEY = 40  # characters, so that a name with a key fits on a line
MOST_SEARCHED = 256  # entries, read one by one for a key; no key of a larger map says much
ANY_ENTRY, MAP_KEY = "[*]", "<key>"
_OF_ONE_RUN = re.compile(
    r"(?<![A-Za-z\d])\d"  # a number of its own: a counter, a port, an address, a date
    r"|\d{3}|\d\D{1,3}\d"  # more digits than `utf8`, `sha1` or `base64` have
    r"|([A-Z][a-z]?[A-Z][a-z]{1,2}){2}"  # capitals at random, as in a token
)


class Holder(NamedTuple):
    """A variable, or whatever else a programmer would blame.

    A `scope`, such as a class or a module, is named only if none of its variables stands out.
    Threads may be `part_of` a pool, which their name then tells. A variable may know its `package`
    better than its scope does, since a bundle has those of many in one.
    """

    term: Term
    origin: Origin
    kind: Literal["variable", "local", "thread", "scope", "root"] = "variable"
    part_of: Term | None = None
    package: str = ""

    @property
    def is_variable(self) -> bool:
        return self.kind in ("variable", "local")

    def link(
        self, node: int, via: str, *, written: Term | None = None, how: str | None = None
    ) -> "Link":
        """Return the link by which it holds the node. A path has its term, or what is `written`."""
        return Link(node, via, written or self.term, self, how=how)


class Link(NamedTuple):
    """How `node` is held by the member before it on a path.

    `via` is the field, the entry in brackets, or the kind of root. `written` is what a short path
    has before the node, if anything. `suffix` continues the name of the member before, as `.size`
    or `['a']` does, and `is_key` says that nothing else names the node. `how` is for a finding.
    """

    node: int
    via: str
    written: Term | None = None
    holder: Holder | None = None
    suffix: str | None = None
    is_key: bool = False
    how: str | None = None
    is_per_thread: bool = False  # each thread has one, under the same name
    in_source: str | None = None  # what `via` was called, if a build may have renamed it


class Words(ABC):
    def __init__(self, objects: Objects) -> None:
        self.objects, self.routes = objects, objects.index.routes

    @abstractmethod
    def root_link(self, node: int, kind_of_root: str) -> Link:
        """Return the first link of a path that begins at the node."""

    @abstractmethod
    def link(self, member: int, last_part: int, node: int) -> Link:
        """Return how a member holds the node. `last_part` refers to it: the member, or its part."""

    @abstractmethod
    def noun(self, node: int) -> Term:
        """Return the node's class in short; for a function or a call, which one it is and where."""

    @abstractmethod
    def origin(self, node: int) -> Origin:
        """Return whose class the node has; for a function or a call, whose code."""

    @abstractmethod
    def origin_of_frame(self, frame: StackFrame) -> Origin:
        """Return whose code the frame runs."""

    @abstractmethod
    def program(self) -> set[str]:
        """Return the names of the program's own classes or files, to tell two programs apart."""

    def package(self, node: int) -> str:
        """Return the package that has the node's class or code, or "" if that is unknown."""
        return ""

    def is_function(self, node: int) -> bool:
        """Return whether the node is a function, or a suspended or finished call."""
        return False

    def heaps_of(self, nodes: Iterable[int]) -> str | None:
        """Return which threads' heaps they are in, if the program has a heap for each thread."""
        return None

    def census(self, route: int) -> ThreadCensus | None:
        """Return what there is to say of the route's members, if they are running threads."""
        return None

    def lone_thread_link(self, node: int) -> Link | None:
        """Return the link to the one thread with which the node's path begins, if it has one."""
        return None

    def threads_with(self, route: int) -> Array:
        """Return the threads that have the route's members as the values of a thread-local."""
        return np.zeros(0, np.int64)

    def is_scope(self, node: int) -> bool:
        """Return whether the node stands for a class, a module or a running frame."""
        return False

    def is_block(self, node: int) -> bool:
        """Return whether the node is a pool's block of memory, and so no entry to a programmer."""
        return False

    def is_cleaner(self, node: int) -> bool:
        """Return whether the node waits to tidy up after another, and goes when that one does."""
        return False

    def is_string(self, node: int) -> bool:
        noun = self.noun(node)
        return noun.kind == "name" and noun.name.lower().startswith("str")

    def is_collection(self, node: int) -> bool:
        return self.objects.contents(node) is not None

    def entry_link(self, collection: int, node: int, key: str | None, otherwise: str) -> Link:
        """Return the link to an entry: by its `key` in brackets, or with none, by `otherwise`."""
        return Link(node, key or otherwise, self.noun(collection), suffix=key, is_key=bool(key))

    def other_root_link(self, node: int, kind_of_root: str) -> Link:
        """Return the first link of a path from a root for which the language has no word."""
        holder = Holder(Term(kind_of_root, "root", of=self.noun(node)), Origin.PLATFORM, "root")
        return holder.link(node, kind_of_root, written=Term(kind_of_root))

    def entry(self, collection: int, node: int) -> str | None:
        """Return the node's key in brackets, if the collection is a small map and it has a text."""
        contents = self.objects.contents(collection)
        if not contents or not contents.has_keys or (contents.length or 0) > MOST_SEARCHED:
            return None
        for key, value in islice(contents.entries(0), MOST_SEARCHED):
            if type(value) is Ref and value == node:
                return self.bracketed(key)
        return None

    def key_in_map(self, referrer: int, node: int) -> str | None:
        """Return the node's key in brackets, if `referrer` is a map of any size, or a part of one.

        A key that has no text is given by its class and its id.
        """
        holder = int(self.routes.holders[referrer])
        is_part = self.routes.of_node[referrer] < 0 and 0 <= holder != self.objects.graph.root
        contents = self.objects.contents(holder if is_part else referrer)
        key = contents.key_of(node) if contents and contents.key_of else None
        if type(key) is Ref and not self.literal(key):
            return f"[{self.noun(key)} {self.objects.id_of(key):#x}]"
        return self.bracketed(key)

    def bracketed(self, key: Value | Unrecorded) -> str | None:
        return f"[{text}]" if (text := self.literal(key)) else None

    def literal(self, value: Value | Unrecorded) -> str | None:
        """Return a value's text, quoted unless it is a number; None if it has none to show."""
        if type(value) is not Ref:
            return str(value) if type(value) in (int, float) else None
        text = self.objects.text(value, LONGEST_KEY + 1)
        if not text or not text.strip("\0") or text.startswith("b'\\x00"):
            return None
        text = cut_to(LONGEST_KEY, text)
        is_text = "str" in self.objects.class_name(value).lower()
        return f'"{text}"' if is_text or not re.fullmatch(r"[\w.+-]+|b'.*", text) else text


def is_lasting(key: str) -> bool:
    """Return whether a key looks like a name that the next run will have too."""
    return not _OF_ONE_RUN.search(key)


def place_of(frame: StackFrame) -> SourcePlace:
    """Return a frame's place in short. One that has only been moved by a map keeps its script."""
    built, file = frame.built_as, file_name(frame.file)
    script = file_name(built.file) if built and built.name == frame.function else file
    return SourcePlace(
        frame.function,
        file,
        frame.line,
        column=frame.column,
        script=None if script == file else script,
    )


def file_name(path: str | None) -> str:
    """Return the last part of a path or URL, without its query."""
    return re.split(r"[/\\]", (path or "").partition("?")[0])[-1]
